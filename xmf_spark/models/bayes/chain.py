"""The Gibbs sampler. Its sweeps are the solver's, with each row drawn instead of solved.

    liking(u, i) ~ Normal(user · item, 1 / (sureness_u sureness_i))
    rating(u, i) = the level in whose band the liking lies
    a row's free columns ~ Normal(a regression on its features, a variance for each column)

Every variance, sureness and penalty is drawn too, so there is nothing to tune.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.bayes.likings import Likings
from xmf_spark.models.layout import Layout
from xmf_spark.models.levels import Levels
from xmf_spark.models.regression import Regression
from xmf_spark.models.remote import Matrix, derived
from xmf_spark.models.solver import HalfStep, Solver
from xmf_spark.models.sparse import row_counts
from xmf_spark.models.terms import Ridge

# How many ratings' worth of belief says that a user, or an item, is as noisy as the average one.
USER_BELIEF, ITEM_BELIEF = 16.0, 32.0
# In likings, whose variance over all ratings is about 1.
STARTING_PRECISION = 3.0
STARTING_VARIANCE = 1 / 8
STARTING_TASTE_VARIANCE = 0.1
STARTING_TEXT_VARIANCE = 0.0005
# How many rows' worth of belief stands behind a column's starting variance.
VARIANCE_BELIEF = 16.0


class Side:
    """Users or items, all of whom have ratings: their rows, and the prior that they share."""

    def __init__(
        self,
        table: np.ndarray,
        free: np.ndarray,
        ratings: Matrix,
        regression: Regression,
        layout: Layout,
    ) -> None:
        self.table, self.free, self.regression = table, free, regression
        self.counts = row_counts(ratings)
        self.sureness = np.ones(len(table), np.float32)
        text = int(np.sum(free < layout.text_dims))
        kinds = slice(0, text), slice(text, len(free) - 1), slice(len(free) - 1, len(free))
        self.kinds = [kind for kind in kinds if kind.stop > kind.start]
        self._guess = np.full(len(free), STARTING_TASTE_VARIANCE)
        self._guess[:text], self._guess[-1] = STARTING_TEXT_VARIANCE, STARTING_VARIANCE
        self.variances = self._guess
        width = table.shape[1]
        self.ridge = Ridge(
            np.zeros((width, width), np.float32), np.ones_like(self.sureness), np.zeros_like(table)
        )
        self.ridge.penalty[free, free] = 1 / self.variances

    def redraw_prior(self, random: np.random.Generator) -> None:
        assert self.ridge.centres is not None
        rows = self.table[:, self.free]
        self.regression.draw(rows, self.variances, self.kinds, random)
        self.ridge.centres[:, self.free] = centres = self.regression.fitted()
        rows -= centres
        squares = np.einsum("ri,ri->i", rows, rows) + VARIANCE_BELIEF * self._guess
        self.variances = squares / random.chisquare(len(rows) + VARIANCE_BELIEF, len(squares))
        self.ridge.penalty[self.free, self.free] = 1 / self.variances


class Chain:
    def __init__(
        self,
        ratings: tuple[Matrix, Matrix],
        levels: Levels,
        text_factors: np.ndarray,
        regressions: tuple[Regression, Regression],
        layout: Layout,
        seed: int,
    ) -> None:
        """The pairs are by user, then by item."""
        self._random, self._count = np.random.default_rng([seed, 1]), ratings[0].nnz
        users, items = layout.new_users(text_factors), layout.new_items(ratings[0].shape[1], seed)
        self.users = Side(users, layout.free_for_users, ratings[0], regressions[0], layout)
        self.items = Side(items, layout.free_for_items, ratings[1], regressions[1], layout)
        self.precision, self._halves = STARTING_PRECISION, []
        for side, other, own, belief in (
            (self.users, self.items, ratings[0], USER_BELIEF),
            (self.items, self.users, ratings[1], ITEM_BELIEF),
        ):
            # From a narrower start the variances shrink at once, and take long to grow again.
            draws = self._random.standard_normal((len(side.table), len(side.free)))
            side.table[:, side.free] = draws * np.sqrt(side.variances)
            likings = Likings(
                derived(own, partial(_bands, levels)),
                levels.edges,
                other.table,
                other.sureness,
                belief,
                side.sureness,
                squares=np.zeros_like(side.sureness),
                chi_squares=np.zeros_like(side.sureness),
            )
            self._halves.append(
                (side, likings, HalfStep(side.table, side.free, [likings, side.ridge]))
            )

    @property
    def user_precisions(self) -> np.ndarray:
        return self.precision * self.users.sureness

    def sweep(self, solver: Solver) -> None:
        random = self._random
        for side, likings, step in self._halves:
            likings.key, key = random.integers(2**62, size=2).tolist()
            likings.precision = self.precision
            likings.chi_squares[:] = random.chisquare(likings.belief + side.counts)
            solver.fill(step, partial(step.draw, key), side.table, side.sureness, likings.squares)
            side.redraw_prior(random)
            # These errors are from before the rows moved. So many ratings pin the precision down
            # that a second pass for fresh ones would buy nothing.
            total = np.einsum("r,r", likings.squares, side.sureness, dtype=np.float64)
            self.precision = float(random.chisquare(2 + self._count) / (1 + total))


def _bands(levels: Levels, _: slice, run: csr_array) -> csr_array:
    return csr_array((levels.bands(run.data), run.indices, run.indptr), shape=run.shape)
