"""Sparse matrices that may be too large for one process.

The models take a `Matrix`, which is SciPy's or a `Remote` one, and reach its entries through the
functions here. Whatever they compute from entries, they compute row by row, so a result is the
same to the last bit wherever the rows lie and however they are cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

# Takes some consecutive rows of a matrix: their numbers, and their entries. It is sent to where
# they lie, with all that it refers to.
type RunWork[Result] = Callable[[slice, csr_array], Result]

RUN_ENTRIES = 2_000_000


class Remote(ABC):
    """Sparse rows whose entries lie elsewhere. Only where each row starts is held here."""

    shape: tuple[int, int]
    indptr: np.ndarray

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1])

    @abstractmethod
    def entries(self, span: slice) -> tuple[np.ndarray, np.ndarray]:
        """The columns and values of some consecutive entries. Only tasks may ask for them."""

    @abstractmethod
    def each_run[Result](self, work: RunWork[Result]) -> list[Result]: ...

    @abstractmethod
    def derived(self, work: RunWork[csr_array]) -> Remote: ...

    @abstractmethod
    def with_starts(self, starts: np.ndarray) -> Remote: ...

    @abstractmethod
    def lined_up(self, tables: Sequence[tuple[Remote, np.ndarray]]) -> Remote: ...

    @property
    @abstractmethod
    def T(self) -> Remote: ...

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        return by_row(self, lambda _, run: run @ dense)

    def __getitem__(self, rows: np.ndarray) -> csr_array:
        """Fetch a few rows."""
        wanted, order = np.unique(rows, return_inverse=True)
        return sparse.vstack(self.each_run(partial(_chosen, wanted)), format="csr")[order]


type Matrix = csr_array | Remote


def entries_of(matrix: Matrix, span: slice) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(matrix, Remote):
        return matrix.entries(span)
    return matrix.indices[span], matrix.data[span]


def runs_of(
    matrix: Matrix, rows: slice | None = None, entries: int | None = None
) -> Iterator[tuple[slice, csr_array]]:
    """The rows, or some of them, in runs of about so many entries. There is always one."""
    rows = rows or slice(0, matrix.shape[0])
    for run in cut(matrix.indptr, rows, entries or RUN_ENTRIES) or [rows]:
        starts = matrix.indptr[run.start : run.stop + 1]
        columns, values = entries_of(matrix, slice(int(starts[0]), int(starts[-1])))
        parts = values, columns, (starts - starts[0]).astype(np.int32)
        yield run, csr_array(parts, shape=(len(starts) - 1, matrix.shape[1]))


def cut(load: np.ndarray, rows: slice, size: float) -> list[slice]:
    """Runs of the rows that carry about `size` each. `load[r]` is what the rows before r carry."""
    marks = np.arange(load[rows.start] + size, load[rows.stop], size)
    ends = np.unique([rows.start, *np.searchsorted(load, marks), rows.stop])
    return [slice(start, stop) for start, stop in pairwise(ends.tolist())]


def each_run[Result](matrix: Matrix, work: RunWork[Result]) -> list[Result]:
    """The results in the order of the rows. Together they must be far smaller than the matrix."""
    if isinstance(matrix, Remote):
        return matrix.each_run(work)
    return [work(rows, run) for rows, run in runs_of(matrix)]


def by_row(matrix: Matrix, work: RunWork[np.ndarray]) -> np.ndarray:
    """A few numbers for each row."""
    return np.concatenate(each_run(matrix, work))


def derived(matrix: Matrix, work: RunWork[csr_array]) -> Matrix:
    """Another matrix, whose rows are made from these."""
    if isinstance(matrix, Remote):
        return matrix.derived(work)
    return work(slice(0, matrix.shape[0]), matrix)


def with_starts(matrix: Matrix, starts: np.ndarray) -> Matrix:
    """The same entries, as rows that start at these places."""
    if isinstance(matrix, Remote):
        return matrix.with_starts(starts)
    shape = len(starts) - 1, matrix.shape[1]
    return csr_array((matrix.data, matrix.indices, starts), shape=shape)


def _chosen(wanted: np.ndarray, rows: slice, run: csr_array) -> csr_array:
    first, last = np.searchsorted(wanted, [rows.start, rows.stop])
    return run[wanted[first:last] - rows.start]
