"""Solving many small systems at once, one per SIMD lane."""

import numpy as np

from xmf_spark.kernels.simd import (
    LANES,
    kernel,
    load,
    load_tile,
    maximum,
    offsets_at,
    repeated,
    splat,
    sqrt,
    store,
    store_tile,
    strided,
    transposed,
)

# Rounding can eat a pivot when the penalty is tiny beside the data. This share of it always stays.
PIVOT_FLOOR = 1e-6


@kernel
def solve_free(
    gram: np.ndarray,
    pull: np.ndarray,
    free: np.ndarray,
    fixed: np.ndarray,
    table: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Set table[:, free] to the x of `A_ff x = b_f - A_fD table[:, fixed]`, row by row.

    `free` and `fixed` are ascending column numbers. The fixed columns are only read. `noise` is
    empty, or (rows, free) standard normals, which make x a draw with covariance `A_ff⁻¹`.
    """
    size, width = len(free), table.shape[1]
    # A's rows, then b, then the table's row.
    whole = np.empty((width + 2, width, LANES), np.float32)
    # A_ff by columns. The right-hand side rides along as a last row, so factoring also substitutes
    # forwards. The rows of zeros after it let a tile start at any row.
    work = np.zeros((size, size + LANES, LANES), np.float32)
    offsets = np.empty(2 * LANES, np.int64)
    for first in range(0, len(table), LANES):
        for lane in range(LANES):
            offsets[lane] = min(first + lane, len(table) - 1) * width
            offsets[LANES + lane] = offsets[lane] * width
        _spread_over_lanes(gram, pull, table, offsets, whole)
        _take_free(whole, free, fixed, work)
        _factor(work)
        # Unsigned indexes spare numba its check for negative ones.
        for lane in range(np.uint64(max(min(LANES, len(noise) - first), 0))):
            for i in range(np.uint64(size)):
                work[i, size, lane] += noise[np.uint64(first) + lane, i]
        _substitute_back(work)
        for lane in range(np.uint64(min(LANES, len(table) - first))):
            for i in range(np.uint64(size)):
                table[np.uint64(first) + lane, free[i]] = work[i, size, lane]


@kernel
def _spread_over_lanes(
    gram: np.ndarray, pull: np.ndarray, table: np.ndarray, offsets: np.ndarray, whole: np.ndarray
) -> None:
    width = table.shape[1]
    rows, grams = offsets_at(offsets, 0), offsets_at(offsets, LANES)
    for i in range(width):
        for cell in range(i * width, i * width + i + 1, LANES):
            store_tile(whole, cell * LANES, transposed(load_tile(gram, grams, cell)))
    for j in range(0, width, LANES):
        store_tile(whole, (width * width + j) * LANES, transposed(load_tile(pull, rows, j)))
        store_tile(whole, ((width + 1) * width + j) * LANES, transposed(load_tile(table, rows, j)))


@kernel
def _take_free(whole: np.ndarray, free: np.ndarray, fixed: np.ndarray, work: np.ndarray) -> None:
    width, (size, height, _) = whole.shape[1], work.shape
    for j in range(np.uint64(size)):
        column, top = np.int64(free[j]), np.int64(j) * height
        for i in range(j, np.uint64(size)):
            cell = load(whole, (free[i] * width + column) * LANES)
            store(work, (top + np.int64(i)) * LANES, cell)
        rest = load(whole, (width * width + column) * LANES)
        for held in fixed:
            cell = load(whole, (max(column, held) * width + min(column, held)) * LANES)
            rest = rest - cell * load(whole, ((width + 1) * width + held) * LANES)
        store(work, (top + size) * LANES, rest)


@kernel
def _factor(work: np.ndarray) -> None:
    """Replace A by its Cholesky factor, with the diagonal inverted."""
    size, stride, rows = len(work), work.shape[1] * LANES, strided(LANES)
    for j in range(size):
        column, pivot = j * stride, j * stride + j * LANES
        floor = splat(PIVOT_FLOOR) * load(work, pivot)
        for i in range(j * LANES, (size + 1) * LANES, LANES * LANES):
            rest = load_tile(work, rows, column + i)
            for k in range(j):
                left = load_tile(work, rows, k * stride + i)
                rest = rest - left * repeated(load(work, k * stride + j * LANES))
            store_tile(work, column + i, rest)
        inverse = splat(1.0) / sqrt(maximum(load(work, pivot), floor))
        for i in range(j * LANES, (size + 1) * LANES, LANES * LANES):
            store_tile(work, column + i, load_tile(work, rows, column + i) * repeated(inverse))
        store(work, pivot, inverse)


@kernel
def _substitute_back(work: np.ndarray) -> None:
    size, stride = len(work), work.shape[1] * LANES
    last = size * LANES
    for i in range(size - 1, -1, -1):
        solved = load(work, i * stride + last) * load(work, i * stride + i * LANES)
        store(work, i * stride + last, solved)
        for k in range(i):
            rest = load(work, k * stride + last) - solved * load(work, k * stride + i * LANES)
            store(work, k * stride + last, rest)
