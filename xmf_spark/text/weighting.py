"""Word counts to the autoencoder's input: how a user's words differ from everyone's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Weighting:
    word_weights: np.ndarray
    common_direction: np.ndarray
    """The direction of the average user. The autoencoder's is a unit vector."""

    def apply(self, word_counts: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
        """Return `(rows, overlaps)`. A user's input is `row - overlap * common_direction`.

        The longer a history, the closer it lies to the average, so with that direction left in,
        the first thing learned would be how much a user posts. The two parts stay apart because
        their difference is dense.
        """
        rows = _unit_rows(word_counts, self.word_weights)
        return rows, rows @ self.common_direction


def fit_weighting(word_counts: sparse.csr_array) -> Weighting:
    users, words = word_counts.shape
    # A few rows at a time keep the working arrays small.
    parts = range(0, users, _ROWS_AT_ONCE)
    columns = np.split(word_counts.indices, word_counts.indptr[parts[1:]])
    writers = sum(np.bincount(part, minlength=words) for part in columns)
    word_weights = (1 + np.log((1 + users) / (1 + writers))).astype(np.float32)
    total = np.zeros(words)
    for start in parts:
        total += _unit_rows(word_counts[start : start + _ROWS_AT_ONCE], word_weights).sum(axis=0)
    return Weighting(word_weights, (total / np.sqrt(np.square(total).sum())).astype(np.float32))


def _unit_rows(word_counts: sparse.csr_array, word_weights: np.ndarray) -> sparse.csr_array:
    # Not `astype` or `power`, each of which copies the columns and checks their order.
    columns, shape = (word_counts.indices, word_counts.indptr), word_counts.shape
    values = np.sqrt(word_counts.data, dtype=np.float32, casting="unsafe")
    values *= word_weights.take(word_counts.indices)
    lengths = np.sqrt(sparse.csr_array((values**2, *columns), shape) @ np.ones_like(word_weights))
    values /= np.repeat(lengths, np.diff(word_counts.indptr))
    return sparse.csr_array((values, *columns), shape)
