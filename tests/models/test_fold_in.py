from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from tests.models.plain import planted
from tests.models.town import (
    BAYES,
    IS_NEW,
    MUSIC,
    TEXT,
    USERS,
    hits,
    listed,
    predicted,
    rmse,
    table,
    text_of,
    trained,
)
from xmf_spark.models.authors import with_history
from xmf_spark.models.fitting import Tuning, solve
from xmf_spark.models.fold_in import folded_in
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.recommenders import load_recommender, save_recommender
from xmf_spark.text.encoder import Encoder
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Bags, UserText
from xmf_spark.text.word_vectors import MeanOfWords

MODELS = {"bayes": BAYES, **{name: ModelSettings(model=name, rank=5) for name in ("mf", "pmf")}}
LINKED = Tuning(Penalties(taste=2.0, links=0.5))
PART = np.arange(len(MUSIC)) % 4
# New users bring all their ratings late, and another third of the users two in three of theirs.
IS_ACTIVE = MUSIC.user % 3 == 1
IS_LATE = (IS_NEW | IS_ACTIVE & (PART > 1)) & (PART > 0)
IS_TESTED = (IS_NEW | IS_ACTIVE) & (PART == 0)
OLD, LATE, TESTED = MUSIC[~IS_LATE & ~IS_TESTED], MUSIC[IS_LATE], MUSIC[IS_TESTED]
EARLY_TEXT, LATE_TEXT = (
    text_of(np.flatnonzero((np.arange(USERS) % 3 == 0) == late)) for late in (False, True)
)


@cache
def old(name="bayes"):
    return trained(OLD, EARLY_TEXT, settings=MODELS[name])


def folded(model, ratings=None, text=None):
    return folded_in(model, None if ratings is None else table(ratings), EARLY_TEXT, text, Solver())


@pytest.mark.parametrize("name", MODELS)
def test_it_recovers_most_of_the_gain_of_training_again(name):
    fresh = folded(old(name), LATE, LATE_TEXT)
    again = trained(pd.concat([OLD, LATE]), TEXT, settings=MODELS[name])
    new = TESTED[TESTED.user % 3 == 0]
    for rows in (new, TESTED):
        before = rmse(old(name), rows)
        assert before - rmse(fresh, rows) > 0.8 * (before - rmse(again, rows)) > 0.05
    assert set(predicted(fresh, new).basis) == {"ratings+posts"}
    assert predicted(fresh, new).sd.mean() < predicted(old(name), new).sd.mean()
    if name == "bayes":
        assert hits(fresh, new) > 0.9 * hits(again, new)


@pytest.mark.parametrize("name", MODELS)
def test_late_posts_give_what_the_same_posts_gave_in_training(name):
    model = trained(OLD, TEXT, settings=MODELS[name])
    twin = MUSIC[MUSIC.user == 3]
    fresh = folded_in(model, None, TEXT, text_of([3], pa.array(["twin"])), Solver())
    same = ["prediction", "sd", "basis"]
    late = predicted(fresh, twin.assign(user_id="twin"))
    pd.testing.assert_frame_equal(late[same], predicted(model, twin)[same], atol=1e-4)
    assert list(listed(fresh, ["twin"]).item_id) == list(listed(model, ["u003"]).item_id)


def test_the_cold_start_leaves_no_trace_once_an_author_has_rated():
    plain = BAYES.model_copy(update={"cold_start": "mean"})
    models = (trained(OLD, TEXT, settings=settings) for settings in (BAYES, plain))
    learned, mean = (
        predicted(folded_in(model, table(LATE), TEXT, None, Solver()), TESTED) for model in models
    )
    assert np.abs(learned.prediction - mean.prediction).mean() < 0.01


