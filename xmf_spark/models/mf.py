"""Matrix factorisation with biases: `rating ≈ mean + b_u + b_i + D_u·L_i + B_u·R_i`."""

import numpy as np

from xmf_spark.kernels.draws import normal_rows
from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.layout import STARTING_SPREAD, Layout
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.problem import Problem
from xmf_spark.models.remote import Matrix
from xmf_spark.models.solver import HalfStep, Solver
from xmf_spark.models.sparse import row_counts
from xmf_spark.models.terms import Ridge, SquaredError
from xmf_spark.models.user_prior import UserPrior

NARROW_SWEEPS = 3
# A narrow start pays where it cuts the rows to this share of their width.
NARROW_SHARE = 1 / 3


def mf(data: DomainData, layout: Layout, penalties: Penalties, seed: int) -> Problem:
    users = layout.new_users(data.text_factors)
    return _problem(data, layout, penalties, users, layout.new_items(data.ratings.shape[1], seed))


def is_wide(layout: Layout) -> bool:
    return layout.narrowed.width <= NARROW_SHARE * layout.width


def mf_started_narrow(
    data: DomainData, layout: Layout, penalties: Penalties, seed: int, solver: Solver
) -> Problem:
    """The first sweeps find little but biases and the strongest factors, as narrow rows can."""
    narrow = mf(data, layout.narrowed, penalties, seed)
    narrow.run(solver, NARROW_SWEEPS)
    users, items = (layout.widened(step.table) for step in narrow.steps)
    added = items[:, layout.narrowed.rank : layout.rank]
    key = int(np.random.default_rng(seed).integers(2**62))
    added[:] = normal_rows(key, 0, *added.shape, STARTING_SPREAD)
    return _problem(data, layout, penalties, users, items)


def _problem(
    data: DomainData, layout: Layout, penalties: Penalties, users: np.ndarray, items: np.ndarray
) -> Problem:
    by_user, by_item = data.standardised

    def step(
        table: np.ndarray, free: np.ndarray, targets: Matrix, other: np.ndarray, bias: float
    ) -> HalfStep:
        penalty = layout.diagonal(penalties.text, penalties.taste, bias)
        ridge = Ridge(penalty, np.ones(len(table), np.float32))
        return HalfStep(table, free, [SquaredError(targets, other), ridge], may_stop_short=True)

    user_step = step(users, layout.free_for_users, by_user, items, penalties.user_bias)
    item_step = step(items, layout.free_for_items, by_item, users, penalties.item_bias)
    return Problem(
        steps=[user_step, item_step],
        factors=lambda: Factors(users, items, data.mean, data.deviation, data.scale),
        text_steps=[user_step],
        is_solved=row_counts(data.ratings) > 0,
        user_prior=UserPrior(
            layout,
            user_step.free,
            layout.diagonal(penalties.text, penalties.taste, penalties.user_bias),
        ),
    )
