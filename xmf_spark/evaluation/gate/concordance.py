"""Whether added ratings follow the patterns of the stored ones, or pair their columns at random.

A sliding window and a partial shuffle both replace rows, and only this separates them. Each
statistic compares two rows, as Kendall's tau does, and is zero in expectation for random rows,
whatever the users' activity and the items' popularity.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.kernels.draws import pair_lots
from xmf_spark.kernels.products import pair_products
from xmf_spark.models.estimates import Estimate, estimate_mean
from xmf_spark.models.features import principal_directions
from xmf_spark.models.sparse import (
    FADING_COUNT,
    column_counts,
    entry_rows,
    keep_entries,
    lookup_ratings,
    row_counts,
    with_values,
)

REFERENCE_FOLDS = 5
RANK = 16
PARTNER_COUNT = 8
MAX_SCORED_RATINGS = 50_000


class Concordance(NamedTuple):
    interactions: Estimate
    """Of two users and their items with the pairing that a truncated SVD prefers."""

    item_means: Estimate
    """Of two ratings with their items' mean ratings."""

    user_means: Estimate
    """Of two ratings with their users' mean ratings."""


def measure_concordance(stored: csr_array, added: csr_array) -> tuple[Concordance, Concordance]:
    """Return the concordance of held-out stored ratings, and that of `added`.

    The predictor is fitted here, on the other stored ratings, so it has seen neither group and
    does not depend on which model is current.
    """
    is_reference = pair_lots(0, entry_rows(stored), stored.indices, REFERENCE_FOLDS) == 0
    predictor = _fit_predictor(keep_entries(stored, ~is_reference))
    return (
        _score_ratings(predictor, keep_entries(stored, is_reference), stored),
        _score_ratings(predictor, added, stored),
    )


@dataclass(frozen=True)
class _Predictor:
    training: csr_array
    user_factors: np.ndarray
    item_factors: np.ndarray
    user_offsets: np.ndarray
    item_offsets: np.ndarray

    def compute_affinity(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return pair_products(self.user_factors, users, self.item_factors, items)


def _fit_predictor(training: csr_array) -> _Predictor:
    interactions = with_values(training, np.ones(training.nnz))
    directions = principal_directions(interactions, RANK)
    user_factors, item_factors = (
        (factors / np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-12)).astype(
            np.float32, order="C"
        )
        for factors in (interactions @ directions, directions)
    )
    residuals = with_values(training, training.data - training.data.mean(dtype=np.float64))
    return _Predictor(
        training,
        user_factors,
        item_factors,
        residuals.sum(axis=1) / (row_counts(training) + FADING_COUNT),
        residuals.sum(axis=0) / (column_counts(training) + FADING_COUNT),
    )


def _score_ratings(predictor: _Predictor, ratings: csr_array, stored: csr_array) -> Concordance:
    users, items, training = entry_rows(ratings), ratings.indices, predictor.training
    is_known = (row_counts(training)[users] > 0) & (column_counts(training)[items] > 0)
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_known))[:MAX_SCORED_RATINGS]
    users, items, values = users[order], items[order], ratings.data[order]
    # Rows by partners: each row is compared with those that follow it in the random order.
    first = np.repeat(np.arange(len(order)), PARTNER_COUNT)
    second = (first + np.tile(np.arange(1, PARTNER_COUNT + 1), len(order))) % max(len(order), 1)
    affinity = predictor.compute_affinity(users, items)
    margin, is_comparable = affinity[first] + affinity[second], users[first] != users[second]
    is_comparable &= items[first] != items[second]
    for pair in ((users[first], items[second]), (users[second], items[first])):
        margin -= predictor.compute_affinity(*pair)
        # The scored rows are outside the training data, so their alternatives must be too.
        is_comparable &= np.isnan(lookup_ratings(stored, *pair))

    def estimate_sign(products: np.ndarray, is_used: np.ndarray) -> Estimate:
        # A U-statistic of pairs has twice the standard error of its per-user means.
        signs = np.tile(np.sign(products[is_used]), 2)
        estimate = estimate_mean(signs, np.append(users[first[is_used]], users[second[is_used]]))
        error = estimate.standard_error
        return Estimate(estimate.mean, None if error is None else 2 * error)

    differences = values[first] - values[second]
    item_offsets, user_offsets = predictor.item_offsets[items], predictor.user_offsets[users]
    return Concordance(
        estimate_sign(margin, is_comparable),
        estimate_sign(differences * (item_offsets[first] - item_offsets[second]), differences != 0),
        estimate_sign(differences * (user_offsets[first] - user_offsets[second]), differences != 0),
    )
