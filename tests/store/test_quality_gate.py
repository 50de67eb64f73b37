"""The quality check on trained models, with the corruptions of the benchmark."""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from benchmarks.quality_gate import (
    CORRUPTIONS,
    check_model,
    corrupt_third,
    index_ratings,
    permute_labels,
    train_model,
)
from xmf_spark.distributed.blocks.loading import cut_into_blocks
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.distributed.indexing import IndexedDomain
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.evaluation.gate.comparison import compare_with_current, find_ratings_drift
from xmf_spark.evaluation.gate.posts_drift import find_posts_drift
from xmf_spark.models import validation_sample
from xmf_spark.models.domain import Domain
from xmf_spark.models.estimates import estimate_mean
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.validation import Validation
from xmf_spark.runlog import RunLog
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.files import read_json
from xmf_spark.store.versions import Store
from xmf_spark.store.workspace import save_indexed
from xmf_spark.text.users import UserText
from xmf_spark.workflows.compare import compare_domains

USER_COUNT, ITEM_COUNT = 600, 400
BAYES = ModelSettings(rank=4, sweeps=30)
EXPECTED_MESSAGES = {
    "swapped columns": "user_id and item_id are swapped",
    "shuffled item column": "when item_id is shuffled",
    "shuffled user column": "when user_id is shuffled",
    "permuted item ids": "when item_id is shuffled",
    "permuted user ids": "when user_id is shuffled",
    "prefixed item ids": r"\(item_id '(\d+)' is now 'v2_\1'\)",
    "prefixed user ids": r"\(user_id '(\d+)' is now 'v2_\1'\)",
    "float ids": r"user_id '(\d+)' is now '\1\.0', item_id '(\d+)' is now '\2\.0'",
    "timestamps": "look like timestamps",
    "zeros": "every rating is 0",
    "constant": "every rating is 5",
    "reversed scale": "scale is reversed",
    "shuffled ratings": "have another value",
    "doubled scale": "are 2 to 10, and were 1 to 5",
    "halved scale": "are 1 to 3, and were 1 to 5",
}


def generate_ratings():
    """Return rows in order of arrival. User and item ids are overlapping integer ranges."""
    generator = np.random.default_rng(0)
    affinity = generator.normal(size=(USER_COUNT, 3)) @ generator.normal(size=(3, ITEM_COUNT))
    appeal = affinity + generator.normal(size=ITEM_COUNT) + generator.gumbel(size=affinity.shape)
    users, items = np.nonzero(np.argsort(np.argsort(-appeal)) < 40)
    biases = (
        generator.normal(0, 0.6, USER_COUNT)[users] + generator.normal(0, 0.6, ITEM_COUNT)[items]
    )
    stars = np.clip(np.rint(generator.normal(3 + biases, 0.6)), 1, 5)
    rows = pd.DataFrame(
        {"user_id": users.astype(str), "item_id": items.astype(str), "rating": stars}
    )
    return rows.sample(frac=1, random_state=0, ignore_index=True)


RATINGS = generate_ratings()
STORED, GROWN = RATINGS[:12_000], RATINGS[:12_500]


def find_drift(stored_rows, new_rows):
    """The drift checks read only the ids and ratings of the current model."""
    stored = index_ratings(stored_rows)
    basis = np.append(np.ones(len(stored.user_ids), int), 0)
    current = Recommender(stored.user_ids, stored.item_ids, basis, None, stored.ratings, None)
    return find_ratings_drift(index_ratings(new_rows), current)


@pytest.fixture(scope="module")
def current():
    return train_model(STORED, BAYES)


@pytest.fixture(scope="module")
def candidate():
    return train_model(RATINGS[:18_000], BAYES, seed=1)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corrupted_export_is_detected_and_named(name):
    drift = find_drift(STORED, CORRUPTIONS[name](GROWN))
    assert re.search(EXPECTED_MESSAGES[name], drift or ""), drift


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_corruption_of_a_third_of_the_rows_is_detected(name):
    assert find_drift(STORED, corrupt_third(GROWN, CORRUPTIONS[name]))


@pytest.mark.parametrize("name", ["swapped columns", "shuffled item column", "permuted user ids"])
def test_corrupted_ids_are_detected_in_implicit_feedback(name):
    stored, new = STORED.assign(rating=1.0), GROWN.assign(rating=1.0)
    assert find_drift(stored, new) is None
    assert find_drift(stored, corrupt_third(new, CORRUPTIONS[name]))


@pytest.mark.parametrize(
    ("before", "now", "message"),
    [
        ("tt{}", "{}", "relabeled"),
        ("tt{}", "TT{}", "relabeled"),
        ("{:0>5}", "{}", "relabeled"),
        ("a{}", "{}b", "item_id of 100% of the stored ratings no longer occurs"),
    ],
)
def test_other_spellings_of_item_ids_are_detected(before, now, message):
    stored, new = (
        rows.assign(item_id=rows.item_id.map(pattern.format))
        for rows, pattern in ((STORED, before), (GROWN, now))
    )
    assert message in find_drift(stored, new)


