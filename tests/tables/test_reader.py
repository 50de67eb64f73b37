import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xmf_spark.distributed.staging import stage_ratings
from xmf_spark.errors import InputError
from xmf_spark.runlog import RowCounts, RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables import duplicates, reader, scan
from xmf_spark.workflows.prepare import prepare

HEADER = "user_id,item_id,rating\n"


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    else:
        pd.DataFrame(content).to_parquet(path)
    return str(path)


def rows(table, *names):
    return sorted(tuple(row.values()) for row in table.collect(*names).to_pylist())


def plan(frame):
    return frame._jdf.queryExecution().executedPlan().toString()


def test_the_latest_rating_wins_and_then_the_last_in_the_input(spark, tmp_path):
    folder = tmp_path / "odd [name] 100%"
    first = {"userId": [7, 8, 9], "item": ["a"] * 3, "rating": [5.0, 5.0, None]}
    saved(folder / "domain=film/1.parquet", first | {"timestamp": [1_600_000_000_000] * 3})
    saved(
        folder / "domain=film/2.csv",
        "rating,item_id,user_id,date\n1,a,7,2019/1/1\n4,a,007,\n3,a,007,\n2,a,8,20210101\n",
    )
    saved(folder / "domain=book/1.parquet", {"uid": [" 7"], "item": ["a"], "rating": [1]})
    table = reader.read_ratings(spark, InputSettings(ratings=str(folder)), ("film",))
    assert rows(table, "domain", "user_id", "rating", "timestamp") == [
        ("book", "7", 1.0, None),
        ("film", "007", 3.0, None),
        ("film", "7", 5.0, datetime.fromtimestamp(1_600_000_000, UTC)),
        ("film", "8", 2.0, datetime(2021, 1, 1, tzinfo=UTC)),
    ]
    assert table.counts() == RowCounts(8, 4, {"not rated": 1, "duplicate": 3})


def test_the_later_file_wins_and_is_named_whatever_its_format(spark, tmp_path):
    def parquet(name, item, user="u"):
        content = {"user_id": [user], "item_id": [item], "rating": [1.0]}
        return saved(tmp_path / "100% +" / name, content)

    parquet("1.parquet", "a")
    saved(tmp_path / "100% +/2.csv", HEADER + "u,a,2\nu,b,2\n")
    parquet("3.parquet", "b")
    odd = parquet("4 甲+%41.parquet", "c", user="4.6E+15")
    inputs = InputSettings(
        ratings=str(tmp_path / "100% +"), max_bad_rows=1, bad_rows_dir=str(tmp_path / "bad")
    )
    table = reader.read_ratings(spark, inputs, ("film",))
    assert rows(table, "item_id", "rating") == [("a", 2.0), ("b", 1.0)]
    assert table.counts() == RowCounts(5, 2, {"bad row": 1, "duplicate": 2})
    bad = json.loads(table.bad_rows_file.read_text())
    assert (bad["file"], bad["place"]) == (odd, "row 1")
    assert bad["reason"].startswith('user_id "4.6E+15" was rounded')


def test_duplicates_in_files_of_several_tasks_are_removed_as_pandas_would(
    spark, tmp_path, monkeypatch
):
    monkeypatch.setattr(scan, "_FEWEST_TASK_BYTES", 1)
    draw = np.random.default_rng(0).integers
    content = {"domain": draw(2, size=3000), "user_id": draw(40, size=3000)}
    content |= {"item_id": draw(30, size=3000), "rating": np.arange(3000.0)}
    everything = pd.DataFrame(content | {"timestamp": draw(3, size=3000)}).astype({"user_id": str})
    everything["timestamp"] = everything.timestamp.where(everything.timestamp > 0)
    saved(tmp_path / "1.parquet", everything[:1000])
    saved(tmp_path / "2.csv", everything[1000:2000].to_csv(index=False))
    saved(tmp_path / "3.parquet", everything[2000:])
    in_order = everything.sort_values("timestamp", kind="stable", na_position="first")
    latest = in_order.drop_duplicates(["domain", "user_id", "item_id"], keep="last")

    table = reader.read_ratings(spark, InputSettings(ratings=str(tmp_path)), ())
    staged = stage_ratings(table, (), tmp_path / "staged")
    assert sorted(staged.read()["rating"].to_pylist()) == sorted(latest.rating)
    assert staged.counts == latest.domain.astype(str).value_counts().to_dict()
    assert table.counts() == RowCounts(3000, len(latest), {"duplicate": 3000 - len(latest)})


