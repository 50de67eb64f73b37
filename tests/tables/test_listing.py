import pytest

from tests.tables.parsing import saved
from xmf_spark.errors import InputError
from xmf_spark.tables.listing import list_files


@pytest.fixture
def folder(tmp_path):
    names = ["film/r.csv", "book/r.csv", "book/_SUCCESS", "book/.r.crc", "odd [1]/domain=a%20b/x"]
    for name in [*names, "_unfinished-1/r.csv", "README.md"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    return tmp_path


def listed(folder, pattern, domains=(), prefix=""):
    files = list_files(f"{prefix}{folder}/{pattern}", domains)
    return [(file.path.removeprefix(f"{folder}/"), dict(file.path_values)) for file in files]


def test_a_folder_gives_its_tables_at_any_depth(folder):
    assert listed(folder, "") == [
        ("book/r.csv", {}),
        ("film/r.csv", {}),
        ("odd [1]/domain=a%20b/x", {"domain": "a b"}),
    ]


def test_globs_uris_and_names_with_brackets_are_found(folder):
    assert [name for name, _ in listed(folder, "*/*.csv")] == ["book/r.csv", "film/r.csv"]
    assert listed(folder, "book/*", prefix="file://") == [("book/r.csv", {})]
    assert len(listed(folder, "odd [1]")) == 1


def test_linked_folders_are_followed(folder):
    (folder / "film" / "more").symlink_to(folder / "book")
    assert [name for name, _ in listed(folder, "film")] == ["film/more/r.csv", "film/r.csv"]


def test_the_domain_mark_takes_the_named_domains_or_discovers_them(folder):
    book, film = ("book/r.csv", {"domain": "book"}), ("film/r.csv", {"domain": "film"})
    assert listed(folder, "{domain}/r.csv", ("film",)) == [film]
    assert listed(folder, "{domain}/*.csv") == [book, film]
    with pytest.raises(InputError, match=r"music/r\.csv: no such file"):
        listed(folder, "{domain}/r.csv", ("film", "music"))


def test_a_delta_folder_is_not_read_as_plain_files(folder):
    (folder / "film" / "_delta_log").mkdir()
    with pytest.raises(InputError, match="table:NAME"):
        listed(folder, "film")


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("x")


def list_names(directory, pattern=""):
    return [name for name, _ in listed(directory, pattern)]


@pytest.mark.parametrize("pattern", ["", "*", "**/*"])
def test_data_files_are_read_whatever_their_names_start_with(tmp_path, pattern):
    names = ["LICENSEE", "_alice.csv", "_bob.json", "_carol/1.csv", "_success_story.tsv.gz"]
    names += ["_temporary_staff/1.csv", "dave.json", "license.csv", "licensed_films.txt"]
    names += ["readme_first_ratings.csv", "r.csv.20240131", "r.part.csv", "0.part"]
    create_files(tmp_path, names)
    assert list_names(tmp_path, pattern) == sorted(names)


@pytest.mark.parametrize("pattern", ["", "*", "**/*"])
def test_unfinished_copies_and_metadata_are_ignored(tmp_path, pattern):
    suffixes = "._COPYING_ .part .tmp .crdownload .filepart _.gstmp .6eF5b5da .bak ~ .download/r"
    names = [f"b.csv{suffix}" for suffix in suffixes.split()]
    names += [".b.csv.Xq3Zp1", "._a.csv", "~$a.csv", "_SUCCESS", "_common_metadata", "_notes.txt"]
    names += ["_export.json", "x_$folder$", "LICENSE-MIT", "README.txt", "_temporary/0/b.csv"]
    create_files(tmp_path, ["a.csv", *names])
    assert list_names(tmp_path, pattern) == ["a.csv"]


def test_ignored_names_are_read_on_request(tmp_path):
    create_files(tmp_path, ["1/events.log", "1/._events.log", "2/events.log", "a.csv.tmp"])
    assert list_names(tmp_path, "*/*.log") == ["1/events.log", "2/events.log"]
    assert list_names(tmp_path, "*/events.log") == ["1/events.log", "2/events.log"]
    assert list_names(tmp_path, "a.csv.tmp") == ["a.csv.tmp"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("user=al/export", {"domain": "film", "day": "1"}),
        ("user=al/export/domain=film/day=1", {"domain": "film", "day": "1"}),
        ("user=al/export/domain=film/day=1/r.csv", {"domain": "film", "day": "1"}),
        ("user=al/export/*/*/*.csv", {"domain": "film", "day": "1"}),
        ("user=*/export", {"user": "al", "domain": "film", "day": "1"}),
        ("", {"user": "al", "domain": "film", "day": "1"}),
    ],
)
def test_a_partition_above_the_dataset_gives_no_column(tmp_path, pattern, expected):
    create_files(tmp_path, ["user=al/export/domain=film/day=1/r.csv"])
    assert [values for _, values in listed(tmp_path, pattern)] == [expected]


def test_a_broken_link_is_an_error_unless_it_is_ignored(folder):
    (folder / "film" / ".#r.csv").symlink_to("missing")
    assert list_names(folder, "film") == ["film/r.csv"]
    (folder / "film" / "more.csv").symlink_to("missing")
    with pytest.raises(InputError, match=r"more\.csv can't be read: it is a broken link"):
        listed(folder, "film")


@pytest.mark.parametrize("prefix", ["file:", "file://", "file://localhost"])
def test_every_form_of_a_file_uri_is_local(folder, prefix):
    assert listed(folder, "book", prefix=prefix) == [("book/r.csv", {})]


@pytest.mark.parametrize(("domains", "expected"), [((), {"domain": "film"}), (("book",), {})])
def test_a_domain_above_the_input_counts_unless_one_is_named(tmp_path, domains, expected):
    path = saved(tmp_path, "u,i,4", "user=ann/domain=film/2024/r.csv")
    (file,) = list_files(str(path.parent), domains)
    assert dict(file.path_values) == expected


@pytest.mark.parametrize("suffix", ["old", "backup"])
def test_a_backup_does_not_replace_newer_rows(tmp_path, suffix):
    path = saved(tmp_path, "u,i,4", "r.csv")
    saved(tmp_path, "u,i,1", f"r.csv.{suffix}")
    assert [file.path for file in list_files(str(tmp_path))] == [str(path)]
