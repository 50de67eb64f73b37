from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.sparse import csr_array

from tests.models.town import (
    BAYES,
    BOOKS,
    IDS,
    IS_NEW,
    MUSIC,
    TASTES,
    TEXT,
    USERS,
    hits,
    indexed,
    listed,
    predicted,
    rmse,
    text_of,
    trained,
)
from xmf_spark.kernels.draws import draw_likings
from xmf_spark.models import solver
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import tune
from xmf_spark.models.histogram import Histogram
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.models.levels import MOST_LEVELS, Levels
from xmf_spark.models.lists.picks import (
    EXTRA_WEIGHT,
    PENALTY_GROWTH,
    RANK,
    UNLIKED_TARGET,
)
from xmf_spark.models.outside import Outside
from xmf_spark.models.relevance import compute_relevance_threshold
from xmf_spark.models.solver import HalfStep
from xmf_spark.models.sparse import from_entries, with_values
from xmf_spark.models.terms import BandError, Ridge
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.records import flattened
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Reviews
from xmf_spark.workflows.quality import worse_than_biases

IS_HELD = np.arange(len(MUSIC)) % 5 == 0
SEEN, KNOWN, NEW = MUSIC[~IS_NEW & ~IS_HELD], MUSIC[~IS_NEW & IS_HELD], MUSIC[IS_NEW]


@pytest.fixture(scope="module")
def plain():
    return trained(SEEN)


@pytest.fixture(scope="module")
def with_posts():
    return trained(SEEN, TEXT)


def test_draws_have_the_mean_and_covariance_of_their_equations():
    random = np.random.default_rng(0)
    root = random.normal(size=(8, 8))
    penalty = (root @ root.T + np.eye(8)).astype(np.float32)
    table, centres = np.zeros((20_000, 8), np.float32), np.full((20_000, 8), 2, np.float32)
    table[:, 0] = 2
    step = HalfStep(table, np.arange(1, 8), [Ridge(penalty, np.ones(20_000, np.float32), centres)])
    for key in range(50):
        step.draw(key * 10**15, slice(0, 20_000))
    covariance = np.linalg.inv(penalty[1:, 1:])
    assert np.all(table[:, 0] == 2)
    np.testing.assert_allclose(table.mean(axis=0), 2, atol=0.03)
    np.testing.assert_allclose(np.cov(table[:, 1:].T), covariance, atol=0.03 * covariance.max())


@pytest.mark.parametrize(
    ("band", "mean"), [(0, 1.5), (1, 0.2), (1, -3), (2, -0.4), (2, -2), (2, 4)]
)
def test_likings_follow_the_normal_law_within_their_band(band, mean):
    edges, count = np.array([-np.inf, -0.5, 0.7, np.inf], np.float32), 20_000
    entries = (
        np.array([0, count], np.int32),
        np.zeros(count, np.int32),
        np.full(count, band, np.uint8),
    )
    weights = np.full(1, 2, np.float32)
    values, squares = draw_likings(
        7, 0, *entries, edges, np.full(count, mean, np.float32), weights, weights
    )
    law = stats.truncnorm(*(edges[band : band + 2] - mean) / 0.5, mean, 0.5)
    assert stats.kstest(values, law.cdf).pvalue > 0.01
    assert squares[0] == pytest.approx(2 * np.sum((values - mean) ** 2), rel=1e-4)


