"""Moving rows towards the solution of `A x = b` without building A.

A step costs `entries × width`, where building and factoring A costs `entries × width² + width³`.
"""

import numpy as np

from xmf_spark.kernels.simd import (
    LANES,
    add_rows,
    inlined,
    kernel,
    lane_sum,
    load,
    load_tile,
    maximum,
    offsets_at,
    repeated,
    row_sums,
    splat,
    splat_rows,
    store,
    store_tile,
    strided,
    zero_tile,
)

# A run's tiles are read twice, and stay in the nearest cache in between.
RUN = 64
# Squares below this are about to leave float32's range.
TINY = 1e-30
# The rows of the scratch table, each as wide as a row of factors.
_VALUES, _DIRECTION, _PRODUCT, _SLOPE, _DIAGONAL, _INVERSE = range(6)


@kernel
def descend(
    table: np.ndarray,
    free: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    other: np.ndarray,
    penalties: np.ndarray,
    shares: np.ndarray,
    most_steps: int,
    enough: float,
) -> None:
    """Take conjugate gradient steps on table[:, free], with A's diagonal as the preconditioner.

    Over a row's entries e, with v = other[columns[e]], and over the (width, width) penalties p:
    A = Σ weights[e] v vᵀ + Σ shares[p, row] penalties[p], and b = Σ pulls[e] v. Empty weights
    mean 1. A row stops early once its squared slope is down to the share `enough` of its first.
    """
    width = table.shape[1]
    longest = 0
    for row in range(len(table)):
        longest = max(longest, starts[row + 1] - starts[row])
    offsets = np.empty(longest + LANES, np.int64)
    own_weights = np.empty(longest + LANES, np.float32)
    own_pulls = np.empty(longest + LANES, np.float32)
    tiles = np.empty((longest + LANES) * width, np.float32)
    errors = np.empty(RUN, np.float32)
    work = np.empty((6, width), np.float32)
    is_free = np.zeros(width, np.float32)
    for column in free:
        is_free[column] = 1
    diagonals = np.empty((len(penalties), width), np.float32)
    is_dense = np.zeros(len(penalties), np.float32)
    for penalty in range(len(penalties)):
        for i in range(width):
            diagonals[penalty, i] = penalties[penalty, i, i]
            for j in range(i):
                if penalties[penalty, i, j] != 0:
                    is_dense[penalty] = 1

    for row in range(len(table)):
        # Unsigned indexes spare numba its check for negative ones.
        first, count = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
        for entry in range(count):
            offsets[entry] = columns[first + entry] * width
            own_weights[entry] = weights[first + entry] if len(weights) else np.float32(1)
            own_pulls[entry] = pulls[first + entry]
        # Entries go LANES at a time, and those past the end weigh nothing.
        for entry in range(count, count + np.uint64(LANES)):
            offsets[entry], own_weights[entry], own_pulls[entry] = offsets[0], 0, 0
        for at in range(0, width, LANES):
            diagonal = splat(0.0)
            for penalty in range(len(penalties)):
                share = splat(shares[penalty, row])
                diagonal = diagonal + share * load(diagonals, penalty * width + at)
            store(work, _DIAGONAL * width + at, diagonal)
            store(work, _VALUES * width + at, load(table, row * width + at))
            store(work, _DIRECTION * width + at, load(table, row * width + at))
        _pack(work, other, offsets, own_weights, np.int64(count), tiles)

        steepness = floor = np.float32(0)
        for step in range(most_steps + 1):
            _apply_penalties(work, penalties, diagonals, is_dense, shares, row)
            _apply_entries(work, tiles, own_weights, own_pulls, errors, np.int64(count), step == 0)
            if step == 0:
                steepness = _begin(work, is_free)
                floor = np.float32(max(enough * steepness, TINY))
            else:
                steepness = _advance(work, steepness)
            if not steepness > floor:
                break
        for column in free:
            table[row, column] = work[_VALUES, column]