def test_opening_a_table_and_counting_what_was_read_take_no_job(spark, tmp_path):
    content = {"user_id": ["u"], "item_id": ["i"], "rating": [4.0], "review": ["long"]}
    inputs = InputSettings(ratings=saved(tmp_path / "r.parquet", content))
    tracker = spark.sparkContext.statusTracker()
    before = set(tracker.getJobIdsForGroup())
    table = reader.read_ratings(spark, inputs, ("film",))
    assert set(tracker.getJobIdsForGroup()) <= before
    assert rows(table, "user_id", "rating") == [("u", 4.0)]
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    before = set(tracker.getJobIdsForGroup())
    assert table.counts() == RowCounts(1, 1)
    assert set(tracker.getJobIdsForGroup()) <= before


def test_a_bad_row_stops_the_job_with_its_file_row_and_reason(spark, tmp_path):
    content = {"user_id": ["u", "v"], "item_id": ["i", "i"], "rating": [4.0, 9.0]}
    inputs = InputSettings(ratings=saved(tmp_path / "r 1.parquet", content), rating_scale=(1, 5))
    with pytest.raises(InputError) as error:
        reader.read_ratings(spark, inputs, ("film",)).counts()
    assert str(error.value).startswith(f"{inputs.ratings}, row 2: rating 9.0 is off the scale")


def test_allowed_bad_rows_are_counted_and_listed(spark, tmp_path):
    path = saved(tmp_path / "r.csv", HEADER + "u,i,4\n,i,3\n\nv,i,good\n")
    inputs = InputSettings(ratings=path, max_bad_rows=2, bad_rows_dir=str(tmp_path / "bad"))
    table = reader.read_ratings(spark, inputs, ("film",))
    assert rows(table, "user_id") == [("u",)]
    assert table.counts() == RowCounts(3, 1, {"bad row": 2})
    assert list(map(json.loads, table.bad_rows_file.read_text().splitlines())) == [
        {"file": path, "place": "line 3", "reason": "no user_id"},
        {"file": path, "place": "line 5", "reason": 'rating "good" is not a number'},
    ]


