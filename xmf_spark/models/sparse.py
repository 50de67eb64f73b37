"""Small operations on sparse rows. A stored zero is an entry like any other: 0 can be a rating."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from xmf_spark.models.remote import Matrix, Remote, derived, each_run, with_starts

# Says something of each pair of a row and a column, going by their numbers alone.
PairTest = Callable[[np.ndarray, np.ndarray], np.ndarray]

# A mean of this many ratings is trusted by half.
FADING_COUNT = 5


def from_entries(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """A matrix with ascending columns in each row. Repeated entries add up."""
    positions = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return csr_array((values, positions), shape=shape)


def row_counts(matrix: Matrix) -> np.ndarray:
    return np.diff(matrix.indptr)


def column_counts(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, Remote):
        return row_counts(matrix.T)
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def entry_rows(matrix: csr_array) -> np.ndarray:
    """The row of each entry, as `matrix.indices` is its column."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), row_counts(matrix))


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    values = values.astype(np.float32, copy=False)
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def revalued(matrix: Matrix, change: Callable[[np.ndarray], np.ndarray]) -> Matrix:
    """`change` takes values, and must treat each of them on its own."""
    return derived(matrix, lambda _, run: with_values(run, change(run.data)))


def clip_values(matrix: Matrix, bounds: tuple[float, float]) -> Matrix:
    return revalued(matrix, lambda values: np.clip(values, *bounds))


def with_row_count(matrix: Matrix, rows: int) -> Matrix:
    """The matrix, with empty rows added at the end."""
    return with_starts(matrix, np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge"))


def without_empty_rows(matrix: Matrix) -> Matrix:
    return with_starts(matrix, matrix.indptr[np.append(True, row_counts(matrix) > 0)])


def rows_or_empty(matrix: csr_array, rows: np.ndarray) -> csr_array:
    """The chosen rows. The number just past the last, which an unknown id gets, is an empty row."""
    return with_row_count(matrix, matrix.shape[0] + 1)[rows]


def keep_entries(matrix: csr_array, keep: np.ndarray) -> csr_array:
    """The matrix with only those entries for which `keep` is true."""
    kept = np.flatnonzero(keep)
    starts = np.searchsorted(kept, matrix.indptr).astype(matrix.indptr.dtype)
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)


def lined_up(tables: Sequence[tuple[Matrix, np.ndarray]]) -> Matrix:
    """`rows_or_empty` of each matrix, side by side. No row may be chosen twice."""
    if isinstance(first := tables[0][0], Remote):
        return first.lined_up(tables)
    parts = [rows_or_empty(matrix, rows) for matrix, rows in tables]
    return hstack(parts, format="csr") if len(parts) > 1 else parts[0]


def transposed(matrix: Matrix) -> Matrix:
    return matrix.T if isinstance(matrix, Remote) else matrix.T.tocsr()


def lookup_ratings(ratings: Matrix, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Return the rating of each pair, or NaN if there is none or an index is out of range."""
    width = ratings.shape[1]

    def lookup_in_block(rows: slice, block: csr_array) -> tuple[np.ndarray, np.ndarray]:
        is_inside = (users >= rows.start) & (users < rows.stop) & (items >= 0) & (items < width)
        pairs = np.flatnonzero(is_inside)
        block = block if block.has_sorted_indices else block.sorted_indices()
        keys = entry_rows(block).astype(np.int64) * width + block.indices
        expected = (users[pairs].astype(np.int64) - rows.start) * width + items[pairs]
        entries = np.searchsorted(keys, expected)
        is_found = np.append(keys, -1)[entries] == expected
        return pairs[is_found], block.data[entries[is_found]]

    values = np.full(len(users), np.nan, np.float32)
    for pairs, found in each_run(ratings, lookup_in_block):
        values[pairs] = found
    return values
