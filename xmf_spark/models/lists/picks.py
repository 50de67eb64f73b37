"""Factors of who rated what, as in Hu, Koren and Volinsky (2008), on the one solver.

Every pair of user and item counts. An unrated one has target 0 and weight 1; a rated one weighs
more, and its target is higher if the user liked it.
"""

from dataclasses import replace

import numpy as np

from xmf_spark.models.features import principal_directions
from xmf_spark.models.remote import Matrix
from xmf_spark.models.solver import HalfStep, Solver, Term
from xmf_spark.models.sparse import revalued, row_counts, transposed
from xmf_spark.models.terms import Ridge, WeightedError

WIDTH = 32
# The last column is kept for popularity.
RANK = WIDTH - 1
EXTRA_WEIGHT = 6.0
UNLIKED_TARGET = 0.5
# A row's penalty grows with its number of ratings to this power.
PENALTY_GROWTH = 1 / 3


def targets_of(ratings: Matrix, liked_from: float) -> Matrix:
    return revalued(ratings, lambda values: np.where(values >= liked_from, 1, UNLIKED_TARGET))


def raised(targets: Matrix) -> Matrix:
    """Every pair has weight 1 and target 0. These targets, at EXTRA_WEIGHT, add the rest."""
    return revalued(targets, lambda values: values * (1 + 1 / EXTRA_WEIGHT))


def pick_step(
    table: np.ndarray, targets: Matrix, other: np.ndarray, gram: np.ndarray, penalty: float
) -> HalfStep:
    """`gram` is `otherᵀ other`, the sum over pairs as if none were rated. `targets` are raised."""
    ones = np.ones(len(table), np.float32)
    growth = np.maximum(row_counts(targets), 1).astype(np.float32) ** np.float32(PENALTY_GROWTH)
    terms: list[Term] = [
        WeightedError(targets, other, EXTRA_WEIGHT * ones, np.ones(len(other), np.float32)),
        Ridge(gram, ones),
        Ridge(np.float32(penalty) * np.eye(WIDTH, dtype=np.float32), growth),
    ]
    return HalfStep(table, np.arange(RANK), terms)


class Picks:
    """Factors that can be solved further at any penalty, from where they stand."""

    def __init__(self, targets: Matrix) -> None:
        self._by_user, self._by_item = raised(targets), raised(transposed(targets))
        directions = principal_directions(targets, RANK)
        strengths = np.linalg.norm(targets @ directions, axis=0)
        self.users = np.zeros((targets.shape[0], WIDTH), np.float32)
        self.items = np.zeros((targets.shape[1], WIDTH), np.float32)
        self.items[:, : len(strengths)] = directions * np.sqrt(strengths)
        typical = np.mean(
            [
                np.average(n**PENALTY_GROWTH, weights=n)
                for n in map(row_counts, (targets, self._by_item))
            ]
        )
        self.full_penalty = float(strengths[0] * (1 + EXTRA_WEIGHT) / typical)
        """Roughly the penalty at which even the strongest factor vanishes."""

    def solve(self, penalty: float, sweeps: int, solver: Solver) -> None:
        """It ends with the users, so that each is exactly what their ratings make of the items."""
        for half in range(2 * sweeps + 1):
            if half % 2:
                step = self.items, self._by_item, self.users, self.users.T @ self.users
            else:
                step = self.users, self._by_user, self.items, self.items.T @ self.items
            solver.sweep([replace(pick_step(*step, penalty), may_stop_short=half < 2 * sweeps)])
