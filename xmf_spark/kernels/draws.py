"""Random draws that depend on a key and a position alone, never on the order of the work."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from xmf_spark.kernels.simd import kernel

# Looking a quantile up is several times faster than computing a draw, and a mean over thousands
# of draws can't tell the two apart.
_BITS = np.uint64(12)
_MASK = np.uint64(2**12 - 1)
_SHARES = (np.arange(2**12) + 0.5) / 2**12
_NORMALS = (ndtri(_SHARES) / ndtri(_SHARES).std()).astype(np.float32)

# The normal law, up to this many standard deviations from the mean, in so many steps for each.
_REACH, _STEPS = np.float32(8), np.float32(128)
_CHANCES = ndtr(np.arange(-_REACH * _STEPS, _REACH * _STEPS + 2) / _STEPS).astype(np.float32)
# Its inverse up to a half. A float's leading bits are a rough logarithm, which suits the tail.
_LOW_BITS = 17
_QUANTILES = ndtri(
    (np.arange(126 * 2**6 + 2, dtype=np.int32) << _LOW_BITS).view(np.float32).clip(1e-20)
).astype(np.float32)


@kernel
def _bits(key: int, position: int) -> np.uint64:
    """SplitMix64's output at a position."""
    mixed = np.uint64(key) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@kernel
def normal_rows(key: int, first_row: int, rows: int, columns: int, spread: float) -> np.ndarray:
    """Some rows of an endless table of normal draws with standard deviation `spread`."""
    draws = np.empty((rows, columns), np.float32)
    for row in range(rows):
        for first in range(0, columns, 4):
            bits = _bits(key, (first_row + row) * columns + first)
            for column in range(first, min(first + 4, columns)):
                draws[row, column] = np.float32(spread) * _NORMALS[bits & _MASK]
                bits >>= _BITS
    return draws


@kernel
def pair_lots(key: int, rows: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """For each pair, one of `count` lots, all equally likely."""
    lots = np.empty(len(rows), np.int32)
    for pair in range(len(rows)):
        bits = _bits(key, rows[pair] * 2**32 + columns[pair])
        lots[pair] = (bits >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)
    return lots


@kernel
def draw_likings(
    key: int,
    first_entry: int,
    starts: np.ndarray,
    columns: np.ndarray,
    bands: np.ndarray,
    edges: np.ndarray,
    means: np.ndarray,
    row_weights: np.ndarray,
    column_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw each entry from a normal that is held between edges[band] and edges[band + 1].

    Its precision is its row's weight times its column's. Also returns each row's sum of
    `column weight * (draw - mean)²`.
    """
    draws, squares = np.empty_like(means), np.empty_like(row_weights)
    # Short loops, one after the other, let the processor work on many entries at once.
    roots, chances = np.empty_like(means), np.empty_like(means)
    for row in range(len(row_weights)):
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            roots[entry] = row_weights[row] * column_weights[np.uint64(columns[entry])]
    for entry in range(len(means)):
        roots[entry] = np.sqrt(roots[entry])
        bits = np.int32(_bits(key, first_entry + entry) >> np.uint64(41))
        draws[entry] = (np.float32(bits) + np.float32(0.5)) * np.float32(2.0**-23)
    for entry in range(len(means)):
        band = np.uint64(bands[entry])
        low = (edges[band] - means[entry]) * roots[entry]
        high = (edges[band + np.uint64(1)] - means[entry]) * roots[entry]
        # Chances near 1 are coarse, so a band above the mean is mirrored to lie below it.
        side = np.copysign(np.float32(1), -low)
        first = _chance(side * low)
        chances[entry] = first + draws[entry] * (_chance(side * high) - first)
        roots[entry] *= side
    for entry in range(len(means)):
        draw, band = (
            means[entry] + _quantile(chances[entry]) / roots[entry],
            np.uint64(bands[entry]),
        )
        draws[entry] = min(max(draw, edges[band]), edges[band + np.uint64(1)])
    for row in range(len(row_weights)):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            error = draws[entry] - means[entry]
            total += column_weights[np.uint64(columns[entry])] * error * error
        squares[row] = total
    return draws, squares


@kernel
def _chance(value: np.float32) -> np.float32:
    # NaN fails both tests, and so stays within the table.
    value = value if value > -_REACH else -_REACH
    place = ((value if value < _REACH else _REACH) + _REACH) * _STEPS
    step = np.int32(place)
    first = _CHANCES[np.uint64(step)]
    return first + (place - np.float32(step)) * (_CHANCES[np.uint64(step + 1)] - first)


@kernel
def _quantile(chance: np.float32) -> np.float32:
    bits: Any = np.float32(abs(min(chance, np.float32(1) - chance))).view(np.uint32)
    step = np.uint64(min(bits >> _LOW_BITS, len(_QUANTILES) - 2))
    rest = np.float32(np.int32(bits & (2**_LOW_BITS - 1))) * np.float32(2.0**-_LOW_BITS)
    lower = _QUANTILES[step] + rest * (_QUANTILES[step + np.uint64(1)] - _QUANTILES[step])
    return np.copysign(lower, chance - np.float32(0.5))
