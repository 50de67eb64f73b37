"""Files that are damaged, ambiguous or too large. Parsing needs no Spark."""

import gzip
import json

import pytest

from tests.tables.parsing import cells, parse, problems, saved
from xmf_spark.errors import InputError
from xmf_spark.tables import limits, records
from xmf_spark.tables.bad_rows import BadRow
from xmf_spark.tables.cells import BATCH_ROWS

HEADER = "user_id,item_id,rating\n"


@pytest.mark.parametrize("title", ["Les Misérables", "It’s", "千与千寻", "Брат"])
@pytest.mark.parametrize("byte", [b"\xe9", b"\xff", b"\x81"])
@pytest.mark.parametrize("row_count", [2, 200])
def test_one_invalid_byte_in_utf8_is_one_bad_row(tmp_path, title, byte, row_count):
    good = f"u,{title},4\n".encode() * (row_count // 2)
    rows = parse(saved(tmp_path, HEADER.encode() + good + b"u,a" + byte + b"b,3\n" + good))
    assert cells(rows) == [("u", title, 4.0)] * row_count
    assert list(problems(rows)) == [2 + row_count // 2]


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("gbk", "她 活着 英雄 红高粱 无间道 饮食男女 让子弹飞 芙蓉镇 盲井 臥虎藏龍"),
        ("big5", "活著 英雄 紅高粱 無間道 一一 飲食男女 讓子彈飛 芙蓉鎮 盲井 臥虎藏龍"),
        # Except on the last of each, chardet's first guess is wrong.
        ("gbk", "为何 厉害 桂 啊 飛車 让子弹飞"),
        ("big5", "永遠 華納 滑稽 童趣 滿腔憤恨 雨 山 飲食男女"),
    ],
    ids=["gbk", "big5", "misleading gbk", "misleading big5"],
)
def test_a_short_chinese_title_is_read_correctly_or_asks_for_the_encoding(
    tmp_path, encoding, titles
):
    correct_count = 0
    for title in titles.split():
        path = saved(tmp_path, f"{HEADER}u,{title},4\n".encode(encoding))
        rows = parse(path)
        correct_count += cells(rows) == [("u", title, 4.0)]
        assert cells(rows) == [("u", title, 4.0)] or "--encoding" in problems(rows)[2]
        assert cells(parse(path, encoding=encoding)) == [("u", title, 4.0)]
    assert correct_count > 0


@pytest.mark.parametrize(
    ("encoding", "header", "last_row", "expected"),
    [
        ("gbk", "用户ID,电影ID,评分\n", "u,i,4", ("u", "i", 4.0)),
        ("gbk", HEADER, "u,i,推荐\n" * 200 + "u,i,力荐", ("u", "i", 5.0)),
        ("cp1252", HEADER, "u,Amélie,4", ("u", "Amélie", 4.0)),
    ],
    ids=["header", "repeated words", "one accent"],
)
@pytest.mark.parametrize("row", ["{n},{n}7,3\n", "user{n},The Long Goodbye,3\n"])
def test_many_ascii_rows_do_not_decide_the_encoding(
    tmp_path, encoding, header, last_row, expected, row
):
    content = header + "".join(row.format(n=n) for n in range(2000)) + last_row
    assert cells(parse(saved(tmp_path, content.encode(encoding))))[-1] == expected


def test_a_word_that_is_valid_as_gbk_and_as_utf8_asks_for_the_encoding(tmp_path):
    with pytest.raises(InputError, match=r'"一一" in gb18030.*--encoding'):
        parse(saved(tmp_path, f"{HEADER}u,一一,4\n".encode("gbk")))
    for title in ("Léon", "£", "Брат", "București"):
        assert cells(parse(saved(tmp_path, f"{HEADER}u,{title},4\n"))) == [("u", title, 4.0)]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "昨日は友達と映画を見に行きました"),
        ("cp949", "어제 친구와 함께 영화를 보러 갔습니다"),
        ("cp874", "เมื่อวานฉันไปดูหนังกับเพื่อน"),
        ("cp1251", "Вчера мы с друзьями ходили в кино"),
        ("utf-16-le", "plain text without a byte order mark"),
    ],
)
def test_a_sentence_shows_its_encoding(tmp_path, encoding, text):
    path = saved(tmp_path, f"user_id,text\nu,{text}\n".encode(encoding))
    assert cells(parse(path, "posts"), "text") == [(text,)]


def test_a_header_that_cannot_be_decoded_asks_for_the_encoding(tmp_path):
    with pytest.raises(InputError, match="--encoding"):
        parse(saved(tmp_path, b"\x81\x8d,\x8f\x90,\x9d\x81\nu,i,x\n"))


@pytest.mark.parametrize("separator", ["\t", "|", ","])
def test_two_stray_quotes_join_no_rows(tmp_path, separator):
    lines = ["user_id,text", 'u1,"open', "u2,night bus", "", 'u3,closed"', "u4,plum jam", ""]
    rows = parse(saved(tmp_path, "\n".join(lines).replace(",", separator)), "posts")
    expected = [("u2", "night bus"), ("u3", 'closed"'), ("u4", "plum jam")]
    if separator == "\t":
        assert cells(rows, "user_id", "text") == [("u1", '"open'), *expected]
    else:
        assert cells(rows, "user_id", "text") == expected
        assert "quote" in problems(rows)[2]


