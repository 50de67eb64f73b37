"""What released code stored gives what it gave then. Never regenerate these fixtures.

`format-1` comes from `record_fixtures.py` at commit 5c12bc2, on Python 3.11. `format-1-0.1.0` is
from the first release, whose models lack one optional field. All their data is synthetic.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pyspark.ml import PipelineModel

from tests.compatibility.record_fixtures import VARIANTS
from tests.workflows.jobs import run, scores
from xmf_spark.cli.main import main
from xmf_spark.ml import XMF, XMFModel

FIXTURE = Path(__file__).with_name("format-1")
FIRST_RELEASE = Path(__file__).with_name("format-1-0.1.0")
QUERIES = FIXTURE / "queries"

PREDICT = {"pairs": QUERIES / "domain-pairs.csv"}
RECOMMEND = {"users": QUERIES / "users.csv", "top_k": 3}
FOLD_IN = {"posts": QUERIES / "posts.csv", "ratings": QUERIES / "ratings.csv"}


def assert_matches_recording(actual, path):
    """Compare the recorded columns, since a later release may add others."""
    expected = pd.read_csv(path)
    keys = [key for key in ("domain", "user_id", "rank", "item_id") if key in expected]
    actual, expected = (
        frame[expected.columns].sort_values(keys, ignore_index=True) for frame in (actual, expected)
    )
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-4)


def read_pairs(spark):
    return spark.read.csv(str(QUERIES / "pairs.csv"), header=True)


@pytest.mark.parametrize(
    ("recording", "store", "options"),
    [
        ("predictions", "store", PREDICT),
        ("recommendations", "store", RECOMMEND),
        ("fold-in-predictions", "store", PREDICT | FOLD_IN),
        ("fold-in-recommendations", "store", RECOMMEND | FOLD_IN),
        ("explanations", "store", RECOMMEND | {"domain": "bayes-sdae", "explain": True}),
        ("on-topic-recommendations", "on-topic-store", RECOMMEND),
    ],
)
def test_every_model_encoder_and_coupling_scores_as_recorded(
    spark, tmp_path, recording, store, options
):
    store = shutil.copytree(FIXTURE / store, tmp_path / "store")
    actual = scores(tmp_path, store=store, **options)
    assert_matches_recording(actual, FIXTURE / "expected" / f"{recording}.csv")


def test_the_models_job_verifies_and_shows_every_version(tmp_path, capsys):
    store = str(shutil.copytree(FIXTURE / "store", tmp_path / "store"))
    assert main(["models", "--store", store]) == 0
    rows = capsys.readouterr().out.splitlines()
    assert sum("current" in row.split() for row in rows) == len(VARIANTS)
    assert main(["models", "show", "--store", store]) == 0
    records = capsys.readouterr().out
    assert all(f'"{domain}"' in records for domain in VARIANTS)


def test_a_saved_model_predicts_and_recommends_as_recorded(spark):
    model, pairs = XMFModel.load(str(FIXTURE / "model")), read_pairs(spark)
    predictions = model.transform(pairs).toPandas()
    assert_matches_recording(predictions, FIXTURE / "expected/model-predictions.csv")
    nested = model.recommendForUserSubset(pairs, 3)
    recommendations = nested.selectExpr("user_id", "inline(recommendations)").toPandas()
    assert_matches_recording(recommendations, FIXTURE / "expected/model-recommendations.csv")


def test_a_saved_pipeline_model_predicts_as_recorded(spark):
    pairs = read_pairs(spark).where("user_id LIKE 'u%' AND 'unknown' NOT IN (user_id, item_id)")
    predictions = PipelineModel.load(str(FIXTURE / "pipeline-model")).transform(pairs).toPandas()
    assert_matches_recording(predictions, FIXTURE / "expected/pipeline-predictions.csv")


def test_a_saved_estimator_keeps_its_params(spark):
    estimator = XMF.load(str(FIXTURE / "estimator"))
    values = [estimator.getOrDefault(name) for name in ("rank", "vocabularySize", "sdCol")]
    assert values == [5, 16, "sd"]


def test_a_store_of_the_first_release_folds_in_and_recommends_as_recorded(spark, tmp_path):
    store = shutil.copytree(FIRST_RELEASE / "store", tmp_path / "store")
    run("models", tmp_path, store=store)
    late = {name: FIRST_RELEASE / f"late-{name}.csv" for name in ("posts", "ratings")}
    actual = scores(tmp_path, store=store, users=FIRST_RELEASE / "users.csv", top_k=3, **late)
    assert_matches_recording(actual, FIRST_RELEASE / "lists.csv")
