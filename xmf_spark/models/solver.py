"""The one alternating solver.

A model is a list of half-steps. Each names a table of factors, the columns that it may change, and
the terms of the loss that involve them. For every row the terms add up to `A x = b`, and the free
coordinates are solved with the others held: `A_ff x_f = b_f - A_fD D`. Where a term is not
quadratic that is a Newton step, which is halved for as long as it would raise the row's loss.
Wide rows that `may_stop_short` take a few steps of conjugate gradients instead.
A Bayesian fit draws each row, with the same Cholesky factor, instead of taking its mean.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from xmf_spark.kernels.cholesky import solve_free
from xmf_spark.kernels.draws import normal_rows
from xmf_spark.models.descent import Descent
from xmf_spark.models.remote import cut

# A chunk's equations should stay in the processor's cache between building and solving them.
CHUNK_CELLS = 200_000
# Chunks are also cut by entries, so that threads share a half-step evenly.
CHUNK_ENTRIES = 150_000
MOST_HALVINGS = 6
# A loss that rises by less than this share has only been rounded differently.
ROUNDING = 1e-6
# Adler's overrelaxation: a draw lands on the far side of the mean from the last one, by this much.
# It has the same law as an independent draw, and the chain needs several times fewer.
OVERSHOOT = 0.85
_NO_NOISE = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Equations:
    """`A x = b` for a run of rows. Only A's lower triangle counts."""

    rows: slice
    gram: np.ndarray
    pull: np.ndarray

    @property
    def symmetric_gram(self) -> np.ndarray:
        return np.tril(self.gram) + np.tril(self.gram, -1).transpose(0, 2, 1)


class Term(Protocol):
    """One part of the loss, as a function of the rows of one table."""

    @property
    def is_quadratic(self) -> bool: ...

    @property
    def starts(self) -> np.ndarray | None:
        """Where each row's entries start, if the term's work goes by entries."""

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        """Add half the term's curvature to A, and to b what makes `2 (A x - b)` its gradient."""

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        """The term for each of the rows, if they held `values`."""


@dataclass(frozen=True)
class HalfStep:
    table: np.ndarray
    free: np.ndarray
    terms: Sequence[Term]
    may_stop_short: bool = False
    """Whether a later sweep carries on from this one, so that `solve` need not be exact."""

    @cached_property
    def _descent(self) -> Descent | None:
        return Descent.of(self.terms, self.table.shape[1]) if self.may_stop_short else None

    @cached_property
    def load(self) -> np.ndarray:
        """The work of all the rows before each row, in chunks."""
        rows, width = self.table.shape
        load = np.arange(rows + 1) * ((width if self._descent else width * width) / CHUNK_CELLS)
        for term in self.terms:
            if term.starts is not None:
                load += term.starts / CHUNK_ENTRIES
        return load

    @cached_property
    def chunks(self) -> list[slice]:
        return cut(self.load, slice(0, len(self.table)), 1)

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        fixed = np.setdiff1d(np.arange(self.table.shape[1]), self.free)
        return self.free.astype(np.uint32), fixed.astype(np.uint32)

    def equations(self, rows: slice) -> Equations:
        current = self.table[rows]
        count, width = current.shape
        gram = np.zeros((count, width, width), np.float32)
        equations = Equations(rows, gram, np.zeros((count, width), np.float32))
        for term in self.terms:
            term.add_to(equations, current)
        return equations

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        return np.sum([term.loss(rows, values) for term in self.terms], axis=0)

    def solve(self, rows: slice) -> None:
        if self._descent:
            self._descent.improve(rows, self.table[rows], self._columns[0])
            return
        equations, values = self.equations(rows), self.table[rows]
        before = None if all(term.is_quadratic for term in self.terms) else values.copy()
        solve_free(equations.gram, equations.pull, *self._columns, values, _NO_NOISE)
        if before is not None:
            self._shorten(rows, before, values)

    def draw(self, key: int, rows: slice) -> None:
        """Draw the rows from `exp(-loss / 2)`, for quadratic terms. The key decides the draw."""
        equations, values = self.equations(rows), self.table[rows]
        before, spread = values.copy(), ((1 - OVERSHOOT) / (1 + OVERSHOOT)) ** 0.5
        noise = normal_rows(key, rows.start, len(values), len(self.free), spread)
        solve_free(equations.gram, equations.pull, *self._columns, values, noise)
        values += np.float32(OVERSHOOT) * (values - before)

    def _shorten(self, rows: slice, before: np.ndarray, values: np.ndarray) -> None:
        ceiling = self.loss(rows, before) * (1 + ROUNDING)
        for share in [0.5] * MOST_HALVINGS + [0.0]:
            worse = np.flatnonzero(self.loss(rows, values) > ceiling)
            if not len(worse):
                return
            cells = np.ix_(worse, self.free)
            values[cells] = before[cells] + share * (values[cells] - before[cells])


class Solver:
    """Runs half-steps on a number of threads. The result does not depend on that number."""

    def __init__(self, threads: int = 1) -> None:
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def sweep(self, steps: Sequence[HalfStep]) -> None:
        for step in steps:
            if len(step.free):
                self.fill(step, step.solve, step.table)

    def fill(self, step: HalfStep, work: Callable[[slice], None], *results: np.ndarray) -> None:
        """Do `work` on all of the step's rows. It may change only those rows of the `results`."""
        self.each(work, step.chunks)

    def near_data[Result](self, work: Callable[[], Result]) -> Result:
        """Do something that reads the entries of the steps' matrices."""
        return work()

    def each(self, work: Callable[[slice], None], chunks: list[slice]) -> None:
        run = self._pool.map if self._pool and len(chunks) > 1 else map
        list(run(work, chunks))
