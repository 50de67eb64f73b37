"""Random draws that the tables share."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TIMESTAMP = pa.timestamp("us", "UTC")
_FIRST_SECOND = 1_262_304_000  # 2010-01-01
_LAST_SECOND = 1_514_764_800  # 2018-01-01


def stream(seed: int, purpose: str, block: int = 0) -> np.random.Generator:
    """A generator that depends on its arguments alone, so blocks can be made in any order."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), block])


def cumulative(weights: np.ndarray) -> np.ndarray:
    """Running shares along the last axis, ending in exactly 1."""
    sums = np.cumsum(weights, axis=-1, dtype=np.float64)
    return sums / sums[..., -1:]


def draw(rng: np.random.Generator, shares: np.ndarray, count: int) -> np.ndarray:
    """Draw `count` indexes from the `cumulative` shares."""
    # Searching in order and shuffling afterwards is several times quicker than searching at random.
    indexes = np.searchsorted(shares, np.sort(rng.random(count)), side="right")
    rng.shuffle(indexes)
    return indexes


def skewed_counts(rng: np.random.Generator, total: int, parts: int, most: int) -> np.ndarray:
    """Split `total` into log-normal parts, each from 1 to `most`."""
    weights = rng.lognormal(sigma=1.1, size=parts)
    counts = np.ones(parts, dtype=np.int64)
    while (missing := min(total, parts * most) - counts.sum()) > 0:
        weights[counts == most] = 0
        counts = np.minimum(counts + rng.multinomial(missing, weights / weights.sum()), most)
    return counts


def positions_within(counts: np.ndarray) -> np.ndarray:
    """Number the members of consecutive groups: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def timestamps(rng: np.random.Generator, count: int) -> pa.Array:
    return pa.array(rng.integers(_FIRST_SECOND, _LAST_SECOND, count) * 1_000_000, TIMESTAMP)


def ids(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
