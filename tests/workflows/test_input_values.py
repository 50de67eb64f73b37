"""`train`, `score` and XMF give values the meaning that `prepare` gives them."""

import pandas as pd
import pytest

from tests.workflows.jobs import refusal, run, saved, scores
from xmf_spark.errors import InputError
from xmf_spark.ml import XMF

# A third of the rows are 0, for "not rated".
RATINGS = pd.DataFrame(
    [
        (f"{user}.0", f"i{item}", 6 + (user + 2 * item) % 5 if (user + item) % 3 else 0)
        for user in range(15)
        for item in range(9)
    ],
    columns=["user_id", "item_id", "rating"],
)


def test_train_and_fold_in_drop_sentinels(spark, tmp_path):
    options = {"store": tmp_path / "store", "domain": "film"}
    ratings = saved(RATINGS, tmp_path / "ratings.parquet")
    summary = run("train", tmp_path, ratings=ratings, model="mf", rank=2, sweeps=2, **options)
    assert summary["rows"]["ratings"]["dropped"] == {"not rated": 45}
    new_rows = pd.DataFrame({"user_id": "new", "item_id": ["i1", "i2"], "rating": [0, 9]})
    ratings = saved(new_rows, tmp_path / "new.parquet")
    summary = run("score", tmp_path, ratings=ratings, top_k=1, output=tmp_path / "out", **options)
    assert summary["rows"]["ratings"]["dropped"] == {"not rated": 1}


@pytest.mark.parametrize("model", ["bayes", "mf"])
def test_fold_in_withdraws_stored_ratings(spark, tmp_path, model):
    options = {"store": tmp_path / "store", "domain": "film"}
    ratings = saved(RATINGS, tmp_path / "ratings.parquet")
    run("train", tmp_path, ratings=ratings, model=model, sweeps=4, **options)
    rows = [("3", "i1"), ("new", "i1"), *(("6", f"i{item}") for item in range(9))]
    withdrawals = pd.DataFrame(rows, columns=["user_id", "item_id"]).assign(rating=None)
    lists = scores(tmp_path, ratings=withdrawals, top_k=9, **options)
    items = lists.groupby("user_id").item_id.agg(set)
    assert (items["3"], len(items["6"]), "new" in items) == ({"i0", "i1", "i3", "i6"}, 9, False)
    assert lists.prediction.between(6, 10).all()


def test_train_refuses_an_items_table_that_matches_no_item(spark, tmp_path, capsys):
    ratings = saved(RATINGS, tmp_path / "ratings.parquet")
    items = saved(pd.DataFrame({"item_id": ["x"], "title": ["Heat"]}), tmp_path / "items.parquet")
    options = {"store": tmp_path / "store", "domain": "film", "ratings": ratings, "items": items}
    assert "matches a rated item" in refusal("train", capsys, **options)


def test_the_estimator_drops_sentinels_and_finds_ids_spelled_as_floats(spark):
    frame = spark.createDataFrame(RATINGS).coalesce(1)
    model = XMF(model="mf", rank=2, maxIter=2, basisCol="basis").fit(frame)
    predictions = model.transform(frame).toPandas()
    assert predictions.prediction.min() >= 6
    assert set(predictions.basis) == {"ratings"}
    (row,) = model.recommendForUserSubset(frame.where("user_id = '3.0'"), 9).collect()
    assert {entry.item_id for entry in row.recommendations} == {"i0", "i3", "i6"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("(1, 1, 6.3d, 2), (2, 1, 6.3d, 5), (2, 2, 9.1d, 4)", 'average.*"stars".*ratingCol'),
        ("(7.31e17d, 1, 4, 4)", "rounded"),
    ],
)
def test_the_estimator_refuses_site_averages_and_rounded_ids(spark, rows, message):
    frame = spark.sql(f"select * from values {rows} t(user, item, rating, stars)")
    with pytest.raises(InputError, match=message):
        XMF(model="mf").fit(frame)


def test_a_file_of_only_withdrawals_is_not_taken_for_the_wrong_file(spark, tmp_path, capsys):
    options = {"store": tmp_path / "store", "domain": "film"}
    ratings = saved(RATINGS, tmp_path / "ratings.parquet")
    run("train", tmp_path, ratings=ratings, model="mf", sweeps=2, **options)
    withdrawals = RATINGS[RATINGS.rating > 0].head(25).assign(rating=None)
    scores(tmp_path, ratings=withdrawals, top_k=1, **options)
    assert "stored ratings withdrawn: 25" in capsys.readouterr().out
