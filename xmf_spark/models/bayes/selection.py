"""People rate what they expect to like, so that someone rated an item says something about them.

The user's row holds that for anyone with ratings. For anyone else it takes one more column: how
much more an item's raters like it than a stranger would, times how much of that is still unknown.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.kernels.products import pair_products
from xmf_spark.models.remote import Matrix, by_row
from xmf_spark.models.sparse import entry_rows, row_counts, with_values


class Selection:
    def __init__(
        self, by_user: Matrix, by_item: Matrix, items: np.ndarray, above_stranger: np.ndarray
    ) -> None:
        """`above_stranger` is each rater's row less a stranger's; times an item, its excess."""
        counts = row_counts(by_item)
        totals = _row_products(items, _sums(by_item, above_stranger))
        squares = by_row(by_user, partial(_squared_excess, above_stranger, items)).sum()
        # What two raters of one item have in common is the item's effect, and the rest is chance.
        shared = (totals @ totals - squares) / max(counts @ (counts - 1.0), 1)
        chance = max(squares / by_user.nnz / shared - 1, 1.0) if shared > 0 else np.inf
        self.effects = totals / (counts + chance)
        self._above, self._pulls = above_stranger, _sums(by_user, self.effects[:, None] * items)

    def share_left(self, guesses: np.ndarray, among: np.ndarray) -> float:
        """How much of the effects remains for the raters `among`, once their guesses are known."""
        whole, guessed = (
            _row_products(rows, self._pulls) @ among for rows in (self._above, guesses)
        )
        return float(np.clip(1 - guessed / whole, 0, 1)) if whole > 0 else 1.0


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ri,ri->r", left, right, dtype=np.float64)


def _sums(matrix: Matrix, table: np.ndarray) -> np.ndarray:
    """For each row, the sum of the table's rows at its columns."""
    table = table.astype(np.float32, copy=False)
    return by_row(matrix, lambda _, run: with_values(run, np.ones(run.nnz, np.float32)) @ table)


def _squared_excess(
    above: np.ndarray, items: np.ndarray, rows: slice, run: csr_array
) -> np.ndarray:
    owners = entry_rows(run)
    return np.bincount(
        owners, pair_products(above[rows], owners, items, run.indices) ** 2, run.shape[0]
    )