def test_a_returning_author_keeps_the_words_that_no_bag_has_room_for():
    vectors = np.array([[1], [-1], [9]], np.float32)
    model = MeanOfWords(np.zeros(1, np.float32), np.ones(1, np.float32), vectors)
    encoder = Encoder(Lexicon(), pa.array(["yes", "no", "rare"]), 2, model)

    def text(counts):
        bags = Bags(pa.array(["mixed", "rare"]), np.ones(2, np.int32), csr_array(counts))
        kept, text_factors = encoder.encode_bags(bags)
        return UserText(bags.user_ids, text_factors, bags.post_counts, kept.word_counts)

    earlier, fresh = np.array([[60, 20, 20], [0, 0, 3]]), np.array([[5, 35, 10], [0, 0, 1]])
    both = with_history(text(fresh), text(earlier), encoder)
    np.testing.assert_allclose(both.text_factors, text(earlier + fresh).text_factors, atol=0.01)


def test_fresh_ratings_leave_the_lists_and_nobody_else_changes():
    fresh = folded(old(), LATE, LATE_TEXT)
    assert (
        listed(fresh, MUSIC.user_id, 150)
        .merge(pd.concat([OLD, LATE]), on=["user_id", "item_id"])
        .empty
    )
    others = pd.concat([MUSIC[MUSIC.user % 3 == 2], TESTED.assign(user_id="stranger")])
    pd.testing.assert_frame_equal(
        predicted(fresh, others), predicted(old(), others), check_exact=True
    )
    pd.testing.assert_frame_equal(listed(fresh, others.user_id), listed(old(), others.user_id))


def test_ratings_that_training_saw_and_ratings_of_new_items_change_nothing():
    with_repeats = pd.concat([OLD, LATE, LATE.assign(item_id="new " + LATE.item_id)])
    expected = predicted(folded(old(), LATE), TESTED)
    pd.testing.assert_frame_equal(predicted(folded(old(), with_repeats), TESTED), expected)


def test_a_changed_rating_replaces_the_old_one():
    own = OLD[OLD.user == 2]
    harsher = folded(old(), own.assign(rating=1.0))
    assert harsher.rated.nnz == old().rated.nnz
    assert predicted(harsher, own).prediction.mean() < predicted(old(), own).prediction.mean() - 1


@pytest.mark.parametrize("also_rates", [False, True])
def test_what_links_said_of_a_user_without_ratings_stays(also_rates, tmp_path):
    data = planted(side_data=True)
    fitted = solve(data, ModelSettings(model="trustmf", rank=5), LINKED, 0, Solver())
    ids, items = (pa.array([f"{n:03}" for n in range(size)]) for size in data.ratings.shape)
    titles = pa.nulls(len(items), pa.string())
    save_recommender(Recommender.of(ids, items, titles, data.ratings, data, fitted), tmp_path / "m")
    model, user = load_recommender(tmp_path / "m"), pa.array(["003"])
    before = model.fit.factors.users[3]
    assert not data.ratings[[3]].nnz
    assert np.abs(before - model.fit.factors.users[-1])[2:5].max() > 0.05
    # The news is what the model expected, so it should move nothing.
    rating = model.predictions(user, items[:1])["prediction"]
    ratings = pa.table({"user_id": user, "item_id": items[:1], "rating": rating})
    text = UserText(user, before[None, :2], np.ones(1), None)
    after = folded_in(model, ratings if also_rates else None, None, text, Solver())
    np.testing.assert_allclose(after.fit.factors.users[3], before, atol=1e-4)


def test_a_user_who_withdraws_every_rating_is_predicted_as_an_unknown_one():
    music = MUSIC[MUSIC.user < 200]
    model, own = trained(music, settings=ModelSettings(rank=4, sweeps=10)), music[music.user == 3]
    model = folded_in(model, table(own.assign(rating=np.nan)), None, None, Solver())
    actual, expected = predicted(model, own), predicted(model, own.assign(user_id="unknown"))
    assert set(actual.basis) == {"none"}
    np.testing.assert_allclose(actual.prediction, expected.prediction, atol=1e-3)
    np.testing.assert_allclose(actual.sd, expected.sd, atol=1e-3)