def test_a_file_that_a_task_refuses_is_never_an_allowed_bad_row(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_INSPECTED_AT_ONCE", 1)
    saved(tmp_path / "1.csv", HEADER + "u,i,4\n")
    saved(tmp_path / "2.csv", "user_id,item_id\nu,i\n")
    inputs = InputSettings(ratings=str(tmp_path), max_bad_rows=9)
    with pytest.raises(InputError, match=r"2\.csv: no rating column"):
        reader.read_ratings(spark, inputs, ("film",)).counts()


@pytest.mark.parametrize(
    ("query", "domains", "message"),
    [
        ("'u' user_id, 'i' item_id, 1 rating", ("film", "book"), "no domain column"),
        ("'u' user_id, 'i' item_id, 1 rating where false", ("film",), "no rows"),
        ("'u' user_id, 'i' item_id, double('nan') rating", ("film",), "NaN is not a number"),
        ("'u' user_id, 'i' item_id, 1 rating, 'book' domain", ("film",), "Its domains: book"),
    ],
)
def test_unusable_ratings_get_a_message(spark, query, domains, message):
    with pytest.raises(InputError, match=message):
        table = reader.read_table(
            spark, spark.sql(f"select {query}"), "ratings", InputSettings(), domains
        )
        table.counts()


def test_catalog_tables_are_parsed_like_files(spark):
    query = "select * from values (7, 'i', '4,5'), (7, 'i', '2') t(userId, `item.id`, Rating)"
    spark.sql(query).createOrReplaceTempView("reader_ratings")
    inputs = InputSettings(ratings="table:reader_ratings")
    assert rows(reader.read_ratings(spark, inputs, ("film",)), "user_id", "rating") == [("7", 4.5)]
    assert (
        rows(reader.read_pairs(spark, inputs.ratings, inputs, ("film",)))
        == [("film", "7", "i")] * 2
    )
    with pytest.raises(InputError, match="table:absent"):
        reader.read_users(spark, "table:absent", inputs)


POSTS = {
    "user_id": ["s1", "s1", "s1", "s1", "s2", "s3", "s1"],
    "post_id": ["1", "1", None, None, "1", "2", "3"],
    "text": ["draft", "final", "again", "again", "other", "stranger", "\u3000"],
}


@pytest.mark.parametrize("is_large", [False, True])
def test_posts_lose_repeats_and_take_the_rating_sites_ids(spark, tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(duplicates, "SMALL_POSTS_BYTES", 0)
    accounts = {"user_id": ["a", "b", "c"], "social_id": ["s1", "s2", "s2"]}
    inputs = InputSettings(
        posts=saved(tmp_path / "p.parquet", POSTS), accounts=saved(tmp_path / "a.parquet", accounts)
    )
    table = reader.read_posts(spark, inputs)
    expected = [("a", "again"), ("a", "again"), ("a", "final"), ("b", "other"), ("c", "other")]
    assert rows(table) == expected
    assert table.counts() == RowCounts(7, 4, {"no text": 1, "duplicate": 1, "no account": 1})


def test_many_small_parquet_files_are_read_alike_by_spark_and_by_tasks(spark, tmp_path):
    for number in range(40):
        content = {"user_id": [f"\u2003{number} "], "text": ["hi"]}
        saved(tmp_path / f"{number:02}.parquet", content)
    frame = reader.read_posts(spark, InputSettings(posts=str(tmp_path))).frame
    assert len(frame.inputFiles()) == 32
    assert sorted(int(row.user_id) for row in frame.collect() if row.user_id.isdigit()) == [
        *range(40)
    ]


def test_posts_are_not_shuffled_unless_some_are_repeated(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "SMALL_POSTS_BYTES", 0)
    for path in (
        saved(tmp_path / "p.jsonl", '{"user_id": "u", "text": "hi"}\n'),
        saved(tmp_path / "p.parquet", {"user_id": ["u"], "post_id": [1], "text": ["hi"]}),
    ):
        assert "Exchange" not in plan(reader.read_posts(spark, InputSettings(posts=path)).frame)


def test_followers_without_an_account_are_not_mistaken_for_raters(spark, tmp_path):
    inputs = InputSettings(
        follows=saved(tmp_path / "f.parquet", {"truster": [1, 1], "trustee": [2, 2]}),
        accounts=saved(tmp_path / "a.parquet", {"user_id": [2], "social_id": [1]}),
    )
    table = reader.read_follows(spark, inputs)
    assert rows(table) == [("2", " social:2")]
    assert table.counts() == RowCounts(2, 1, {"duplicate": 1})


def test_the_fingerprint_follows_files_and_settings(tmp_path):
    inputs = InputSettings(posts=str(tmp_path))
    saved(tmp_path / "1.csv", "user_id,text\nu,hi\n")
    first = reader.posts_fingerprint(inputs)
    assert reader.posts_fingerprint(inputs) == first
    assert reader.posts_fingerprint(inputs.model_copy(update={"encoding": "gbk"})) != first
    saved(tmp_path / "2.csv", "user_id,text\nv,hi\n")
    assert reader.posts_fingerprint(inputs) != first
    assert reader.posts_fingerprint(InputSettings(posts="table:posts")) is None


def test_prepare_writes_every_table_or_none(spark, tmp_path):
    when = pd.to_datetime(["2022-03-14 18:00"])
    ratings = {"user_id": ["07"], "item_id": ["i"], "rating": [4], "timestamp": when}
    inputs = InputSettings(
        ratings=saved(tmp_path / "r.parquet", ratings),
        items=saved(tmp_path / "i.parquet", {"id": [None, "i"], "title": ["?", "Heat"]}),
    )
    common, output, log = CommonSettings(domain=("film",)), tmp_path / "clean", RunLog()
    with pytest.raises(InputError, match="row 1: no item_id"):
        prepare(spark, inputs, common, str(output), RunLog())
    assert list(output.iterdir()) == []

    saved(tmp_path / "i.parquet", {"id": ["i"], "title": ["Heat"]})
    prepare(spark, inputs, common, str(output), log)
    clean = pd.read_parquet(output / "ratings")
    assert clean.iloc[0, :5].tolist() == ["film", "07", "i", 4.0, when[0]]
    assert pd.read_parquet(output / "items").title.tolist() == ["Heat"]
    assert log.rows == {"ratings": RowCounts(1, 1), "items": RowCounts(1, 1)}


def test_a_fold_of_any_size_and_an_id_of_an_extension_type_are_read(spark, tmp_path):
    ids = pa.array(["1", "2"]).cast(pa.json_())
    columns = {"user_id": ids, "item_id": ids, "rating": [4, 5], "fold": [1_700_000_000, 2**40]}
    pq.write_table(pa.table(columns), tmp_path / "r.parquet")
    inputs = InputSettings(ratings=str(tmp_path / "r.parquet"))
    table = reader.read_ratings(spark, inputs, ("movie",))
    assert rows(table, "user_id", "fold") == [("1", 1_700_000_000), ("2", None)]


def test_the_bad_row_that_is_named_is_one_that_was_counted(spark, tmp_path):
    columns = {"user_id": ["a", None], "item_id": ["i", "j"], "rating": [4, 5]}
    path = saved(tmp_path / "r.parquet", columns | {"review": [["x"], ["y"]]})
    table = reader.read_ratings(spark, InputSettings(ratings=path), ("movie",))
    stage_ratings(table, (), tmp_path / "staged")
    with pytest.raises(InputError, match="row 2"):
        table.record(RunLog())
