import numpy as np
import pytest

from tests.models.plain import plain_mf, planted, standardised
from xmf_spark.models import descent, solver
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import mf
from xmf_spark.models.penalised import Recipe
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.solver import Solver

PENALTIES = Penalties(user_bias=2.0, item_bias=3.0, taste=1.5, text=5.0)


def fit_mf(data, layout, penalties, sweeps, seed, solver):
    return Recipe(mf, layout, sweeps, "zero", seed).fit(data, penalties, solver)[0]


@pytest.mark.parametrize(
    ("text_dims", "taste_dims"), [(0, 0), (0, 5), (3, 2), (3, 0), (2, 13), (3, 29)]
)
def test_the_fast_solver_equals_a_plain_numpy_one(text_dims, taste_dims, monkeypatch):
    monkeypatch.setattr(descent, "LEAST_WIDTH", np.inf)
    monkeypatch.setattr("xmf_spark.models.mf.NARROW_SHARE", 0)
    data, layout = planted(text_dims=text_dims), Layout(text_dims, taste_dims)
    factors = fit_mf(data, layout, PENALTIES, sweeps=4, seed=1, solver=Solver())
    start = layout.new_items(data.ratings.shape[1], seed=1)[:, layout.taste]
    expected = plain_mf(data, start, PENALTIES, sweeps=4)
    products, rated = factors.users[:-1] @ factors.items[:-1].T, np.unique(data.ratings.indices)
    np.testing.assert_allclose(products[:, rated], expected[:, rated], atol=2e-4)


def test_wide_rows_stop_short_and_still_end_near_the_plain_fit():
    data, layout = planted(text_dims=3), Layout(3, 29)
    assert all(step._descent for step in mf(data, layout, PENALTIES, seed=1).steps)
    factors = fit_mf(data, layout, PENALTIES, sweeps=15, seed=1, solver=Solver())
    start = layout.new_items(data.ratings.shape[1], seed=1)[:, layout.taste]
    gaps = factors.users[:-1] @ factors.items[:-1].T - plain_mf(data, start, PENALTIES, sweeps=15)
    assert gaps[:, np.unique(data.ratings.indices)].std() < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_at_fixed_penalties_the_loss_never_rises(seed):
    data, layout = planted(seed), Layout(2, 4)
    targets, seen = standardised(data)
    steps = mf(data, layout, PENALTIES, seed).steps

    def loss():
        users, items = (step.table.astype(np.float64) for step in steps)
        return (
            np.sum((users @ items.T - targets)[seen] ** 2)
            + PENALTIES.taste * (np.sum(users[:, 2:6] ** 2) + np.sum(items[:, 2:6] ** 2))
            + PENALTIES.text * np.sum(items[:, :2] ** 2)
            + PENALTIES.user_bias * np.sum(users[:, 6] ** 2)
            + PENALTIES.item_bias * np.sum(items[:, 7] ** 2)
        )

    losses = [loss()]
    for step in steps * 20:
        Solver().sweep([step])
        losses.append(loss())
    assert np.all(np.diff(losses) <= 0)
    assert losses[-1] < losses[0] / 2


def test_threads_and_chunks_do_not_change_a_single_bit(monkeypatch):
    data = planted()
    alone = fit_mf(data, Layout(2, 9), PENALTIES, sweeps=5, seed=0, solver=Solver())
    monkeypatch.setattr(solver, "CHUNK_ENTRIES", 37)
    with Solver(threads=3) as threaded:
        shared = fit_mf(data, Layout(2, 9), PENALTIES, sweeps=5, seed=0, solver=threaded)
    assert shared.users.tobytes() == alone.users.tobytes()
    assert shared.items.tobytes() == alone.items.tobytes()


def test_an_item_that_everyone_rated_is_solved_accurately():
    data = planted(users=60_000, items=6, density=1.0)
    targets, seen = standardised(data)
    _, items = mf(data, Layout(2, 0), PENALTIES, seed=0).steps
    Solver().sweep([items])
    design = np.column_stack([data.text_factors, np.ones(60_000)])[seen[:, 0]]
    expected = np.linalg.lstsq(design, targets[seen[:, 0], 0])[0]
    np.testing.assert_allclose(items.table[0, items.free], expected, atol=1e-4)
