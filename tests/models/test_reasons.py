from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.models.town import IS_NEW, MUSIC, TEXT, WORDS, trained
from xmf_spark.models.authors import Authors
from xmf_spark.models.lists.reasons import Explainer, reasons
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import entry_rows, keep_entries, row_counts

AUTHORS = Authors((TEXT,))


@pytest.fixture(scope="module")
def model():
    return trained(MUSIC[~IS_NEW], TEXT)


def scores(model, ratings, word_counts, items):
    """Each user's score of one item, worked out afresh from their ratings and words."""
    ranking = model.fit.ranking
    step = ranking.user_step(ratings)
    Solver().sweep([step])
    hunches = ranking.hunches[-1] + ranking.words.apply(model.fit.weighting.apply(word_counts)[0])
    rows = ranking.blend.rows(step.table, hunches, row_counts(ratings))
    return np.sum(rows * ranking.items[items], axis=1)


def without_named_and_without_others(matrix, named):
    owners = entry_rows(matrix)
    is_named = np.any(matrix.indices[:, None] == named[owners], axis=1)
    order = np.lexsort((np.random.default_rng(0).random(matrix.nnz), is_named, owners))
    is_other = np.argsort(order) - matrix.indptr[owners] < np.sum(named >= 0, axis=1)[owners]
    return keep_entries(matrix, ~is_named), keep_entries(matrix, ~is_other)


@pytest.mark.parametrize("cause", ["rated", "words"])
def test_removing_the_reasons_lowers_the_score_more_than_removing_others(model, cause):
    counts = row_counts(model.rated)
    users = np.flatnonzero(counts >= 8 if cause == "rated" else counts == 0)
    ratings, words = model.ratings_of(users), AUTHORS.word_counts(model.user_ids.take(users))
    items = model.best_items(users, 3)[0][:, -1]
    found = reasons(model, users, words, np.arange(len(users)), items)
    if cause == "rated":
        changed = without_named_and_without_others(ratings, found.rated)
        named, others = (scores(model, each, words, items) for each in changed)
    else:
        changed = without_named_and_without_others(words, found.words)
        named, others = (scores(model, ratings, each, items) for each in changed)
    whole = scores(model, ratings, words, items)
    assert np.mean(named < others) > 0.98
    assert np.mean(whole - named) > 3 * abs(np.mean(whole - others))


def test_reasons_name_only_the_users_own_items_and_words(model):
    ids = pa.array(["u001", "u003", "stranger"])
    users = np.array([0, model.user_ids.index("u003").as_py(), len(model.user_ids)])
    explainer = Explainer(model, [f"w{word}" for word in range(WORDS)])
    because = explainer.because(users, AUTHORS.word_counts(ids), model.lists(ids, users, 1))
    rater, author, stranger = because.to_pylist()
    rated = rater.removeprefix("rated ").partition(";")[0].split(" | ")
    assert set(rated) <= set(MUSIC.item_id[MUSIC.user == 1])
    written = {f"w{word}" for word in TEXT.word_counts[[3]].indices}
    assert set(author.removeprefix("wrote ").split(", ")) <= written
    assert stranger == "popular"


def test_ratings_that_the_filter_kept_from_training_are_no_reason(model):
    author = np.array([model.user_ids.index("u003").as_py()])
    rated = model.rated.tolil()
    rated[author[0], :50] = 5
    filtered = replace(model, rated=rated.tocsr())
    items = filtered.best_items(author, 20)[0][0]
    words = AUTHORS.word_counts(pa.array(["u003"]))
    found = reasons(filtered, author, words, np.zeros(20, int), items)
    assert np.all(found.rated == -1)
    assert np.any(found.words >= 0)