def test_the_error_of_bands_has_the_gradient_of_its_formula():
    random, edges = np.random.default_rng(1), np.array([-np.inf, -1, 0, 1.5, np.inf])
    bands, spreads = random.integers(4, size=(5, 12)), random.uniform(0.9, 1.5, (5, 12))
    users, items = (random.normal(0, 0.6, (rows, 8)).astype(np.float32) for rows in (5, 12))
    entries = from_entries(
        *np.indices((5, 12)).reshape(2, -1), bands.ravel().astype(np.float32), (5, 12)
    )
    step = HalfStep(users, np.arange(8), [BandError(entries, items, edges, spreads.ravel())])

    def loss(rows):
        low, high = (stats.norm.cdf(edges[bands + end], rows @ items.T, spreads) for end in (0, 1))
        return -2 * np.log(high - low).sum(axis=1)

    equations = step.equations(slice(0, 5))
    gradients = 2 * (np.einsum("rij,rj->ri", equations.symmetric_gram, users) - equations.pull)
    expected = [(loss(users + nudge) - loss(users - nudge)) / 2e-4 for nudge in 1e-4 * np.eye(8)]
    np.testing.assert_allclose(step.loss(slice(0, 5), users), loss(users), rtol=1e-4)
    np.testing.assert_allclose(gradients, np.transpose(expected), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("distinct", [2, 5, 1000])
def test_an_average_liking_gives_back_the_ratings_mean_and_spread(distinct):
    ratings = np.random.default_rng(0).integers(distinct, size=5000).astype(np.float32) ** 2 - 7
    levels = Levels.of(Histogram.of_values(ratings))
    assert len(levels.values) == min(distinct, MOST_LEVELS)
    mean, sd = levels.moments(np.zeros(1), np.ones(1))
    assert mean[0] == pytest.approx(ratings.mean(), rel=1e-4)
    assert sd[0] == pytest.approx(ratings.std(), rel=1e-2)


def test_a_sure_thumb_up_keeps_a_tenth_of_the_variance():
    mean, sd = Levels.of(Histogram.of_values(np.array([0, 1]))).moments(np.array([9.0]), np.ones(1))
    assert (mean[0], sd[0] ** 2) == pytest.approx((1, 0.025))


def test_it_beats_tuned_mf_on_ratings_and_on_lists(plain):
    mf = trained(SEEN, settings=ModelSettings(model="mf", rank=6))
    assert rmse(plain, KNOWN) < 0.98 * rmse(mf, KNOWN)
    assert hits(plain, KNOWN) > 1.3 * hits(mf, KNOWN)


def test_sd_is_calibrated_for_known_and_new_users(with_posts, plain):
    for model, ratings in ((with_posts, KNOWN), (with_posts, NEW), (plain, NEW)):
        rows = predicted(model, ratings)
        assert 0.85 < np.mean((rows.error / rows.sd) ** 2) < 1.15


def test_a_stranger_is_predicted_as_well_as_by_each_items_mean(plain):
    means = NEW.item_id.map(SEEN.groupby("item_id").rating.mean()).fillna(SEEN.rating.mean())
    assert rmse(plain, NEW) < 1.003 * np.sqrt(np.mean((means - NEW.rating) ** 2))


def test_posts_give_new_users_most_of_what_their_true_tastes_would(with_posts, plain):
    # Words that spell the tastes out, beside the tastes themselves as D.
    spelled = csr_array(np.hstack([5 + TASTES, 5 - TASTES]).astype(np.float32) ** 2)
    told = replace(TEXT, text_factors=TASTES.astype(np.float32), word_counts=spelled)
    without, best = rmse(plain, NEW), rmse(trained(SEEN, told), NEW)
    assert without - rmse(with_posts, NEW) > 0.8 * (without - best) > 0.02


def test_shuffled_posts_do_no_harm(plain):
    shuffled = trained(SEEN, TEXT, change=lambda data: data.with_shuffled_text(0))
    for ratings in (KNOWN, NEW):
        assert rmse(shuffled, ratings) == pytest.approx(rmse(plain, ratings), rel=0.005)


def test_new_users_with_posts_get_lists_of_their_own_that_beat_a_strangers(with_posts, plain):
    lists = listed(with_posts, NEW.user_id).groupby("user_id").item_id.agg(tuple)
    assert lists.nunique() > len(lists) / 2
    assert hits(with_posts, NEW) > 1.5 * hits(plain, NEW)


@pytest.mark.parametrize("method", ["zero", "mean"])
def test_a_plain_cold_start_changes_no_rater_and_does_as_well_as_no_posts(
    method, with_posts, plain
):
    model = trained(SEEN, TEXT, settings=BAYES.model_copy(update={"cold_start": method}))
    assert rmse(model, KNOWN) == pytest.approx(rmse(with_posts, KNOWN), abs=1e-5)
    assert rmse(model, NEW) < rmse(plain, NEW)
    rows = predicted(model, NEW)
    assert 0.85 < np.mean((rows.error / rows.sd) ** 2) < 1.15


@pytest.mark.filterwarnings("error")
def test_nothing_is_guessed_from_words_if_no_author_is_among_the_raters():
    outside = Outside.of(Domain(indexed(SEEN), text=text_of([1])).training())
    others = np.flatnonzero(~outside.words.is_known)
    rows = np.ones((len(others), 8), np.float32)
    guesses, _ = outside.guess(rows, others, len(others) + 1, [slice(0, 8)])
    assert not guesses.any()


@pytest.mark.parametrize("ones", [1, 5, 9])
def test_a_thumb_down_is_never_liked(ones):
    ratings = with_values(csr_array(np.ones((1, 10))), np.arange(10) < ones)
    assert 0 < compute_relevance_threshold(Histogram.of(ratings), (0, 1)) <= 1


def test_a_few_ratings_do_not_fail_the_quality_check_by_chance():
    for first in range(0, 32, 4):
        data = Domain(indexed(MUSIC[MUSIC.user.between(first, first + 3)])).training()
        tuning = tune(data, BAYES.model_copy(update={"sweeps": 60}), 0, solver.Solver())
        sizes = {"ratings": data.ratings.nnz, "rating_sd": data.deviation}
        assert worse_than_biases(vars(tuning) | sizes) is None


def test_a_reader_of_books_gets_better_music_than_a_stranger(plain):
    model = trained(SEEN, others=[BOOKS])
    assert set(predicted(model, NEW).basis) == {"other-domains"}
    assert rmse(model, NEW) < 0.9 * rmse(plain, NEW)
    assert hits(model, NEW) > 1.5 * hits(plain, NEW)


def test_a_domain_with_other_users_adds_none():
    books = indexed(BOOKS.assign(user_id="other " + BOOKS.user_id))
    domain = Domain(indexed(SEEN), (books,), borrows=True)
    assert domain.user_ids.to_pylist() == sorted(set(SEEN.user_id))
    assert domain.training().elsewhere is None


def test_held_out_ratings_of_other_domains_stay_out():
    domain = Domain(indexed(SEEN), (indexed(BOOKS),), borrows=True)
    data = domain.training(lambda each: each.ratings.data > 2)
    assert data.elsewhere.nnz == np.sum(BOOKS.rating > 2)


def test_reviews_teach_the_tone_of_words_in_the_posts_vocabulary():
    ratings = indexed(SEEN)
    stars = ratings.ratings.data[:, None]
    counts = csr_array(np.hstack([stars <= 2, stars >= 4, stars > 0]).astype(np.float32))
    reviewed = replace(ratings, reviews=Reviews(pa.array(["awful", "lovely", "unposted"]), counts))
    words = pa.array([*map(str, range(118)), "lovely", "awful"])
    outside = Outside.of(Domain(reviewed, text=TEXT, vocabulary=words).training())
    tones = outside.words.linear_map.matrix[:, -1]
    assert tones[118] > 0.3
    assert tones[119] < -0.3


def test_only_so_many_reviews_are_counted():
    columns = {"domain": ["film"] * USERS, "user_id": IDS, "item_id": IDS, "rating": np.ones(USERS)}
    reviews = pa.table(columns | {"review": ["lovely film", None] * (USERS // 2)})
    assert 100 < IndexedRatings.of("film", reviews, Lexicon(), 150).reviews.counts.nnz / 2 < 200
    assert IndexedRatings.of("film", reviews, Lexicon(), 450).reviews.counts.nnz == 2 * 450


def test_a_users_picks_are_the_weighted_regression_over_all_items(plain):
    ranking, ratings = plain.fit.ranking, plain.rated[[7]].toarray()[0]
    items = ranking.items[:, :RANK].astype(np.float64)
    weights = 1 + EXTRA_WEIGHT * (ratings > 0)
    targets = np.select([ratings >= 4, ratings > 0], [1, UNLIKED_TARGET])
    penalty = ranking.penalty * np.count_nonzero(ratings) ** PENALTY_GROWTH * np.eye(RANK)
    expected = np.linalg.solve(items.T * weights @ items + penalty, items.T @ (weights * targets))
    np.testing.assert_allclose(ranking.users[7, :RANK], expected, atol=1e-4)


def test_threads_and_chunks_do_not_change_a_bit(monkeypatch):
    short = BAYES.model_copy(update={"sweeps": 10})
    alone = flattened(trained(SEEN, TEXT, settings=short).fit)
    monkeypatch.setattr(solver, "CHUNK_ENTRIES", 999)
    np.testing.assert_equal(flattened(trained(SEEN, TEXT, settings=short, threads=3).fit), alone)