@pytest.mark.parametrize(
    ("separator", "text"),
    [
        ("\t", "two\nlines"),
        ("\t", "Buy:\n1.\tplums\n2.\tjam"),
        (",", "Hello\nwell, yes\nno, thanks"),
        (",", "Crowd\n1,000 people"),
    ],
)
def test_a_quoted_text_with_line_breaks_stays_one_post(tmp_path, separator, text):
    path = saved(tmp_path, f'user_id{separator}text\n17{separator}"{text}"\n')
    assert cells(parse(path, "posts"), "user_id", "text") == [("17", text)]


def test_lines_that_each_open_a_quote_are_parsed_a_bounded_number_of_times(monkeypatch):
    parsed_lines = []
    make_reader = records._reader

    def record_lines(lines):
        for line in lines:
            parsed_lines.append(line)
            yield line

    monkeypatch.setattr(records, "_reader", lambda ls, d: make_reader(record_lines(ls), d))
    lines = ['a","b\n'] * 500 + ["u,ok\n"]
    found = list(records.delimited_records(lines, records.Dialect(",")))
    assert [number for number, row in found if isinstance(row, str)] == list(range(1, 501))
    assert found[-1] == (501, ["u", "ok"])
    assert len(parsed_lines) <= 3 * len(lines)


@pytest.mark.parametrize(
    "row",
    [
        "{n},i{n},170000000{n}",
        "{n}\ti{n}\t170000000{n}000",
        "{n},i{n},2024010{n}",
        "{n},i{n},2024-01-0{n} 10:00",
        "{n},i{n},4500{n}",
        "{n},i{n},170000000{n},4",
        "{n}::i{n}::170000000{n}::4.500",
        "{n},i{n},2024-01-0{n},4",
        "{n},i{n},170000000{n},170000099{n}",
    ],
)
def test_timestamps_in_the_third_headerless_column_are_refused(tmp_path, row):
    content = "".join(row.format(n=n) + "\n" for n in range(1, 6))
    with pytest.raises(InputError, match=r"line 1: .*holds timestamps.*Add a header"):
        parse(saved(tmp_path, content))


def test_headerless_ratings_before_the_items_are_refused(tmp_path):
    content = "".join(f"{n // 10},{n % 5 + 1},{300 + n}\n" for n in range(30))
    with pytest.raises(InputError, match="its second column ratings"):
        parse(saved(tmp_path, content))


def test_headerless_counts_are_ratings(tmp_path):
    counts = [352_698, 45_000, 2001, 13, 1]
    content = "".join(f"1669879400,{n},{count}\n" for n, count in enumerate(counts))
    assert cells(parse(saved(tmp_path, content)), "rating") == [(count,) for count in counts]


def test_a_field_that_weibo_crawler_omits_from_its_header_shifts_no_date(tmp_path):
    content = (
        "id,bid,正文,视频url,位置,日期,@用户\n"
        "51\t,Ab,早安,,北京,1970-01-02,\n"
        "52\t,Ac,晚安,,https://example.org/live.mov,北京,1970-01-03,小李\n"
        "53\t,Ad,午安,,,,1970-01-04,\n"
    )
    rows = parse(saved(tmp_path, content, "5550001111.csv"), "posts")
    assert cells(rows, "text", "timestamp") == [
        ("早安", 86400),
        ("晚安", 2 * 86400),
        ("午安", 3 * 86400),
    ]


@pytest.mark.parametrize("notes", ["todo\n", "Crawled on 3 May, twice\n", "2024年抓取，共两次\n"])
def test_a_stray_file_in_a_crawl_is_named_with_how_to_leave_it_out(tmp_path, notes):
    saved(tmp_path, "微博id,微博正文\n51,早安\n", "小王/5550001111.csv")
    saved(tmp_path, "5550001111 小王 2024-05-03\n", "user_id_list.txt")
    assert cells(parse(tmp_path, "posts"), "text") == [("早安",)]
    saved(tmp_path, notes, "notes.txt")
    with pytest.raises(InputError, match=r"notes\.txt: .*move it out.*glob"):
        parse(tmp_path, "posts")


@pytest.mark.parametrize("row", ["u,i,x\n", ",i,4\n", "u,i,9\n"])
def test_reading_stops_once_the_bad_rows_are_too_many(tmp_path, row):
    path = saved(tmp_path, gzip.compress((HEADER + row * (BATCH_ROWS + 1)).encode()), "r.csv.gz")
    options = {"rating_scale": (1, 5)}
    assert len(parse(path, max_bad_rows=BATCH_ROWS - 1, **options)) == BATCH_ROWS
    assert len(parse(path, max_bad_rows=BATCH_ROWS, **options)) == BATCH_ROWS + 1


def test_a_file_that_decompresses_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSED_LIMIT", 1000)
    content = (HEADER + "u,i,4\n" * 50_000).encode()
    assert (
        "decompress it first"
        in problems(parse(saved(tmp_path, gzip.compress(content), "r.gz")))[-1]
    )


def test_too_many_columns_are_refused(tmp_path):
    names = ["user_id", "item_id", "rating", *(f"c{n}" for n in range(limits.MAX_COLUMNS - 2))]
    for content in (",".join(names), json.dumps(dict.fromkeys(names, 1))):
        with pytest.raises(InputError, match="10,001 columns, over the limit of 10,000"):
            parse(saved(tmp_path, content))


def test_messages_show_terminal_escape_codes_as_text(tmp_path):
    (reason,) = problems(parse(saved(tmp_path, f"{HEADER}u,i,\x1b[2J\x9b\n"))).values()
    assert r'line 2: rating "\u001b[2J\u009b"' in str(BadRow("r.csv", "line 2", reason))
    with pytest.raises(InputError, match=r"its columns: user_id, \\u001b\[2J"):
        parse(saved(tmp_path, "user_id,\x1b[2J\nu,i\n"))