ORDINARY_EXPORTS = {
    "unchanged": STORED,
    "doubled": RATINGS,
    "window slides by a third": RATINGS[4000:16_000],
    "window slides past every row": RATINGS[12_000:],
    "users leave": GROWN[GROWN.user_id.astype(int) % 3 > 0],
    "items leave": GROWN[GROWN.item_id.astype(int) % 3 > 0],
    "ratings are edited": GROWN.assign(rating=GROWN.rating.mask(GROWN.index % 20 == 0, 5.0)),
    "one outlier": GROWN.assign(rating=GROWN.rating.mask(GROWN.index == 0, 1e6)),
    "weights decay": GROWN.assign(rating=0.99 * GROWN.rating),
}


@pytest.mark.parametrize("name", ORDINARY_EXPORTS)
def test_an_ordinary_export_has_no_drift(name):
    assert find_drift(STORED, ORDINARY_EXPORTS[name]) is None


def test_growing_counts_have_no_drift_and_shuffled_ones_do():
    counts = STORED.assign(rating=np.random.default_rng(0).zipf(2.5, len(STORED)))
    assert find_drift(counts, counts.assign(rating=counts.rating + (counts.index % 3 == 0))) is None
    assert "another value" in find_drift(counts, CORRUPTIONS["shuffled ratings"](counts))


@pytest.mark.parametrize("user_count", [6, 12, 25, 50, 100])
def test_small_domains_have_no_drift_by_chance(user_count):
    for first in range(0, 400, 50):
        rows = RATINGS[RATINGS.user_id.astype(int).between(first, first + user_count - 1)]
        fifth = len(rows) // 5
        assert find_drift(rows[:-fifth], rows[fifth:]) is None


def test_growth_with_another_seed_is_published(current, candidate):
    assert check_model(current, None).failures == []
    assert check_model(candidate, current).failures == []


def test_both_models_are_scored_only_on_ratings_that_neither_trained_on(current, candidate):
    same = train_model(STORED, BAYES, seed=2)
    unchanged = compare_with_current(same.ratings, same.samples, current.recommender, "v")
    assert (unchanged.rmse, unchanged.ndcg) == (None, None)
    assert check_model(same, current).failures == []

    grown = compare_with_current(candidate.ratings, candidate.samples, current.recommender, "v")
    # A tenth of the 6,000 added ratings is held out.
    assert grown.rmse.count == pytest.approx(600, rel=0.15)
    assert grown.rmse.new < grown.rmse.current
    assert grown.ndcg.new == pytest.approx(grown.ndcg.current, rel=0.3)


@pytest.mark.parametrize("metric", ["NDCG@10", "RMSE"])
def test_a_model_that_loses_to_the_current_one_on_new_ratings_is_held(current, candidate, metric):
    def degrade(sample):
        if metric == "RMSE":
            return replace(sample, errors=1.5 * sample.errors)
        return replace(sample, rankings=sample.rankings[:, ::-1])

    degraded = replace(candidate, samples=list(map(degrade, candidate.samples)))
    (failure,) = check_model(degraded, current).failures
    assert metric in failure and "neither model trained on" in failure


def test_a_model_of_the_paper_is_published_after_the_default_one(current):
    paper = train_model(GROWN, ModelSettings(model="mf", rank=2, sweeps=3))
    assert paper.summary.metrics["validation_ndcg"] < paper.summary.metrics["popular_ndcg"]
    assert check_model(paper, None).failures == check_model(paper, current).failures == []


def test_most_popular_ndcg_matches_a_direct_computation(current):
    (holdout, *_) = Validation.of(Domain(current.ratings).training(), 0).holdouts
    rated = holdout.train.ratings.toarray() > 0
    by_popularity = np.argsort(-rated.sum(axis=0), kind="stable")
    is_relevant = (holdout.ratings >= 4) & ~holdout.is_new_user
    discounts, ndcgs = 1 / np.log2(np.arange(2, 12)), []
    for user in np.unique(holdout.users[is_relevant]):
        relevant = holdout.items[is_relevant & (holdout.users == user)]
        hits = np.isin(by_popularity[~rated[user, by_popularity]][:10], relevant)
        ndcgs.append(discounts @ hits / discounts[: len(relevant)].sum())
    metrics = current.summary.metrics
    assert metrics["popular_ndcg"] == pytest.approx(np.mean(ndcgs))
    assert metrics["validation_ndcg"] > 1.5 * metrics["popular_ndcg"]


