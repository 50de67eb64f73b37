"""Tight coupling: the rating loss, plus α times the SDAE's own loss, also trains the encoder."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.data import DomainData
from xmf_spark.models.problem import Problem
from xmf_spark.models.remote import by_row
from xmf_spark.models.solver import HalfStep, Solver
from xmf_spark.models.sparse import row_counts
from xmf_spark.models.terms import Ridge
from xmf_spark.text.sdae import Sdae

ROUNDS = 4
SWEEPS_PER_ROUND = 2
USERS_PER_ROUND = 2048
BATCH = 128


def couple(problem: Problem, data: DomainData, alpha: float, seed: int, solver: Solver) -> Sdae:
    """Alternate encoder steps with sweeps, on a solved problem. Returns the new encoder."""
    # torch takes seconds to import, and no other fit needs it.
    from xmf_spark.text.sdae_tuning import SdaeTuner

    assert data.sdae is not None and data.word_counts is not None
    tuner, sdae = SdaeTuner(data.sdae, seed), data.sdae
    authors = np.flatnonzero(data.has_posts)
    raters = authors[row_counts(data.ratings)[authors] > 0]
    random = np.random.default_rng([seed, ROUNDS])
    for _ in range(ROUNDS):
        curvature, slope = loss_in_text_factors(problem, data.text_dims, solver)
        chosen = random.permutation(raters)[:USERS_PER_ROUND]
        word_counts = data.word_counts[chosen]
        for start in range(0, len(chosen), BATCH):
            users = chosen[start : start + BATCH]
            gradient = partial(text_gradient, curvature[users], slope[users])
            tuner.step(word_counts[start : start + BATCH], gradient, alpha)
        sdae = tuner.sdae()
        text_factors = by_row(data.word_counts, partial(_encoded, sdae))[authors]
        for step in problem.text_steps:
            step.table[authors, : data.text_dims] = text_factors
        problem.run(solver, SWEEPS_PER_ROUND)
    return sdae


def _encoded(sdae: Sdae, _: slice, word_counts: csr_array) -> np.ndarray:
    return sdae.encode(word_counts)


def loss_in_text_factors(
    problem: Problem, dims: int, solver: Solver
) -> tuple[np.ndarray, np.ndarray]:
    """A user's loss as a quadratic in D, all else held: its gradient is curvature·D + slope."""
    count = len(problem.is_solved)
    curvature, slope = (
        np.zeros((count, dims, dims), np.float32),
        np.zeros((count, dims), np.float32),
    )

    def add(step: HalfStep, rows: slice) -> None:
        equations = step.equations(rows)
        gram = equations.symmetric_gram[:, :dims]
        held = np.einsum("rij,rj->ri", gram[:, :, dims:], step.table[rows, dims:])
        curvature[rows] += 2 * gram[:, :, :dims]
        slope[rows] += 2 * (held - equations.pull[:, :dims])

    for step in problem.text_steps:
        # The ridge is no part of it: D is never penalised.
        errors = replace(step, terms=[term for term in step.terms if not isinstance(term, Ridge)])
        solver.fill(errors, partial(add, errors), curvature, slope)
    return curvature, slope


def text_gradient(curvature: np.ndarray, slope: np.ndarray, text_factors: np.ndarray) -> np.ndarray:
    return np.einsum("rij,rj->ri", curvature, text_factors) + slope
