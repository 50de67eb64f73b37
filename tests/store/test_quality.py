import pytest

from tests.store import toy

NDCG = {
    "validation_ndcg": 0.2,
    "popular_ndcg": 0.1,
    "validation_ndcg_se": 0.002,
    "ndcg_gain_se": 0.002,
    "validation_rmse_se": 0.002,
}
TEXT = {"posts": 9000, "raters_with_posts": 800}


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        ({"validation_rmse": 0.91}, None),
        ({"validation_rmse": 0.93}, "RMSE is 0.9300, and biases alone reach 0.9000"),
        ({"validation_rmse": float("nan")}, "RMSE is nan"),
        ({"validation_rmse": 0.98, "ratings": 100}, None),
        ({"validation_rmse": 1.05, "ratings": 100}, "biases alone"),
        ({"validation_rmse": 1.5, "ratings": 99}, None),
        ({"validation_rmse": 0.01, "biases_rmse": 0.001}, None),
        ({"validation_rmse": 0.0, "biases_rmse": 0.0, "rating_sd": 0.0}, None),
        ({"validation_rmse": None, "biases_rmse": None}, None),
        ({"biases_rmse": None}, None),
    ],
)
def test_a_default_model_is_held_only_if_clearly_worse_than_biases(store, metrics, reason):
    log = toy.train(store, "movie", **metrics)
    assert toy.names(store) == [log.version]
    assert store.current() == ({} if reason else {"movie": log.version})
    assert reason in str(log.refusal) if reason else log.refusal is None


def test_a_model_of_the_paper_that_is_worse_than_biases_only_warns(store):
    log = toy.train(store, "movie", model="pmf", validation_rmse=1.5)
    assert store.current() == {"movie": log.version}
    assert "biases alone" in log.warnings[0]
    assert toy.train(store, "movie", model="pmf", validation_rmse=float("nan")).refusal


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        (TEXT | {"ratings": 50_000}, None),
        (TEXT | {"ratings": 49_999}, "49,999 ratings, and the current model has 100,000"),
        (TEXT | {"posts": 4000}, "4,000 posts"),
        (TEXT | {"raters_with_posts": 0}, "0 raters with posts"),
    ],
)
def test_any_model_with_far_fewer_rows_is_held(store, metrics, reason):
    first = toy.train(store, "movie", **TEXT)
    second = toy.train(store, "movie", model="mf", **metrics)
    assert store.current() == {"movie": (first if reason else second).version}
    assert reason is None or reason in second.metrics["movie"]["quality_failure"]


def test_going_without_posts_is_a_choice_that_only_warns(store):
    toy.train(store, "movie", **TEXT)
    log = toy.train(store, "movie")
    assert log.refusal is None
    assert "uses posts" in log.warnings[0]


def test_one_failing_domain_holds_the_whole_run_unless_forced(store):
    toy.train(store, "movie", "book", content="old")
    assert toy.train(store, "movie", "book", content="cut", ratings=10).refusal.exit_status == 3
    assert toy.contents(store) == {"movie": {"old"}, "book": {"old"}}
    # A held version is no yardstick: the same cut export is held the next night too.
    assert toy.train(store, "movie", "book", ratings=10).refusal
    forced = toy.train(store, "movie", "book", content="forced", ratings=10, force=True)
    assert toy.contents(store) == {"movie": {"forced"}, "book": {"forced"}}
    assert "--force" in forced.warnings[0]


@pytest.mark.parametrize(
    ("model", "metrics", "is_held"),
    [
        ("bayes", {"validation_ndcg": 0.05}, True),
        ("bayes", {"validation_ndcg": 0.09}, False),
        ("bayes", {"validation_ndcg": 0.05, "ndcg_gain_se": 0.02}, False),
        ("bayes", {"validation_ndcg": 0.0, "ndcg_gain_se": None}, False),
        ("mf", {"validation_ndcg": 0.01}, False),
    ],
)
def test_bayes_is_held_if_it_clearly_ranks_below_most_popular(store, model, metrics, is_held):
    log = toy.train(store, "movie", model=model, **NDCG | metrics)
    assert ("most-popular reaches 0.1000" in str(log.refusal)) == is_held
    assert bool(store.current()) != is_held
    assert not log.warnings


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        ({"validation_ndcg": 0.12}, "NDCG@10 is 0.1200, and the current model's was 0.2000"),
        ({"validation_ndcg": 0.18}, None),
        ({"validation_ndcg": 0.12, "validation_ndcg_se": 0.03}, None),
        ({"validation_ndcg": 0.12, "popular_ndcg": 0.06}, None),
        ({"popular_ndcg": 0.19}, None),
        ({"validation_rmse": 0.9}, "RMSE is 0.9000, and the current model's was 0.8000"),
        ({"validation_rmse": 0.83}, None),
        ({"validation_rmse": 0.9, "biases_rmse": 1.0}, None),
    ],
)
def test_a_regression_is_held_unless_the_baseline_shares_it(store, metrics, reason):
    before = NDCG | {"validation_rmse": 0.8}
    toy.train(store, "movie", **before)
    log = toy.train(store, "movie", **before | metrics)
    assert reason in str(log.refusal) if reason else log.refusal is None


def test_a_regression_after_a_change_of_model_only_warns(store):
    toy.train(store, "movie", **NDCG | {"validation_rmse": 0.8})
    worse = NDCG | {"validation_rmse": 0.9, "validation_ndcg": 0.01}
    log = toy.train(store, "movie", model="mf", **worse)
    assert store.current() == {"movie": log.version}
    assert "RMSE" in log.warnings[0] and "NDCG" in log.warnings[1]


@pytest.mark.parametrize(
    ("rating_range", "reason"),
    [([0, 0], "every rating is 0"), ([1.6e12, 1.7e12], "timestamps"), ([1, 1], None)],
)
def test_a_first_version_is_held_for_zeros_or_timestamps(store, rating_range, reason):
    log = toy.train(store, "movie", rating_range=rating_range)
    assert reason in str(log.refusal) if reason else log.refusal is None


def test_a_version_without_ndcg_is_listed_and_compared(xmf, store):
    older = toy.train(store, "movie").version
    newer = toy.train(store, "movie", **NDCG).version
    header, *rows = (line.split() for line in xmf("models")[1].splitlines())
    assert header[-2:] == ["validation_ndcg", "popular_ndcg"]
    assert [[row[0], *row[-2:]] for row in rows] == [[newer, "0.2000", "0.1000"], [older, "-", "-"]]
    assert store.current() == {"movie": newer}
