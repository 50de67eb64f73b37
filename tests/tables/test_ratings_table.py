"""Rules that depend on the whole ratings table: sentinels, withdrawals and site averages."""

import pandas as pd
import pytest

from tests.tables.test_values import collect_rows, write_file
from xmf_spark.distributed.item_matching import require_matching_items
from xmf_spark.distributed.staging import stage, stage_ratings
from xmf_spark.errors import EmptyTableError, InputError
from xmf_spark.runlog import RowCounts
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables import reader, scan

HEADER = "user_id,item_id,rating\n"


def build_ratings(values, domain="film"):
    users = [f"u{index}" for index in range(len(values))]
    return pd.DataFrame({"domain": domain, "user_id": users, "item_id": "i", "rating": values})


def read_file(spark, path, content, model_scales=None, **settings):
    inputs = InputSettings(ratings=write_file(path, content), **settings)
    return reader.read_ratings(spark, inputs, ("film",), model_scales=model_scales)


@pytest.mark.parametrize("source_type", ["files", "frame"])
def test_sentinels_are_decided_per_domain_from_all_rows(spark, tmp_path, monkeypatch, source_type):
    monkeypatch.setattr(scan, "_FEWEST_TASK_BYTES", 1)
    films = build_ratings([0] * 40 + [6, 7, 8, 8, 9, 10] * 10)
    books = build_ratings([0, 1, 2, 3, 4, 5] * 10, "book")
    # Neither file shows by itself that 0 is a sentinel.
    films[:40].to_csv(tmp_path / "1.csv", index=False)
    pd.concat([films[40:], books]).to_parquet(tmp_path / "2.parquet", index=False)
    source = str(tmp_path)
    if source_type == "frame":
        source = spark.createDataFrame(pd.concat([films, books]))
    table = reader.read_ratings(spark, InputSettings(), (), source)
    staged = stage_ratings(table, (), tmp_path / "staged")
    lowest = staged.read().to_pandas().groupby("domain").rating.agg(["min", "count"])
    assert lowest.to_dict("index") == {
        "book": {"min": 0, "count": 60},
        "film": {"min": 6, "count": 60},
    }
    assert staged.counts == {"book": 60, "film": 60}
    assert table.counts() == RowCounts(160, 120, {"not rated": 40})


def test_an_ambiguous_zero_stops_the_job_until_the_scale_is_given(spark, tmp_path):
    content = build_ratings([0] * 90 + [1, 2, 3, 4, 5] * 40).to_csv(index=False)
    with pytest.raises(InputError, match=r"90 of the 290 .*--rating-scale to 0,5 .* 1,5 to drop"):
        read_file(spark, tmp_path / "r.csv", content).counts()
    assert read_file(spark, tmp_path / "r.csv", content, rating_scale=(0, 5)).counts().kept == 290
    assert read_file(spark, tmp_path / "r.csv", content, rating_scale=(1, 5)).counts().kept == 200


def test_a_known_export_has_sentinels_unless_the_scale_includes_them(spark, tmp_path):
    content = "user_id,Book Id,My Rating,Exclusive Shelf\nu,1,0,to-read\nu,2,1,read\n"
    assert collect_rows(read_file(spark, tmp_path / "r.csv", content), "rating") == [(1,)]
    frame = spark.createDataFrame(pd.read_csv(tmp_path / "r.csv"))
    assert reader.read_ratings(spark, InputSettings(), ("film",), frame).counts().kept == 1
    assert read_file(spark, tmp_path / "r.csv", content, rating_scale=(0, 5)).counts().kept == 2


@pytest.mark.parametrize(("scale", "expected"), [((1, 5), None), ((0, 5), 0)])
def test_the_stored_scale_decides_the_sentinels_of_new_ratings(spark, tmp_path, scale, expected):
    content = HEADER + "u,a,0\nu,b,4\nu,c,-1\n"
    table = read_file(spark, tmp_path / "r.csv", content, {"film": scale})
    assert collect_rows(table, "item_id", "rating") == [("a", expected), ("b", 4), ("c", None)]


def test_a_later_blank_or_sentinel_withdraws_a_rating(spark, tmp_path):
    rows = ["u,a,,2", "u,a,5,1", "u,b,,1", "u,b,4,2", "u,c,3,1", "u,c,-1,2", "u,d,2,1"]
    table = read_file(spark, tmp_path / "r.csv", "\n".join(["user,item,rating,time", *rows]))
    assert collect_rows(table, "item_id") == [("b",), ("d",)]
    assert table.counts() == RowCounts(7, 2, {"not rated": 3, "duplicate": 2})


def test_a_table_whose_ratings_are_all_withdrawn_is_empty(spark, tmp_path):
    with pytest.raises(EmptyTableError, match="not rated: 1, duplicate: 1"):
        read_file(spark, tmp_path / "r.csv", HEADER + "u,a,5\nu,a,\n").counts()


def test_a_site_average_is_refused_unless_the_column_is_named(spark, tmp_path):
    content = "user_id,item_id,rating,stars\nu,a,6.3,2\nv,a,6.3,5\nv,b,9.1,4\n"
    with pytest.raises(InputError, match=r'site\'s average.*columns\.ratings\.rating = "stars"'):
        read_file(spark, tmp_path / "r.csv", content).counts()
    columns = {"ratings": {"rating": "rating"}}
    assert read_file(spark, tmp_path / "r.csv", content, columns=columns).counts().kept == 3


def test_an_items_table_must_match_a_rated_item(spark, tmp_path):
    rows = pd.concat([build_ratings([4]), build_ratings([3], "book").assign(item_id="b")])
    ratings = read_file(spark, tmp_path / "r.csv", rows.to_csv(index=False))
    staged_ratings = stage_ratings(ratings, (), tmp_path / "ratings")

    def check_items(name, content):
        inputs = InputSettings(items=write_file(tmp_path / f"{name}.csv", content))
        items = stage(reader.read_items(spark, inputs, ()), tmp_path / name)
        require_matching_items(items, staged_ratings, ("film",), name)

    check_items("other_domain", "item_id,title\nb,Emma\n")
    check_items("same_domain", "domain,item_id,title\nfilm,i,Heat\n")
    with pytest.raises(InputError, match='such as "x", and the ratings such as "i"'):
        check_items("other_ids", "item_id,title\nx,Heat\n")
    with pytest.raises(InputError, match='such as "x", and'):
        check_items("partial", "domain,item_id,title\nbook,b,Emma\nfilm,x,Heat\n")
    with pytest.raises(InputError, match='such as "i" in the domain "films"'):
        check_items("misspelled", "domain,item_id,title\nfilms,i,Heat\n")
