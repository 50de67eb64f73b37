import json
import re
import shutil
from pathlib import Path

import pytest

from tests.store import toy
from xmf_spark.errors import InputError
from xmf_spark.store.files import read_json, write_json


def states(xmf):
    status, printed = xmf("models --summary list.json")
    assert status == 0, printed
    rows = read_json(Path("list.json"))["metrics"]["versions"]
    for row in rows:
        assert re.search(f"{row['version']} +{row['domain'] or '-'} +{row['state']} ", printed)
    return {(row["version"], row["domain"]): row["state"] for row in rows}


def test_a_held_version_is_listed_and_can_be_published_for_one_domain(xmf, store):
    first = toy.train(store, "movie", "book").version
    held = toy.train(store, "movie", "book", ratings=7).version
    assert "is held for movie: it has 7 ratings" in xmf("models list")[1]
    assert xmf(f"models publish {held} --domain book")[0] == 0
    assert states(xmf) == {
        (held, "book"): "current",
        (held, "movie"): "held",
        (first, "book"): "not current",
        (first, "movie"): "current",
    }
    assert "book" not in xmf("models --domain movie")[1]


def test_show_prints_a_versions_record_as_json(xmf, store):
    first, second = (toy.train(store, "movie").version for _ in range(2))
    assert json.loads(xmf("models show")[1])["version"] == second
    shown = json.loads(xmf(f"models show {first}")[1])
    assert shown["version"] == first
    assert shown["domains"]["movie"]["metrics"] == toy.METRICS


def test_rollback_undoes_trainings_in_turn_and_passes_over_held_ones(xmf, store):
    for content in "ab":
        toy.train(store, "movie", "book", content=content)
    toy.train(store, "movie", content="held", ratings=7)
    last = toy.train(store, "movie", content="c").version
    assert "removed after" in xmf("models rollback")[1]
    assert toy.contents(store) == {"movie": {"b"}, "book": {"b"}}
    assert xmf("models rollback --domain book")[0] == 0
    assert toy.contents(store) == {"movie": {"b"}, "book": {"a"}}
    status, printed = xmf("models rollback --domain all")
    assert (status, toy.contents(store)) == (2, {"movie": {"b"}, "book": {"a"}})
    assert '"book" has no earlier version' in printed
    assert xmf(f"models rollback {last}")[0] == 0
    assert toy.contents(store) == {"movie": {"c"}, "book": {"a"}}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("models prun", "Use list, show"),
        ("models publish", "Name the version"),
        ("models prune 20240101-000000-0000", "takes no version"),
        ("models --keep 1", "--keep belongs to"),
        ("models prune --keep -1", "--keep cannot be"),
        ("models show ..", 'no version ".."'),
        ("models show --domain film", "It has: movie"),
        ("models retire", "needs --domain NAME"),
        ("models retire --domain all", "needs --domain NAME"),
        ("models retire --domain movie,film", 'no domain "film"'),
        ("models prune --store elsewhere", "no store at elsewhere"),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(xmf, store, tmp_path, line, message):
    toy.train(store, "movie")
    before = sorted(tmp_path.rglob("*"))
    status, printed = xmf(line)
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed
    assert sorted(tmp_path.rglob("*")) == before


HARMS = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "emptied": lambda path: path.write_bytes(b""),
    "altered": lambda path: path.write_text(path.read_text().replace("0", "1")),
    "replaced": lambda path: path.write_text("[]"),
    "deleted": Path.unlink,
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("file", ["version.json", "checksums.json", "domain-0/users.parquet"])
def test_damage_is_named_and_breaks_neither_models_nor_training(xmf, store, file, harm):
    good = toy.train(store, "movie", content="good").version
    bad = toy.train(store, "movie", content="0123456789" * 3).version
    HARMS[harm](store.versions_folder / bad / file)
    with pytest.raises(InputError, match=f"{bad}.* is damaged"):
        store.open(("movie",))
    assert states(xmf) == {(bad, "movie"): "current, damaged", (good, "movie"): "not current"}
    assert xmf(f"models publish {bad}")[0] == xmf(f"models show {bad}")[0] == 2
    toy.train(store, "movie", content="new")
    assert toy.contents(store) == {"movie": {"new"}}
    assert xmf("models rollback")[0] == 0
    assert toy.contents(store) == {"movie": {"good"}}


def test_damage_to_one_domain_leaves_the_others_usable(store):
    version = toy.train(store, "movie", "book").version
    shutil.rmtree(store.versions_folder / version / "domain-0")
    assert store.open(("book",))[0].version == version


def test_a_newer_format_is_named_and_never_pruned(xmf, store):
    later = toy.train(store, "movie", encoder="a").version
    manifest = store.versions_folder / later / "version.json"
    write_json(manifest, {"format": 2})
    status, printed = xmf("models show")
    assert status == 2
    assert "format 2" in printed and "Upgrade" in printed
    current = toy.train(store, "movie", encoder="b").version
    assert xmf("models prune --keep 0")[0] == 0
    assert states(xmf) == {(current, "movie"): "current", (later, None): "newer format"}
    assert toy.encoders(store) == "ab"


def test_a_damaged_index_is_rebuilt_as_its_message_says(xmf, store):
    version = toy.train(store, "movie").version
    index = store.root / "xmf-store.json"
    index.write_text('{"format": 1, "curr')
    status, printed = xmf("models prune --keep 0")
    assert status == 2
    assert "delete it" in printed
    index.unlink()
    assert xmf("models prune --keep 0")[0] == xmf(f"models publish {version}")[0] == 0
    assert store.current() == {"movie": version}


def test_a_retired_domain_is_not_served_and_can_be_published_again(xmf, store):
    version = toy.train(store, "movie", "book").version
    status, printed = xmf("models retire --domain book")
    assert (status, store.current()) == (0, {"movie": version})
    assert states(xmf) == {(version, "movie"): "current", (version, "book"): "retired"}
    assert xmf(re.search("`(.*)`", printed)[1])[0] == 0
    assert states(xmf) == {(version, "movie"): "current", (version, "book"): "current"}


def test_the_configs_domain_is_never_retired_by_default(xmf, store):
    version = toy.train(store, "movie").version
    Path("xmf.toml").write_text('domain = "movie"')
    assert xmf("models retire --config xmf.toml")[0] == 2
    assert store.current() == {"movie": version}


def test_a_purge_that_has_to_leave_a_version_fails(xmf, store):
    toy.train(store, "movie")
    (scoring,) = store.open(())
    toy.train(store, "movie")
    assert xmf("models prune --keep 0 --keep-days 0")[0] == 1
    del scoring
    assert xmf("models prune --keep 0 --keep-days 0")[0] == 0


def test_control_characters_in_a_domain_are_escaped(xmf, store):
    domain = "a\x1b[2J\x9b\u202e\r\nb"
    toy.train(store, domain)
    for line in ("models", "models show", "models show --domain other"):
        printed = xmf(line)[1]
        assert r"a\u001b[2J\u009b\u202e\r\nb" in printed
        assert all(map(str.isprintable, printed.split("\n")))
    assert list(json.loads(xmf("models show")[1])["domains"]) == [domain]
