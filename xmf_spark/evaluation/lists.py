"""Top-10 lists as arrays, and how good they are. A short list is padded with -1."""

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.histogram import Histogram
from xmf_spark.models.relevance import compute_relevance_threshold
from xmf_spark.models.sparse import column_counts, entry_rows, keep_entries

LENGTH = 10


def relevant(
    held_out: csr_array, scale: tuple[float, float], training: Histogram | None = None
) -> csr_array:
    """Return the held-out ratings at or above the relevance threshold that tuning uses.

    The threshold is computed from the `training` ratings, or from `held_out` without them.
    """
    if not held_out.nnz:
        return held_out
    threshold = compute_relevance_threshold(training or Histogram.of(held_out), scale)
    return keep_entries(held_out, held_out.data >= np.float32(threshold))


def most_popular(training: csr_array, users: np.ndarray) -> np.ndarray:
    """(users, LENGTH): the most rated items, less each user's own."""
    order = np.argsort(-column_counts(training), kind="stable").astype(np.int32)
    rated = training[users][:, order].sorted_indices()
    owners = entry_rows(rated)
    # A rated item pushes back every place from this one on.
    unrated_before = rated.indices - (np.arange(rated.nnz) - rated.indptr[owners])
    places = [
        place + np.bincount(owners[unrated_before <= place], minlength=len(users))
        for place in range(LENGTH)
    ]
    return np.append(order, np.int32(-1))[np.minimum(np.column_stack(places), len(order))]


def coverage(lists: np.ndarray, item_count: int) -> float:
    """The share of the catalogue that is in some list."""
    return len(np.unique(lists[lists >= 0])) / item_count
