"""Building each row's normal equations `A x = b`.

`gram` is A, of shape (rows, width, width), and `pull` is b, of shape (rows, width). The width is
a multiple of LANES. Only A's lower triangle is kept up to date.
"""

import numpy as np

from xmf_spark.kernels.simd import (
    AHEAD,
    LANES,
    add_outer,
    add_tile,
    kernel,
    load,
    prefetch,
    splat,
    store,
    unwoven,
    zero_tile,
)

# Entries are taken in runs short enough for their rows of `other` to stay in the nearest cache.
# Summing run by run also keeps float32 accurate for an item that everyone rated.
RUN = 128


@kernel
def add_entries(
    gram: np.ndarray,
    pull: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    targets: np.ndarray,
    other: np.ndarray,
) -> None:
    """For a row's entries e, with v = other[columns[e]]: A += weights[e] v vᵀ, b += targets[e] v.

    Row r's entries are starts[r] up to starts[r + 1]. No weights means 1.
    """
    width, last = other.shape[1], np.uint64(len(columns) - 1)
    for row in range(len(gram)):
        for first in range(starts[row], starts[row + 1], RUN):
            # Unsigned indexes spare numba its check for negative ones.
            begin, end = np.uint64(first), np.uint64(min(first + RUN, starts[row + 1]))
            for across in range(0, width, LANES):
                total, tile = splat(0.0), zero_tile()
                # A row may begin and end anywhere in a cache line.
                wanted = across + LANES - 1 if across else 0
                for entry in range(begin, end):
                    prefetch(other, columns[min(entry + AHEAD, last)] * width + wanted)
                    base = columns[entry] * width + across
                    right = load(other, base)
                    total = total + splat(targets[entry]) * right
                    if weights is not None:
                        right = splat(weights[entry]) * right
                    tile = add_outer(tile, other, base, right)
                add_tile(gram, (row * width + across) * width + across, width, unwoven(tile))
                store(pull, row * width + across, load(pull, row * width + across) + total)
            for down in range(LANES, width, LANES):
                for across in range(0, down, LANES):
                    tile = zero_tile()
                    for entry in range(begin, end):
                        base = columns[entry] * width
                        right = load(other, base + across)
                        if weights is not None:
                            right = splat(weights[entry]) * right
                        tile = add_outer(tile, other, base + down, right)
                    add_tile(gram, (row * width + down) * width + across, width, unwoven(tile))


@kernel
def weigh_entries(
    starts: np.ndarray,
    columns: np.ndarray,
    targets: np.ndarray,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's weight, which is its row's times its column's, and that times its target."""
    weights, pulls = np.empty_like(targets), np.empty_like(targets)
    for row in range(len(row_weights)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            weights[entry] = row_weights[row] * column_weights[np.uint64(columns[entry])]
            pulls[entry] = weights[entry] * targets[entry]
    return weights, pulls


@kernel
def sums_by_row(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the values of each row's entries, in float64."""
    sums = np.empty(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry]
        sums[row] = total
    return sums


@kernel
def add_shared(gram: np.ndarray, shared: np.ndarray, weights: np.ndarray) -> None:
    """A += weights[row] * shared, for one (width, width) matrix that all rows share."""
    size = shared.size
    for row in range(len(gram)):
        weight = splat(weights[row])
        for cell in range(0, size, LANES):
            at = row * size + cell
            store(gram, at, load(gram, at) + weight * load(shared, cell))


@kernel
def add_shared_pull(
    pull: np.ndarray, shared: np.ndarray, weights: np.ndarray, centres: np.ndarray
) -> None:
    """b += weights[row] * shared @ centres[row], for a symmetric `shared`."""
    width = len(shared)
    for row in range(len(pull)):
        for first in range(0, width, LANES):
            total = splat(0.0)
            for column in range(width):
                total = total + splat(centres[row, column]) * load(shared, column * width + first)
            at = row * width + first
            store(pull, at, load(pull, at) + splat(weights[row]) * total)
