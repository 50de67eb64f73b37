"""A step function of a normal variable: its mean, and the mean of its square."""

import numpy as np
from scipy.special import ndtr

from xmf_spark.kernels.simd import kernel

# Between these points the normal distribution function is straight to 1e-7, a float32's precision.
_REACH, _POINTS_PER_UNIT = 8, 512
NORMAL_SHARES = ndtr(np.linspace(-_REACH, _REACH, 2 * _REACH * _POINTS_PER_UNIT + 1))


@kernel
def step_moments(
    means: np.ndarray,
    spreads: np.ndarray,
    edges: np.ndarray,
    heights: np.ndarray,
    normal_shares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """E f(x) and E f(x)², for each x ~ N(means[n], spreads[n]²).

    f is heights[l] from edges[l] on, and heights[0] is 0.
    """
    first, second = np.empty(len(means)), np.empty(len(means))
    last = len(normal_shares) - 1
    for row in range(len(means)):
        scale, total, squares = _POINTS_PER_UNIT / spreads[row], 0.0, 0.0
        for level in range(1, len(heights)):
            place = (means[row] - edges[level]) * scale + last / 2
            # In this form a NaN gives a place in the table too.
            place = min(place, last) if place > 0 else 0.0
            below = min(int(place), last - 1)
            low, high = normal_shares[below], normal_shares[below + 1]
            reached = low + (place - below) * (high - low)
            total += (heights[level] - heights[level - 1]) * reached
            squares += (heights[level] ** 2 - heights[level - 1] ** 2) * reached
        first[row], second[row] = total, squares
    return first, second
