"""Short and unrelated posts move a new user no more than they deserve."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from tests.models.town import IS_NEW, MUSIC, TEXT, USERS, WORDS, predicted, rmse, text_of, trained
from xmf_spark.models.fold_in import folded_in
from xmf_spark.models.ids import rows_of
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import entry_rows, keep_entries, with_values
from xmf_spark.store.recommenders import load_recommender, save_recommender

SEEN, NEW = MUSIC[~IS_NEW], MUSIC[IS_NEW]
RATERS, NEW_USERS = np.unique(SEEN.user), np.unique(NEW.user)
STORED_TEXT = text_of(RATERS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """As the store gives it back, which is what fold-in works on."""
    directory = tmp_path_factory.mktemp("model") / "domain"
    save_recommender(trained(SEEN, STORED_TEXT), directory)
    return load_recommender(directory)


def truncate_posts(fraction):
    text = text_of(NEW_USERS)
    counts = text.word_counts
    kept = np.random.default_rng(0).binomial(counts.data.astype(int), fraction)
    return replace(text, word_counts=keep_entries(with_values(counts, kept), kept > 0))


def generate_unrelated_posts():
    """Long histories on a topic of 12 words, with text factors far from the raters'."""
    counts = np.zeros((len(NEW_USERS), WORDS), np.float32)
    counts[:, :12] = np.random.default_rng(0).poisson(10, (len(NEW_USERS), 12))
    text = text_of(NEW_USERS)
    return replace(text, word_counts=sparse.csr_array(counts), text_factors=text.text_factors + 3)


def fold_in_posts(model, text):
    return folded_in(model, None, STORED_TEXT, text, Solver())


def recommend_items(model):
    return model.best_items(rows_of(text_of(NEW_USERS).user_ids, model.user_ids), 10)[0]


def count_hits(model):
    item_ids = np.array(model.item_ids.to_pylist())[recommend_items(model)]
    liked = set(NEW.query("rating >= 4")[["user", "item_id"]].itertuples(index=False, name=None))
    return sum(
        (u, item) in liked for u, row in zip(NEW_USERS, item_ids, strict=True) for item in row
    )


def test_more_words_give_more_hits_lower_errors_and_lower_sd(model):
    models = [model, *(fold_in_posts(model, truncate_posts(each)) for each in (0.05, 0.3, 1))]
    rows = [predicted(each, NEW) for each in models]
    assert np.all(np.diff([count_hits(each) for each in models]) > 0)
    assert np.all(np.diff([rmse(each, NEW) for each in models]) < 0)
    assert np.all(np.diff([each.sd.mean() for each in rows]) < 0)
    assert all(0.8 < np.mean((each.error / each.sd) ** 2) < 1.2 for each in rows)


@pytest.mark.parametrize("arrival", ["training", "fold-in"])
def test_unrelated_posts_give_what_no_posts_give(model, arrival):
    unrelated = generate_unrelated_posts()
    if arrival == "fold-in":
        actual = fold_in_posts(model, unrelated)
    else:
        both = replace(
            text_of(np.append(RATERS, NEW_USERS)),
            text_factors=np.vstack([STORED_TEXT.text_factors, unrelated.text_factors]),
            word_counts=sparse.vstack([STORED_TEXT.word_counts, unrelated.word_counts], "csr"),
        )
        actual = trained(SEEN, both)
    assert np.array_equal(recommend_items(actual), recommend_items(model))
    for column in ("prediction", "sd"):
        expected = predicted(model, NEW)[column]
        np.testing.assert_allclose(predicted(actual, NEW)[column], expected, atol=0.01)


def test_raters_who_write_in_a_minority_language_still_gain_from_their_posts(model):
    counts, is_minority = TEXT.word_counts, np.arange(USERS) % 5 == 0
    columns = counts.indices + WORDS * is_minority[entry_rows(counts)].astype(np.int32)
    bilingual = sparse.csr_array((counts.data, columns, counts.indptr), (USERS, 2 * WORDS))
    minority = NEW[is_minority[NEW.user]]
    actual = trained(SEEN, replace(TEXT, word_counts=bilingual))
    assert rmse(actual, minority) < 0.9 * rmse(model, minority)
