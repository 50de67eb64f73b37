"""A model set up on some data: what the solver should do, and how to read the result."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from xmf_spark.models.factors import Factors
from xmf_spark.models.solver import HalfStep, Solver
from xmf_spark.models.user_prior import UserPrior


@dataclass(frozen=True)
class Problem:
    steps: list[HalfStep]
    factors: Callable[[], Factors]
    """The tables as they now stand, without rows for unknown ids."""

    text_steps: list[HalfStep]
    """The steps whose tables hold D."""

    is_solved: np.ndarray
    """For each user, whether the loss says anything about them."""

    user_prior: UserPrior
    after_sweep: Callable[[], None] = lambda: None

    def run(self, solver: Solver, sweeps: int) -> None:
        for _ in range(sweeps):
            solver.sweep(self.steps)
            self.after_sweep()
