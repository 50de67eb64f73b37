"""Which of a user's ratings and words raise a listed item's score most.

The score is linear in the user's words, and a ridge regression on what they rated, so both
effects come from the model itself and not from a look-alike.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from xmf_spark.models.lists.picks import EXTRA_WEIGHT, RANK, targets_of
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.sparse import row_counts

NAMED = 3
# An effect below this share of the score is no reason.
LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Reasons:
    """For each listed item, NAMED columns each, strongest first, padded with -1."""

    rated: np.ndarray
    words: np.ndarray


def reasons(
    recommender: Recommender,
    users: np.ndarray,
    word_counts: csr_array | None,
    owners: np.ndarray,
    items: np.ndarray,
) -> Reasons:
    """Item `items[n]` is listed for `users[owners[n]]`, and `owners` ascend."""
    fit = recommender.fit
    ranking = fit.ranking
    assert ranking is not None
    ratings = recommender.trained_ratings_of(users)
    targets = targets_of(ratings, ranking.liked_from)
    step, factors = ranking.user_step(ratings), ranking.items[:, :RANK]
    word_rows = (
        fit.weigh_words(word_counts).rows if fit.weighting and word_counts is not None else None
    )
    shares = ranking.blend.hunch_shares(row_counts(ratings))
    starts = np.searchsorted(owners, np.arange(len(users) + 1))
    found = Reasons(*np.full((2, len(items), NAMED), -1))
    for rows in step.chunks:
        equations = step.equations(rows)
        grams = equations.symmetric_gram[:, :RANK, :RANK]
        for user, gram, pull in zip(
            range(rows.start, rows.stop), grams, equations.pull, strict=True
        ):
            listed = slice(starts[user], starts[user + 1])
            own = ranking.items[items[listed]]
            least = LEAST_SHARE * np.abs(own @ ranking.users[users[user]])
            columns, values = _row(targets, user)
            solved = factors[columns] @ np.linalg.solve(
                gram, np.vstack([own[:, :RANK], pull[:RANK]]).T
            )
            # Taking a rating away takes its pull away, less what its extra weight held back.
            pulls = (1 + EXTRA_WEIGHT) * values - EXTRA_WEIGHT * solved[:, -1]
            _strongest(pulls * solved[:, :-1].T, columns, least, found.rated[listed])
            if ranking.words and word_rows is not None:
                columns, values = _row(word_rows, user)
                effects = shares[user] * values * (own @ ranking.words.matrix[columns].T)
                _strongest(effects, columns, least, found.words[listed])
    return found


class Explainer:
    """Puts reasons into words: `rated A | B; wrote x, y`, or `popular` if there are none."""

    def __init__(self, recommender: Recommender, vocabulary: list[str]) -> None:
        self._recommender = recommender
        self._words = pa.array(vocabulary, pa.string())
        self._names = pc.coalesce(recommender.titles, recommender.item_ids)

    def because(
        self, users: np.ndarray, word_counts: csr_array | None, lists: dict[str, pa.Array]
    ) -> pa.Array:
        owners, items = np.asarray(lists["owner"]), np.asarray(lists["item"])
        found = reasons(self._recommender, users, word_counts, owners, items)
        rated = _phrase("rated ", self._names, found.rated, " | ")
        wrote = _phrase("wrote ", self._words, found.words, ", ")
        otherwise = pc.if_else(
            pc.equal(lists["basis"], "other-domains"), "other domains", "popular"
        )
        return pc.coalesce(pc.binary_join_element_wise(rated, wrote, "; "), rated, wrote, otherwise)


def _row(matrix: csr_array, row: int) -> tuple[np.ndarray, np.ndarray]:
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[span], matrix.data[span]


def _strongest(
    effects: np.ndarray, columns: np.ndarray, least: np.ndarray, found: np.ndarray
) -> None:
    rows = np.arange(len(effects))
    for place in range(min(NAMED, len(columns))):
        best = effects.argmax(axis=1)
        found[:, place] = np.where(effects[rows, best] > least, columns[best], -1)
        effects[rows, best] = -np.inf


def _phrase(verb: str, names: pa.Array, places: np.ndarray, separator: str) -> pa.Array:
    """Null where no place is filled."""
    counts = np.sum(places >= 0, axis=1)
    starts = pa.array(np.append(0, np.cumsum(counts)), pa.int32())
    lists = pa.ListArray.from_arrays(
        starts, names.take(places[places >= 0]), mask=pa.array(counts == 0)
    )
    return pc.binary_join_element_wise(verb, pc.binary_join(lists, separator), "")
