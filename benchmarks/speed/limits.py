"""How close the solver's and the lists' kernels come to this machine's float32 GEMM, on one core.

Only the arithmetic that the result needs is counted: no padding, and half of a symmetric matrix.
"""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from xmf_spark.kernels.conjugate_gradients import descend
from xmf_spark.kernels.products import as_panels, largest_products
from xmf_spark.models.descent import MOST_STEPS
from xmf_spark.models.layout import Layout
from xmf_spark.models.solver import HalfStep, Solver
from xmf_spark.models.terms import Ridge, SquaredError

GEMM_SIZE, LISTED_USERS, LIST_LENGTH, REPEATS = 1024, 2000, 10, 5

Work = tuple[Callable[[], object], float]
"""What to run, and its count of multiplications and additions."""


def _table(rows: int, width: int) -> np.ndarray:
    """Rows of one length, so that a top-k search can skip none."""
    table = np.random.default_rng(rows).standard_normal((rows, width), np.float32)
    return table / np.linalg.norm(table, axis=1, keepdims=True)


def _exact_step(ratings: csr_array, rank: int) -> Work:
    layout, size = Layout(0, rank), rank + 1
    users, items = (_table(count, layout.width) for count in ratings.shape)
    ridge = Ridge(layout.diagonal(1, 1, 1), np.ones(len(users), np.float32))
    step = HalfStep(users, layout.free_for_users, [SquaredError(ratings, items), ridge])
    operations = ratings.nnz * size * (size + 3) + len(users) * size**3 / 3
    return partial(Solver().sweep, [step]), operations


def _short_step(ratings: csr_array, rank: int) -> Work:
    """Every row takes all its steps, so that they can be counted."""
    layout = Layout(0, rank)
    users, items = (_table(count, layout.width) for count in ratings.shape)
    entries = ratings.indptr, ratings.indices, np.empty(0, np.float32), ratings.data, items
    ridge = layout.diagonal(1, 1, 1)[None], np.ones((1, len(users)), np.float32)
    free = layout.free_for_users.astype(np.uint32)
    operations = ratings.nnz * (rank + 1) * (4 * (MOST_STEPS + 1) + 2)
    return lambda: descend(users.copy(), free, *entries, *ridge, MOST_STEPS, 0.0), operations


def _top_k(ratings: csr_array, width: int) -> Work:
    rated = ratings[:LISTED_USERS]
    users, items = (as_panels(_table(count, width)) for count in rated.shape)
    run = partial(largest_products, users, items, rated.indptr, rated.indices, LIST_LENGTH)
    return run, 2 * width * rated.shape[0] * rated.shape[1]


def _rate(work: Work) -> float:
    return (
        work[1]
        / min(timeit.repeat(work[0], timer=time.thread_time, number=1, repeat=REPEATS))
        / 1e9
    )


def report_limits(ratings: csr_array) -> None:
    square = _table(GEMM_SIZE, GEMM_SIZE)
    with threadpool_limits(1, "blas"):
        gemm = _rate((partial(np.matmul, square, square), 2 * GEMM_SIZE**3))
    print(f"kernels on one core, where float32 GEMM reaches {gemm:.0f} GFLOP/s")
    for name, work in {
        "exact half-step, rank 5": _exact_step(ratings, 5),
        "exact half-step, rank 13": _exact_step(ratings, 13),
        "conjugate gradients, rank 32": _short_step(ratings, 32),
        "conjugate gradients, rank 64": _short_step(ratings, 64),
        "top 10, width 32, none skipped": _top_k(ratings, 32),
    }.items():
        rate = _rate(work)
        print(f"  {name:<32}{rate:9.0f} GFLOP/s {rate / gemm:5.0%}", flush=True)
