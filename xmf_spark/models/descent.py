"""Conjugate gradients for wide rows, in place of an exact solve that the next sweep would undo.

Each row starts where it stands, and its loss never rises. Only the exact solution stays put, so
the sweeps have the same fixed points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from xmf_spark.kernels.conjugate_gradients import descend

# Narrower rows are solved exactly in about the same time.
LEAST_WIDTH = 24
MOST_STEPS = 3
# The share of its squared slope at which a row needs no further step.
ENOUGH = 0.01
_ALL_ONES = np.empty(0, np.float32)


@runtime_checkable
class _Squares(Protocol):
    other: np.ndarray

    def weighed(self, rows: slice) -> tuple[Any, np.ndarray | None, np.ndarray]: ...


@runtime_checkable
class _Penalty(Protocol):
    penalty: np.ndarray
    weights: np.ndarray
    centres: np.ndarray | None


@dataclass(frozen=True)
class Descent:
    squares: _Squares
    ridges: list[_Penalty]

    @classmethod
    def of(cls, terms: Sequence[object], width: int) -> Descent | None:
        """None unless it pays, and the terms are one sum of squares with ridges about zero."""
        squares = [term for term in terms if isinstance(term, _Squares)]
        ridges = [term for term in terms if isinstance(term, _Penalty) and term.centres is None]
        suits = len(squares) == 1 and 0 < len(ridges) == len(terms) - 1
        return cls(squares[0], ridges) if suits and width >= LEAST_WIDTH else None

    def improve(self, rows: slice, values: np.ndarray, free: np.ndarray) -> None:
        entries, weights, pulls = self.squares.weighed(rows)
        descend(
            values,
            free,
            entries.starts,
            entries.columns,
            _ALL_ONES if weights is None else weights,
            pulls,
            self.squares.other,
            np.array([ridge.penalty for ridge in self.ridges]),
            np.array([ridge.weights[rows] for ridge in self.ridges]),
            MOST_STEPS,
            ENOUGH,
        )
