"""The ratings' term in a Gibbs half-step."""

from dataclasses import dataclass

import numpy as np

from xmf_spark.kernels.draws import draw_likings
from xmf_spark.models.remote import Matrix
from xmf_spark.models.solver import Equations
from xmf_spark.models.terms import Entries


@dataclass
class Likings:
    """Draws a row's likings, then its sureness, and adds `Σ weight · (x · other - liking)²`.

    The likings are drawn afresh each time, so no task keeps anything that a retry would lack.
    """

    bands: Matrix
    edges: np.ndarray
    other: np.ndarray
    other_sureness: np.ndarray
    belief: float
    """How many ratings' worth of belief says that a row is as noisy as the average one."""

    sureness: np.ndarray
    squares: np.ndarray
    """Each row's squared errors, weighted by the other side's sureness."""

    chi_squares: np.ndarray
    """A draw for each row, with `belief` plus its number of ratings for degrees of freedom."""

    key: int = 0
    precision: float = 1.0
    is_quadratic = True

    @property
    def starts(self) -> np.ndarray:
        return self.bands.indptr

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        rows, precision = equations.rows, np.float32(self.precision)
        entries = Entries.of(self.bands, rows)
        likings, self.squares[rows] = draw_likings(
            self.key,
            entries.span.start,
            entries.starts,
            entries.columns,
            entries.targets,
            self.edges,
            entries.products(current, self.other),
            precision * self.sureness[rows],
            self.other_sureness,
        )
        self.sureness[rows] = self.chi_squares[rows] / (
            self.belief + precision * self.squares[rows]
        )
        weights = precision * self.sureness[rows], self.other_sureness
        entries.add_to(equations, *entries.weighed(likings, *weights), self.other)

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        raise TypeError("A draw is never shortened, so its loss is never needed.")
