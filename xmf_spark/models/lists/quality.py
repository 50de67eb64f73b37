"""How good lists are. A list is a row of item numbers, padded with -1."""

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.sparse import entry_rows, row_counts


def ndcg_and_recall(lists: np.ndarray, wanted: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """One of each for every row of `lists` and `wanted`; NaN where nothing is wanted."""
    width, counts = wanted.shape[1], row_counts(wanted)
    listed = np.arange(len(lists), dtype=np.int64)[:, None] * width + lists
    hits = np.isin(listed, entry_rows(wanted).astype(np.int64) * width + wanted.indices)
    hits &= lists >= 0
    discounts = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    ideal = np.append(np.nan, np.cumsum(discounts))[np.minimum(counts, len(discounts))]
    return hits @ discounts / ideal, hits.sum(axis=1) / np.where(counts, counts, np.nan)
