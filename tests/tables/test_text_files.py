"""Text files as people save them. Parsing needs no Spark."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import orc, parquet

from tests.tables.parsing import cells, parse, problems, saved
from xmf_spark.errors import InputError
from xmf_spark.tables import limits, records
from xmf_spark.tables.kinds import kind_named
from xmf_spark.tables.layout import Reading, inspect_file
from xmf_spark.tables.listing import list_files
from xmf_spark.tables.pieces import place_in_file, read_piece, split_file

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)

ROWS = [("042", "霸王别姬", 3.5), ("42", "霸王别姬", 2.0), ("null", "千与千寻", 5.0)]
HEADER = "user_id,item_id,rating\n"
BODY = "042,霸王别姬,3.5\n42,霸王别姬,2\nnull,千与千寻,5\n"
CLEAN = HEADER + BODY
OBJECTS = [{"reviewerID": u, "asin": i, "overall": r} for u, i, r in ROWS]


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("2\n", "2\r").rstrip(),
    "gb18030": ("用户ID,电影ID,评分\n" + BODY).encode("gb18030"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and decimal commas": "My ratings;;\n;;\n"
    + CLEAN.replace(",", ";").replace(".", ",")
    + ";;\n",
    "other names": " USER ID , movieId,Rating\n" + BODY,
    "padded": CLEAN.replace(",", ", "),
    "double colons": BODY.replace(",", "::").replace("\n", "::978300760\n"),
    "aligned, no header": "# user item rating\n" + BODY.replace(",", "   "),
    "row numbers": ",rating,item_id,user_id\n"
    + "".join(f"{n},{r},{i},{u}\n" for n, (u, i, r) in enumerate(ROWS)),
    "star words": "user_id,item_id,评分,我的评分\n042,霸王别姬,9.6,3.5星\n42,霸王别姬,9.6,较差\n"
    "null,千与千寻,9.4,★★★★★\n",
    "json lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "json list": json.dumps(OBJECTS, indent=2),
    "json wrapper": json.dumps({"count": 3, "data": OBJECTS}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_rows(tmp_path, spelling):
    rows = parse(saved(tmp_path, SPELLINGS[spelling]))
    assert (cells(rows), problems(rows)) == (ROWS, {})


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        *((title, "cp1252") for title in ("Léon", "It’s", "Smörgåsbord", "Größe", "Coração")),
        *((title, "gb18030") for title in ("X战警", "霸王别姬", "让子弹飞")),
    ],
)
def test_one_title_shows_its_encoding(tmp_path, title, encoding):
    path = saved(tmp_path, f"item_id,title\n0,{title}\n".encode(encoding))
    assert cells(parse(path, "items"), "title") == [(title,)]


def zipped(content, names=("a.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("ending", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_unpacked(tmp_path, ending, pack):
    assert cells(parse(saved(tmp_path, pack(CLEAN.encode()), f"r.csv.{ending}"))) == ROWS


@pytest.mark.parametrize("write", [parquet.write_table, orc.write_table])
def test_columnar_files_with_loose_types_are_parsed(tmp_path, write):
    table = pa.table({"userId": [7.0, 8.5], "item": [1, 2], "rating": ["4,5", "3"]})
    write(table, str(tmp_path / "r"))
    rows = parse(tmp_path / "r")
    assert cells(rows) == [("7", "1", 4.5)]
    assert 'user_id "8.5"' in problems(rows)[2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.xlsx", zipped(b""), "workbook"),
        ("r.zip", zipped(CLEAN, ("a.csv", "b.csv")), "holds 2 files"),
        ("r.csv.gz", gzip.compress(CLEAN.encode())[:-12], "can't be read"),
        ("r.parquet", b"PAR1 cut short", "can't be read"),
        ("r.csv", "user_id,item_id,mark\n" + BODY, r"no rating column \(its columns: .*mark"),
        ("r.csv", "user_id,movie_id,book_id,rating\n1,2,3,4\n", '"movie_id" and "book_id"'),
        ("r.csv", "Book Id,Author,Author Id,My Rating\n1,Homer,9,4\n", "no user_id column"),
        ("r.csv", "a,b,c\n1,2,3\n", "no user_id or item_id or rating column"),
        ("r.csv", "0,196,242,3\n1,186,302,3\n", "no user_id"),
        ("r.csv", BODY + CLEAN, "line 4: this looks like the header"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        parse(saved(tmp_path, content, name))


def test_own_column_names_beat_the_known_ones(tmp_path):
    path = saved(tmp_path, "member,item_id,rating,mine\nu,i,9.1,4\n")
    rows = parse(path, columns={"user_id": "member", "rating": "mine"})
    assert cells(rows) == [("u", "i", 4.0)]


def test_an_unknown_column_in_the_mapping_is_an_error():
    with pytest.raises(InputError, match=r"columns\.posts\.txt"):
        kind_named("ratings", {"posts": {"txt": "body"}})


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"u,i,4/5", 'rating "4/5" is not a number'),
        (b"u,i,NaN", 'rating "NaN" is not a number'),
        (b"u,i,4d", 'rating "4d" is not a number'),
        (b'u,i,"1,250"', "thousands comma"),
        (b"u,i,4,5", "expected 3 cells, found 4"),
        (b"u,i", "expected 3 cells, found 2"),
        (b'u,"i,4', "quote is not closed"),
        (b"4.6E+15,i,4", "rounded by a spreadsheet"),
        (b"u,\xff,4", "--encoding"),
    ],
)
def test_a_bad_row_has_its_line_and_spares_the_others(tmp_path, row, reason):
    rows = parse(
        saved(tmp_path, HEADER.encode() + b"\n" + row + b"\n" + BODY.encode()), encoding="utf-8"
    )
    assert cells(rows) == ROWS
    assert list(problems(rows)) == [3]
    assert reason in problems(rows)[3]


def times(folder, *spelled, **options):
    lines = "".join(f'u,i,1,"{time}"\n' for time in spelled)
    return parse(saved(folder, "user_id,item_id,rating,date\n" + lines), **options)


@pytest.mark.parametrize(
    "spelled",
    [
        "2022-03-14 18:00",
        "2022/3/14 18:00:00",
        "2022年3月14日 18:00",
        "2022-03-15T02:00:00+08:00",
        "14.03.2022 18:00",
        "3/14/22 6:00 PM",
        "Tue Mar 15 02:00:00 +0800 2022",
        "1647280800",
        "44634.75",
    ],
)
def test_date_spellings_give_the_same_time(tmp_path, spelled):
    expected = datetime(2022, 3, 14, 18, tzinfo=UTC).timestamp()
    assert cells(times(tmp_path, spelled), "timestamp") == [(expected,)]


def test_an_ambiguous_date_follows_the_file_or_the_setting_and_is_never_guessed(tmp_path):
    february = (datetime(2024, 2, 1, tzinfo=UTC).timestamp(),)
    assert cells(times(tmp_path, "01/02/2024", "25/02/2024"), "timestamp")[0] == february
    assert cells(times(tmp_path, "02/01/2024", "02/25/2024"), "timestamp")[0] == february
    assert cells(times(tmp_path, "01/02/2024", day_first=True), "timestamp") == [february]
    assert "--date-order" in problems(times(tmp_path, "01/02/2024"))[2]
    assert "is not a date" in problems(times(tmp_path, "March 3"))[2]


def test_a_crawler_names_the_author_in_the_file_name(tmp_path):
    header = "\ufeffid,bid,正文,日期\r\n"
    content = f'{header}51\t,Ab,"早\n安",刚刚\r\n{header}52\t,Ac,晚安\r\n'
    saved(tmp_path, content, "_小王/5550001111.csv")
    saved(tmp_path, b"\xff\xd8", "_小王/img/1.jpg")
    rows = parse(tmp_path, "posts")
    assert cells(rows, "user_id", "post_id", "text") == [
        ("5550001111", "51", "早\n安"),
        ("5550001111", "52", "晚安"),
    ]
    assert problems(rows) == {4: "repeated header"}


@pytest.mark.parametrize("mentions", ["@用户", "＠用户", "@User"])
def test_a_mentioned_user_is_not_taken_for_the_author(tmp_path, mentions):
    path = saved(tmp_path, f"id,正文,{mentions}\n51,@小李 早安,小李\n52,晚安,\n", "5550001111.csv")
    assert cells(parse(path, "posts"), "user_id") == [("5550001111",)] * 2


def test_what_the_crawlers_write_by_default_beside_the_posts_is_passed_over(tmp_path):
    saved(tmp_path, "\ufeff用户id,昵称,性别,简介\r\n5550001111,小王,m,你好\r\n", "users.csv")
    saved(tmp_path, b"SQLite format 3\0\x10", "weibodata.db")
    saved(tmp_path, "51:https://example.com/1.jpg\n", "小王/img/not_downloaded.txt")
    saved(tmp_path, "用户信息：\n用户昵称：小王\n\n微博内容：\n早安\n", "小王/5550001111.txt")
    table = saved(tmp_path, "微博id,微博正文\n51,早安\n", "小王/5550001111.csv")
    saved(tmp_path, "用户id,昵称,性别,正文\n7,小李,f,晚安\n", "joined.csv")
    assert cells(parse(tmp_path, "posts"), "user_id", "text") == [
        ("7", "晚安"),
        ("5550001111", "早安"),
    ]
    table.unlink()
    with pytest.raises(InputError, match="text report"):
        parse(tmp_path, "posts")


@pytest.mark.parametrize("name", ["posts.csv", "20240131.csv"])
def test_other_file_names_are_not_taken_for_authors(tmp_path, name):
    with pytest.raises(InputError, match="no user_id column"):
        parse(saved(tmp_path, "id,正文\n1,早安\n", name), "posts")


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('user_id,text\nu,"a \\"b\\", c"\n', 'a "b", c'),
        ('user_id,text\nu,"a\\"\n', "a\\"),
        ('user_id\ttext\nu\t"Great" film\n', '"Great" film'),
        ('{"user": {"id": "u"}, "text": 1.10}\n', "1.10"),
    ],
)
def test_text_survives_each_way_of_quoting(tmp_path, content, text):
    assert cells(parse(saved(tmp_path, content), "posts"), "user_id", "text") == [("u", text)]


@pytest.mark.parametrize("content", ["ann\nbo\n", "User ID\nann\nbo\n", "uid,age\nann,3\nbo,4\n"])
def test_a_list_of_users_needs_no_header(tmp_path, content):
    assert cells(parse(saved(tmp_path, content), "users"), "user_id") == [("ann",), ("bo",)]


def test_quotes_in_an_unquoted_dump_join_no_rows(tmp_path):
    content = 'user_id\ttext\na\t"Great" film\nb\t"open\nc\t7 inch"\n'
    rows = parse(saved(tmp_path, content), "posts")
    assert cells(rows, "text") == [('"Great" film',), ('"open',), ('7 inch"',)]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE", 100)
    rows = parse(saved(tmp_path, f"user_id,text\nu,{'x' * 200}\n"), "posts")
    assert "limit of 100 characters" in problems(rows)[-1]


ids = st.text("07aZ林_-.", min_size=1, max_size=4)
texts = st.text('ab ,;\t"\n\r\\好', min_size=1, max_size=30)


@seeded
@given(
    posts=st.lists(st.tuples(ids, texts), min_size=1, max_size=30),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    piece_bytes=st.integers(30, 400),
)
def test_what_csv_writes_is_read_back_however_the_file_is_split(
    tmp_path_factory, posts, separator, line_end, quoting, encoding, piece_bytes
):
    lines = []
    for row in [("user_id", "text"), *posts]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + line_end)
    path = saved(tmp_path_factory.getbasetemp(), "".join(lines).encode(encoding), "property.csv")
    assert cells(parse(path, "posts", piece_bytes=piece_bytes), "user_id", "text") == posts


@seeded
@given(lines=st.lists(st.text('u1,"', max_size=8).map("u{}".format), max_size=20))
def test_no_line_of_a_damaged_file_disappears(lines):
    found = list(records.delimited_records([f"{x}\n" for x in lines], records.Dialect(",")))
    spans = [1 if isinstance(row, str) else 1 + "".join(row).count("\n") for _, row in found]
    assert sum(spans) == len(lines)
    assert [number for number, _ in found] == [1 + sum(spans[:n]) for n in range(len(spans))]


def test_lines_keep_their_numbers_after_many_plain_ones(tmp_path):
    rows = parse(saved(tmp_path, HEADER + "u,i,4\n" * 25_000 + '\n"v",i,x\n'))
    assert len(cells(rows)) == 25_000
    assert list(problems(rows)) == [25_003]


def test_a_bad_row_in_a_later_piece_has_its_line_in_the_file(tmp_path):
    good = 'u,i,4,"two\nlines"\n' * 200
    (file,) = list_files(str(saved(tmp_path, f"user_id,item_id,rating,review\n{good}u,i,x,\n")))
    reading = Reading(kind_named("ratings", {}), domain="film")
    pieces = split_file(file, inspect_file(file, reading), 500)
    rows = [row for p in pieces for batch in read_piece(p, reading) for row in batch.to_pylist()]
    assert len(pieces) > 5
    assert len(cells(rows)) == 200
    assert list(place_in_file(pieces, problems(rows), reading).values()) == ["line 402"]