@inlined
def _apply_penalties(
    work: np.ndarray,
    penalties: np.ndarray,
    diagonals: np.ndarray,
    is_dense: np.ndarray,
    shares: np.ndarray,
    row: int,
) -> None:
    """product = the penalties' part of A, times the direction."""
    width = work.shape[1]
    for at in range(0, width, LANES):
        store(work, _PRODUCT * width + at, splat(0.0))
    for penalty in range(len(penalties)):
        share = splat(shares[penalty, row])
        for down in range(0, width, LANES):
            if is_dense[penalty]:
                scales = splat_rows(work, _DIRECTION * width + down)
                for at in range(0, width, LANES):
                    corner, cell = (penalty * width + down) * width + at, _PRODUCT * width + at
                    part = add_rows(
                        splat(0.0), scales * load_tile(penalties, strided(width), corner)
                    )
                    store(work, cell, load(work, cell) + share * part)
            else:
                cell, diagonal = _PRODUCT * width + down, load(diagonals, penalty * width + down)
                part = diagonal * load(work, _DIRECTION * width + down)
                store(work, cell, load(work, cell) + share * part)


@inlined
def _pack(
    work: np.ndarray,
    other: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    count: int,
    tiles: np.ndarray,
) -> None:
    """Copy the entries' rows of `other` side by side, and add their part of A's diagonal."""
    width = work.shape[1]
    for entry in range(0, count, LANES):
        places, scales = offsets_at(offsets, entry), splat_rows(weights, entry)
        for at in range(0, width, LANES):
            cell, tile = _DIAGONAL * width + at, load_tile(other, places, at)
            store_tile(tiles, entry * width + at * LANES, tile)
            store(work, cell, add_rows(load(work, cell), scales * tile * tile))


@inlined
def _apply_entries(
    work: np.ndarray,
    tiles: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    errors: np.ndarray,
    count: int,
    takes_pulls: bool,
) -> None:
    """product += the entries' part of A, times the direction; less b if it `takes_pulls`."""
    width, rows = work.shape[1], strided(LANES)
    for run in range(0, count, RUN):
        end = min(run + RUN, count)
        for entry in range(run, end, LANES):
            total = zero_tile()
            for at in range(0, width, LANES):
                tile = load_tile(tiles, rows, entry * width + at * LANES)
                total = total + tile * repeated(load(work, _DIRECTION * width + at))
            error = load(weights, entry) * row_sums(total)
            store(errors, entry - run, error - load(pulls, entry) if takes_pulls else error)
        for entry in range(run, end, LANES):
            scales = splat_rows(errors, entry - run)
            for at in range(0, width, LANES):
                tile = load_tile(tiles, rows, entry * width + at * LANES)
                cell = _PRODUCT * width + at
                store(work, cell, add_rows(load(work, cell), scales * tile))


@inlined
def _begin(work: np.ndarray, is_free: np.ndarray) -> float:
    """Take the product as the slope, and set the first direction. Returns the squared slope."""
    width, squares = work.shape[1], splat(0.0)
    for at in range(0, width, LANES):
        slope = load(work, _PRODUCT * width + at)
        inverse = load(is_free, at) / maximum(load(work, _DIAGONAL * width + at), splat(TINY))
        store(work, _SLOPE * width + at, slope)
        store(work, _INVERSE * width + at, inverse)
        store(work, _DIRECTION * width + at, inverse * slope)
        squares = squares + inverse * slope * slope
    return lane_sum(squares)


@inlined
def _advance(work: np.ndarray, steepness: float) -> float | np.float32:
    """Go to the least loss along the direction, and turn it. Returns the new squared slope."""
    width, bend, squares = work.shape[1], splat(0.0), splat(0.0)
    for at in range(0, width, LANES):
        bend = bend + load(work, _DIRECTION * width + at) * load(work, _PRODUCT * width + at)
    if not lane_sum(bend) > TINY:
        return np.float32(0)
    length = splat(steepness / lane_sum(bend))
    for at in range(0, width, LANES):
        values = load(work, _VALUES * width + at) - length * load(work, _DIRECTION * width + at)
        slope = load(work, _SLOPE * width + at) - length * load(work, _PRODUCT * width + at)
        store(work, _VALUES * width + at, values)
        store(work, _SLOPE * width + at, slope)
        squares = squares + load(work, _INVERSE * width + at) * slope * slope
    kept = splat(lane_sum(squares) / steepness)
    for at in range(0, width, LANES):
        fresh = load(work, _INVERSE * width + at) * load(work, _SLOPE * width + at)
        store(work, _DIRECTION * width + at, fresh + kept * load(work, _DIRECTION * width + at))
    return lane_sum(squares)
