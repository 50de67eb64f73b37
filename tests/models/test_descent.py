from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.models.plain import planted
from xmf_spark.models import descent
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import is_wide, mf, mf_started_narrow
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.solver import HalfStep, Solver
from xmf_spark.models.terms import Ridge, SquaredError, WeightedError

ROWS, COLUMNS, WIDTH = 21, 150, 24
FREE = np.r_[2:19, 20]


def problem(is_weighted):
    """A step, and each row's A and b in float64. Rows have from no entries to all of them."""
    random = np.random.default_rng(0)
    table = random.standard_normal((ROWS, WIDTH), np.float32)
    other = random.standard_normal((COLUMNS, WIDTH), np.float32) + np.float32(0.3)
    seen = random.random((ROWS, COLUMNS)) < np.linspace(0, 1, ROWS)[:, None] ** 2
    dense = (seen * random.normal(size=seen.shape)).astype(np.float32)
    own, theirs, shares = (
        random.uniform(1, 3, n).astype(np.float32) for n in (ROWS, COLUMNS, ROWS)
    )
    ridges = [Ridge(np.diag(np.geomspace(2, 500, WIDTH, dtype=np.float32)), shares)]
    error, weights = SquaredError(csr_array(dense), other), seen * 1.0
    if is_weighted:
        error = WeightedError(csr_array(dense), other, own, theirs)
        weights *= np.outer(own, theirs)
        ridges.append(Ridge(other[:30].T @ other[:30], own))
    grams = np.einsum("rc,ci,cj->rij", weights, other, other)
    grams += sum(ridge.weights[:, None, None] * ridge.penalty for ridge in ridges)
    step = HalfStep(table, FREE, [error, *ridges], may_stop_short=True)
    return step, grams, (weights * dense) @ other


def plain_descent(gram, pull, row, steps):
    """Textbook conjugate gradients with Jacobi's preconditioner."""
    row, inner = row.astype(np.float64), gram[np.ix_(FREE, FREE)]
    residual = (pull - gram @ row)[FREE]
    direction = residual / np.diag(inner)
    first = size = residual @ direction
    for _ in range(steps):
        length = size / (direction @ inner @ direction)
        row[FREE] += length * direction
        residual -= length * inner @ direction
        last, size = size, residual @ (residual / np.diag(inner))
        if size <= descent.ENOUGH * first:
            break
        direction = residual / np.diag(inner) + size / last * direction
    return row


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_short_solve_equals_textbook_conjugate_gradients(is_weighted):
    step, grams, pulls = problem(is_weighted)
    before = step.table.copy()
    Solver().sweep([step])
    rows = zip(grams, pulls, before, strict=True)
    expected = [plain_descent(*row, descent.MOST_STEPS) for row in rows]
    np.testing.assert_allclose(step.table, expected, atol=1e-4)
    assert np.delete(step.table, FREE, 1).tobytes() == np.delete(before, FREE, 1).tobytes()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_short_solves_end_at_the_exact_one_and_stay_there(is_weighted):
    step = problem(is_weighted)[0]
    exact = replace(step, table=step.table.copy(), may_stop_short=False)
    Solver().sweep([exact, step])
    assert np.abs(step.table - exact.table).max() > 0.01
    Solver().sweep([step] * 200)
    np.testing.assert_allclose(step.table, exact.table, atol=1e-4)


def test_chunks_and_threads_do_not_change_a_bit_of_a_short_solve():
    whole, cut = problem(True)[0], problem(True)[0]
    whole.solve(slice(0, ROWS))
    with Solver(threads=3) as solver:
        solver.each(cut.solve, [slice(row, row + 1) for row in range(ROWS)])
    assert cut.table.tobytes() == whole.table.tobytes()


def test_a_ridge_with_centres_is_solved_exactly():
    step = problem(False)[0]
    terms = [step.terms[0], replace(step.terms[1], centres=np.ones_like(step.table))]
    short, exact = (HalfStep(step.table.copy(), FREE, terms, may) for may in (True, False))
    Solver().sweep([short, exact])
    assert short.table.tobytes() == exact.table.tobytes()


@pytest.mark.parametrize("text_dims", [0, 2])
def test_a_narrow_start_saves_wide_sweeps_and_ends_at_the_same_loss(text_dims):
    data, layout = planted(text_dims=text_dims), Layout(text_dims, 27)
    penalties = Penalties(taste=3.0, text=4.0)

    def losses(fit):
        users, items = fit.steps
        for sweeps in (1, 60):
            fit.run(Solver(), sweeps)
            ridge = items.terms[1].loss(slice(None), items.table)
            yield users.loss(slice(0, len(users.table)), users.table).sum() + ridge.sum()

    assert is_wide(layout)
    started = mf_started_narrow(data, layout, penalties, 0, Solver())
    (early, late), plain = losses(started), list(losses(mf(data, layout, penalties, 0)))
    assert early - late < 0.5 * (plain[0] - late)
    assert late == pytest.approx(plain[1], rel=1e-3)
    assert started.steps[0].table[:, layout.text].tobytes() == data.text_factors.tobytes()
