"""The stored and the new ratings of the same sampled users."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.estimates import Estimate, estimate_mean
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.recommender import RATINGS, Recommender
from xmf_spark.models.sparse import (
    entry_rows,
    from_entries,
    lookup_ratings,
    row_counts,
    with_row_count,
)
from xmf_spark.models.validation_sample import sample_users

MAX_SAMPLED_RATINGS = 1_000_000
# Drift is measured on every sampled row, not predicted, so few users are enough to bound it.
MIN_USERS = 5


@dataclass(frozen=True)
class AlignedRatings:
    """Matrices have a row for each sampled user, and a column for each stored item."""

    stored_users: np.ndarray
    """Each sampled user's index in the current model."""

    stored: csr_array
    new_values: np.ndarray
    """For each entry of `stored`, the new rating of the same user and item, or NaN."""

    added: csr_array
    """The new ratings of stored users and stored items that `stored` lacks."""

    new_users: np.ndarray
    """Each sampled user's index in the new ratings, or their row count if the id is absent."""

    new_items: np.ndarray
    """The same for each stored item."""

    def estimate_fraction(self, is_counted: np.ndarray) -> Estimate:
        """Estimate the fraction of stored ratings for which `is_counted` is true."""
        return estimate_mean(is_counted, entry_rows(self.stored), MIN_USERS)


def align_ratings(new: IndexedRatings, current: Recommender) -> AlignedRatings:
    # Raters come first among the stored users, including those whom a filter left out.
    rater_count = np.flatnonzero(current.basis & RATINGS).max(initial=-1) + 1
    users = sample_users(np.arange(rater_count))
    new_users = rows_of(current.user_ids.take(users), new.user_ids)
    new_ratings = with_row_count(new.ratings, len(new.user_ids) + 1)
    step = int(row_counts(new_ratings)[new_users].sum()) // MAX_SAMPLED_RATINGS + 1
    users, new_users = users[::step], new_users[::step]
    stored, sampled = current.ratings_of(users), new_ratings[new_users]
    new_items = rows_of(current.item_ids, new.item_ids)
    rows, items = entry_rows(sampled), rows_of(new.item_ids, current.item_ids)[sampled.indices]
    is_added = (items < stored.shape[1]) & np.isnan(lookup_ratings(stored, rows, items))
    return AlignedRatings(
        users,
        stored,
        lookup_ratings(sampled, entry_rows(stored), new_items[stored.indices]),
        from_entries(rows[is_added], items[is_added], sampled.data[is_added], stored.shape),
        new_users,
        new_items,
    )
