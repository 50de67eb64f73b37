"""The meaning of column names, ids and times, in files and in DataFrames."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xmf_spark.errors import InputError
from xmf_spark.runlog import RowCounts
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables import reader
from xmf_spark.tables.compact_dates import parse_compact_dates
from xmf_spark.tables.ids import build_normalized_id_sql, normalize_ids
from xmf_spark.tables.kinds import ITEMS, RATINGS
from xmf_spark.tables.values import parse_time

ID_SPELLINGS = {
    **dict.fromkeys(["5120", "5120.0", "5120.00", "5120,0", "5120.0000000000"], "5120"),
    **dict.fromkeys(["5.12e+03", "5.120000000000000000e+03"], "5120"),
    "1e+05": "100000",
    "1.2345678E7": "12345678",
    "4600000000000123.0": "4600000000000123",
    **{text: text for text in ["007", "07.0", "1.10", "1.000", "12e34", "a.0", "x+1", "NA"]},
    **dict.fromkeys(["7.31e+17", "7.31E17", "7,31E+17", "7e+17", "1.23457e+06", "7.3e+999"]),
    **dict.fromkeys(["731000000000000000.0", "7.310000000000000000e+17", "1.55e+1"]),
}


def write_file(path, content):
    path.write_text(content, "utf-8")
    return str(path)


def collect_rows(table, *names):
    return sorted(tuple(row.values()) for row in table.collect(*names).to_pylist())


@pytest.mark.parametrize(
    ("kind", "header", "column", "expected"),
    [
        (RATINGS, "user_id,asin,parent_asin,rating", "item_id", "parent_asin"),
        (ITEMS, "title,parent_asin", "item_id", "parent_asin"),
        (RATINGS, "reviewerID,asin,overall", "item_id", "asin"),
        (RATINGS, "Date,Name,Year,Letterboxd URI,Rating", "item_id", "Letterboxd URI"),
        (RATINGS, "Const,Your Rating,Title,IMDb Rating", "item_id", "Const"),
        (RATINGS, "user,item,rating,user_rating", "rating", "user_rating"),
        (RATINGS, "user,anime_id,score,my_score", "rating", "my_score"),
        (RATINGS, "user,item,average_rating,stars", "rating", "stars"),
    ],
)
def test_the_columns_of_known_exports_are_matched(kind, header, column, expected):
    names = header.split(",")
    assert names[kind.match(names, "table.csv")[column]] == expected


def test_a_letterboxd_diary_is_refused_because_its_uris_identify_entries():
    with pytest.raises(InputError, match=r"not a film.*ratings\.csv"):
        RATINGS.match(["Name", "Letterboxd URI", "Rating", "Watched Date"], "diary.csv")


@pytest.mark.parametrize(
    ("text", "hours_ahead"),
    [
        ("2023-05-17 12:00:00 GMT+8", 8),
        ("2023-05-17T12:00:00UTC+08:00", 8),
        ("2023/5/17 12:00 gmt-5", -5),
        ("2023-05-17 12:00 (UTC+5:30)", 5.5),
        ("17.05.2023 12:00 GMT +0530", 5.5),
        ("2023-05-17 12:00 UTC−3", -3),
        ("Wed May 17 2023 12:00:00 GMT+0800 (China Standard Time)", 8),
        ("Wed May 17 12:00:00 GMT+08:00 2023", 8),
        ("May 17, 2023 12:00 PM GMT-7", -7),
        ("Wed, 17 May 2023 12:00:00 GMT", 0),
        ("Wed May 17 12:00:00 PDT 2023", -7),
        ("Wed May 17 12:00:00 CST 2023", 0),
    ],
)
def test_a_zone_offset_has_the_ordinary_sign(text, hours_ahead):
    expected = datetime(2023, 5, 17, 12, tzinfo=UTC) - timedelta(hours=hours_ahead)
    assert parse_time(text, lambda: None) == expected.timestamp()


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (20240229, datetime(2024, 2, 29)),
        (202402291830, datetime(2024, 2, 29, 18, 30)),
        (20240229183059, datetime(2024, 2, 29, 18, 30, 59)),
        *((number, None) for number in (20230229, 20231501, 20230100, 20230001, 20230101250000)),
    ],
)
def test_a_compact_date_is_parsed_only_if_it_is_valid(number, expected):
    ((_, times),) = parse_compact_dates(np.array([number], float))
    assert times.tolist() == [expected]


def test_a_counter_in_the_range_of_compact_dates_is_not_parsed_as_dates():
    assert not list(parse_compact_dates(np.arange(1.9e7, 2.2e7, 997)))


def test_float_ids_are_respelled_or_refused_alike_by_arrow_and_by_spark(spark):
    ids, is_rounded = normalize_ids(pa.array(ID_SPELLINGS), "user_id")
    assert ids.to_pylist() == list(ID_SPELLINGS.values())
    assert is_rounded.equals(ids.is_null())
    frame = spark.createDataFrame(pd.DataFrame({"id": list(ID_SPELLINGS)}))
    assert dict(frame.selectExpr("id", build_normalized_id_sql("id")).collect()) == ID_SPELLINGS


def test_an_item_id_among_titles_or_versions_keeps_its_decimal_point():
    for ids, expected in [(["2.0", "7"], "2"), (["2.0", "2.1"], "2.0"), (["2.0", "Heat"], "2.0")]:
        assert normalize_ids(pa.array(ids), "item_id")[0][0].as_py() == expected


def test_ids_spelled_as_floats_are_duplicates_of_their_integers(spark, tmp_path):
    write_file(tmp_path / "1.csv", "user_id,item_id,rating\n51,3,1\n52,3,2\n")
    write_file(tmp_path / "2.jsonl", '{"user_id": 51.0, "item_id": 3.0, "rating": 5}\n')
    table = reader.read_ratings(spark, InputSettings(ratings=str(tmp_path)), ("film",))
    assert collect_rows(table, "user_id", "item_id", "rating") == [("51", "3", 5), ("52", "3", 2)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("u,i,4,20231501", 'line 2: timestamp "20231501" is not a date'),
        ("7.31e+17,i,4,", 'line 2: user_id "7.31e+17" was rounded'),
        ("u,i,\x1b[2J\x9b\u202e4,", r'line 2: rating "\u001b[2J\u009b\u202e4" is not a number'),
    ],
)
def test_a_bad_value_is_quoted_with_its_control_characters_escaped(spark, tmp_path, row, message):
    path = write_file(tmp_path / "r.csv", f"user_id,item_id,rating,time\n{row}\nv,i,3,20230101\n")
    with pytest.raises(InputError) as error:
        reader.read_ratings(spark, InputSettings(ratings=path), ("film",)).counts()
    assert message in str(error.value)


def test_deleted_accounts_are_dropped_from_posts_and_ratings_but_not_from_pairs(spark, tmp_path):
    users = ["[deleted]", "[Removed]", "Deleted User", "已注销", "undeleted", " 51.0"]
    rows = pd.DataFrame({"user_id": users, "item_id": "i", "rating": 4, "text": "hello"})
    rows.to_parquet(path := str(tmp_path / "rows.parquet"))
    inputs = InputSettings(ratings=path, posts=path)
    for table in (reader.read_ratings(spark, inputs, ("film",)), reader.read_posts(spark, inputs)):
        assert collect_rows(table, "user_id") == [("51",), ("undeleted",)]
        assert table.counts() == RowCounts(6, 2, {"deleted account": 4})
    assert len(reader.read_pairs(spark, path, inputs, ("film",)).collect()) == 6
