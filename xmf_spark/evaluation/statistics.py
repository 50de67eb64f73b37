"""Intervals and tests that treat a user, not a rating, as the independent observation.

Every function takes sums: row n holds `totals[n]` over `counts[n]` ratings by `users[n]`. A user
may have several rows, as they do over several folds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

LEVEL = 0.05
# With fewer clusters than this, a z-test finds too much.
FEWEST_USERS = 30

_REACH = NormalDist().inv_cdf(1 - LEVEL / 2)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which too few users go without."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Gain(Estimate):
    """The percentage by which one RMSE lies below another, and the two-sided test of that."""

    z: float | None = None
    p: float | None = None


def mean(users: np.ndarray, totals: np.ndarray, counts: np.ndarray) -> Estimate:
    """The mean of something that can't be negative."""
    value, error = _mean_and_error(users, totals, counts)
    if error is None:
        return Estimate(value)
    return Estimate(value, max(value - _REACH * error, 0.0), value + _REACH * error)


def root_mean(users: np.ndarray, squares: np.ndarray, counts: np.ndarray) -> Estimate:
    square = mean(users, squares, counts)
    if square.low is None or square.high is None:
        return Estimate(math.sqrt(square.value))
    return Estimate(*map(math.sqrt, (square.value, square.low, square.high)))


def paired_gain(
    users: np.ndarray, squares: np.ndarray, rival_squares: np.ndarray, counts: np.ndarray
) -> Gain | None:
    """Compare two models' squared errors on the same ratings. None if the rival makes none."""
    rival = float(rival_squares.sum() / counts.sum())
    if not rival:
        return None

    def percent(saving: float) -> float:
        return 100 * (1 - math.sqrt(max(1 - saving / rival, 0)))

    saving, error = _mean_and_error(users, rival_squares - squares, counts)
    if error is None:
        return Gain(percent(saving))
    # The floor is the rounding of a sum, which keeps z finite when all users agree.
    z = saving / max(error, rival * 1e-12)
    ends = percent(saving - _REACH * error), percent(saving + _REACH * error)
    return Gain(percent(saving), *ends, z, math.erfc(abs(z) / math.sqrt(2)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values: the chance of any false finding among all of them."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def _mean_and_error(
    users: np.ndarray, totals: np.ndarray, counts: np.ndarray
) -> tuple[float, float | None]:
    value = float(totals.sum() / counts.sum())
    clusters = len(np.unique(users))
    if clusters < FEWEST_USERS:
        return value, None
    residuals = np.bincount(users, totals - value * counts)
    variance = np.square(residuals).sum() * clusters / (clusters - 1)
    return value, math.sqrt(variance) / float(counts.sum())
