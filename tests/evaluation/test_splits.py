import numpy as np
import pandas as pd
import pytest

from tests.evaluation import town
from xmf_spark.errors import InputError
from xmf_spark.evaluation.splits import Fold, folds_of

RATINGS = town.ratings(users=300)


def chosen(frame, mask):
    """The rows of `frame` that a mask over its indexed entries picks."""
    return frame.sort_values(["user_id", "item_id"])[mask]


def held_out(frame, fold):
    rows = chosen(frame, fold.testing(town.indexed(frame)))
    return set(zip(rows.user_id, rows.item_id, strict=True))


@pytest.mark.parametrize("kind", ["ratings", "users"])
def test_each_rating_is_tested_once_and_never_trained_on_at_the_same_time(kind):
    rated = town.indexed(RATINGS)
    folds = folds_of(rated, kind, seed=0)
    tested = np.array([fold.testing(rated) for fold in folds])
    assert (tested.sum(axis=0) == 1).all()
    assert tested.mean(axis=1) == pytest.approx([0.2] * 5, abs=0.06)
    assert (tested != [fold.training(rated)(rated) for fold in folds]).all()


@pytest.mark.parametrize("kind", ["ratings", "users"])
def test_a_fold_goes_by_the_seed_and_not_by_which_other_rows_exist(kind):
    whole = held_out(RATINGS, Fold(kind, 2, seed=7))
    some = RATINGS.sample(frac=0.3, random_state=0)
    pairs = set(zip(some.user_id, some.item_id, strict=True))
    assert held_out(some, Fold(kind, 2, seed=7)) == whole & pairs
    assert len(held_out(RATINGS, Fold(kind, 2, seed=8)) & whole) < 0.4 * len(whole)


def test_columns_decide_the_folds_whatever_their_numbers():
    frame = RATINGS.assign(
        fold=np.arange(len(RATINGS)) % 3 + 1, user_fold=RATINGS.user_id.str[-1].astype(int)
    )
    rated = town.indexed(frame)
    assert [fold.number for fold in folds_of(rated, "ratings", 0)] == [1, 2, 3]
    assert set(chosen(frame, Fold("ratings", 3, 0).testing(rated)).index) == set(range(2, 3000, 3))
    assert set(chosen(frame, Fold("users", 9, 0).testing(rated)).user_id.str[-1]) == {"9"}


def test_a_new_user_is_hidden_in_other_domains_whatever_their_columns_say():
    films = RATINGS.assign(user_fold=(RATINGS.user_id < "u100").astype(int))
    books = town.ratings(users=320, seed=1, domain="book").assign(user_fold=0)
    choose = Fold("users", 1, 0).training(town.indexed(films))
    seen = chosen(books, choose(town.indexed(books)))
    assert set(seen.user_id) == {f"u{number}" for number in range(100, 320)}


def test_a_split_by_time_hides_the_future_of_every_domain():
    days = pd.date_range("2020-01-01", periods=len(RATINGS)).to_numpy()
    films = RATINGS.assign(timestamp=np.random.default_rng(0).permutation(days))
    books = films.assign(domain="book", timestamp=films.timestamp + pd.Timedelta(days=1000))
    books.loc[books.timestamp.idxmin(), "timestamp"] = pd.NaT
    rated = town.indexed(films)
    (fold,) = folds_of(rated, "time", 0)
    assert sorted(chosen(films, fold.testing(rated)).timestamp) == list(days[2400:])
    seen = chosen(books, fold.training(rated)(town.indexed(books)))
    assert sorted(seen.timestamp) == list(days[1001:2400])


def test_thinning_removes_the_same_ratings_from_every_fold():
    rated = town.indexed(RATINGS)
    folds = [Fold("ratings", number, 0, share=0.5) for number in range(5)]
    kept = np.sum([fold.testing(rated) for fold in folds], axis=0)
    assert kept.mean() == pytest.approx(0.5, abs=0.03)
    for fold in folds:
        assert (fold.testing(rated) + fold.training(rated)(rated) == kept).all()


@pytest.mark.parametrize(
    ("kind", "columns", "message"),
    [
        ("ratings", {"fold": 0}, "should name 2 to 20 folds, and names 1"),
        ("ratings", {"fold": range(3000)}, "names 3,000"),
        ("ratings", {"fold": pd.array([None, *[0, 1, 2] * 999, 1, 1])}, "1 of the 3,000"),
        ("users", {"user_fold": [0, 1] * 1500}, 'user "u000" has more than one'),
        ("time", {}, "needs a timestamp column"),
        ("time", {"timestamp": pd.Timestamp("2020-01-01")}, "the same timestamp"),
    ],
)
def test_a_column_that_cannot_split_is_named(kind, columns, message):
    with pytest.raises(InputError, match=message):
        folds_of(town.indexed(RATINGS.assign(**columns)), kind, 0)