@pytest.mark.parametrize("name", [None, "swapped columns", "shuffled item column"])
def test_ratings_in_blocks_give_the_same_comparison(current, candidate, name, tmp_path):
    whole = index_ratings(CORRUPTIONS[name](GROWN)) if name else candidate.ratings
    save_indexed(whole, tmp_path / "indexed")
    blocked = cut_into_blocks(Workers(None, tmp_path, 3), "default", tmp_path / "indexed")
    expected, found = (
        compare_with_current(ratings, candidate.samples, current.recommender, "v")
        for ratings in (whole, blocked)
    )
    assert found == expected


def test_sampled_users_are_bounded_and_span_the_whole_range():
    users = validation_sample.sample_users(np.arange(1_000_000))
    assert len(np.unique(users)) == len(users) == 8192
    assert np.bincount(users // 250_000).tolist() == [2048] * 4


def test_repeating_observations_within_clusters_does_not_shrink_the_standard_error():
    values = np.random.default_rng(0).normal(size=50)
    repeated = estimate_mean(np.repeat(values, 10), np.repeat(np.arange(50), 10))
    assert repeated.standard_error == pytest.approx(values.std(ddof=1) / np.sqrt(50))


@pytest.mark.parametrize(("moved_count", "is_drift"), [(0, False), (200, True), (600, True)])
def test_posts_of_other_authors_are_detected(moved_count, is_drift):
    generator = np.random.default_rng(0)
    topics = generator.dirichlet(np.full(300, 0.1), USER_COUNT)
    kept, removed, added = (generator.poisson(20 * topics).astype(np.float32) for _ in range(3))
    order = np.arange(USER_COUNT)
    order[:moved_count] = generator.permutation(moved_count)
    words = pa.array([f"word{index}" for index in range(300)])
    stored = UserText(None, None, None, csr_array(kept + removed))
    # The new vocabulary has another order.
    new = UserText(None, None, None, csr_array((kept + added)[order, ::-1]))
    assert bool(find_posts_drift(stored, words, new, words[::-1])) == is_drift


@pytest.mark.usefixtures("spark")
def test_train_holds_corrupted_exports_and_publishes_growth(xmf, store):
    def train(ratings, posts):
        ratings.to_parquet("ratings.parquet")
        posts.to_parquet("posts.parquet")
        inputs = "--domain movie --ratings ratings.parquet --posts posts.parquet --sdae-epochs 1"
        status, printed = xmf(f"train {inputs} --rank 5 --sweeps 30 --summary run.json")
        return status, printed, read_json(Path("run.json"))["metrics"].get("movie")

    words = [a + b + "x" for a in ("ka", "lo", "mi", "nu", "pe", "ro") for b in "bcdfghjklm"]
    texts = np.random.default_rng(0).choice(words, (USER_COUNT, 6))
    posts = pd.DataFrame(
        {"user_id": np.arange(USER_COUNT).astype(str), "text": map(" ".join, texts)}
    )
    status, printed, metrics = train(STORED, posts)
    assert status == 0
    assert f"NDCG@10 {metrics['validation_ndcg']:.4f} (most popular: " in printed
    first = store.current()

    # No relabeled user has posts, which must not be reported as a forgotten --accounts.
    status, printed, _ = train(CORRUPTIONS["prefixed user ids"](GROWN), posts)
    assert (status, store.current()) == (3, first)
    assert "ids are relabeled in 100%" in printed
    status, printed, _ = train(GROWN, permute_labels("user_id")(posts))
    assert (status, store.current()) == (3, first)
    assert "do not resemble their stored posts" in printed

    status, _, metrics = train(GROWN, posts[5:])
    assert status == 0 and store.current() != first
    assert metrics["comparison"]["version"] == first["movie"]
    assert metrics["comparison"]["rmse"]["count"] > 0


@pytest.mark.parametrize("fixture", ["format-1", "format-1-0.1.0"])
def test_ratings_in_blocks_are_compared_with_a_format_1_store(fixture, tmp_path):
    source = Path(__file__).parents[1] / "compatibility" / fixture / "store"
    store = Store(shutil.copytree(source, tmp_path / "store"))
    stored = store.open(())[0]
    item_ids = pd.read_parquet(stored.path / "items.parquet").item_id
    rows = pd.read_parquet(stored.path / "users.parquet").explode(["rated", "ratings"]).dropna()
    rows = rows.assign(item_id=item_ids.array[rows.rated.astype(int)], rating=rows.ratings)

    def find_store_drift(new_rows):
        directory = Path(tempfile.mkdtemp(dir=tmp_path)) / "indexed"
        save_indexed(index_ratings(new_rows), directory)
        blocks = cut_into_blocks(Workers(None, tmp_path, 2), stored.name, directory)
        ratings = IndexedDomain(stored.name, directory, 0, 0, 0, False, blocks=blocks)
        comparisons = compare_domains(None, store, [DomainSource(ratings)], {}, RunLog())
        return comparisons[stored.name].ratings_drift

    assert find_store_drift(rows) is None
    assert "reversed" in find_store_drift(CORRUPTIONS["reversed scale"](rows))
