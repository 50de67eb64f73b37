"""Changes in the rating values that users' own edits do not explain."""

import numpy as np

from xmf_spark.evaluation.gate.alignment import MIN_USERS, AlignedRatings
from xmf_spark.models.estimates import Z_CRITICAL, estimate_mean
from xmf_spark.models.histogram import OUTLIER_QUANTILE, Histogram
from xmf_spark.models.sparse import entry_rows

# 0 if no rating changed, and x if a fraction x of them were drawn again at random.
MAX_DISAGREEMENT = 0.15
MAX_OUT_OF_RANGE_FRACTION = 0.05
# Of the stored range, so that weights that decay or grow a little stay inside.
RANGE_MARGIN = 0.05
# Counts have a long upper tail. No rating scale reaches this many deviations above its mean.
MIN_COUNT_TAIL = 5.0
# 1990 to 2100, in seconds.
_UNIX_TIME_RANGE = (6.3e8, 4.1e9)


def describe_timestamps(lowest: float, highest: float) -> str | None:
    """Describe ratings from `lowest` to `highest` as Unix times, if they are in any common unit."""
    start, end = _UNIX_TIME_RANGE
    if any(start * unit <= lowest and highest <= end * unit for unit in (1, 1e3, 1e6, 1e9)):
        return f"the ratings look like timestamps ({lowest:.0f} to {highest:.0f})"
    return None


def find_degenerate_values(stored: Histogram, new: Histogram) -> str | None:
    """Describe ratings that have become one constant, or timestamps."""
    before = f"and the stored ratings are {_format_range(stored)}"
    if len(new.values) == 1 and not np.array_equal(new.values, stored.values):
        return f"every rating is {new.values[0]:g}, {before}"
    timestamps = describe_timestamps(*new.values[[0, -1]])
    if timestamps and not describe_timestamps(*stored.values[[0, -1]]):
        return f"{timestamps}, {before}"
    return None


def find_changed_scale(aligned: AlignedRatings, stored: Histogram, new: Histogram) -> str | None:
    """Describe a scale that is reversed, stretched or shifted. Neither histogram has outliers."""
    before, now, users = _select_kept_ratings(aligned)
    before, now = np.clip(before, *stored.values[[0, -1]]), np.clip(now, *new.values[[0, -1]])
    ranges = f"the ratings are {_format_range(new)}, and were {_format_range(stored)}"
    if _has_disagreement(before, now, users, stored) and before.std() and now.std():
        correlation = np.corrcoef(before, now)[0, 1]
        if correlation < -0.5:
            return f"the rating scale is reversed (correlation {correlation:.2f} with the stored)"
        if correlation > 0.5 and _format_range(new) != _format_range(stored):
            return f"the rating scale has changed: {ranges}"
    lowest, highest = stored.values[[0, -1]].astype(np.float64)
    margin = RANGE_MARGIN * (highest - lowest)
    for bounds, max_fraction in (
        ((lowest - margin, highest + margin), MAX_OUT_OF_RANGE_FRACTION),
        # Extreme values that are too many to be clipped move every prediction.
        (stored.compute_fences(), OUTLIER_QUANTILE),
    ):
        outside = new.count_outside(bounds) / new.counts.sum()
        # The range of n values misses a fraction k/n of their distribution with probability ~e^-k.
        if outside > max_fraction + Z_CRITICAL**2 / stored.counts.sum():
            return f"the rating scale has changed in {outside:.0%} of the rows: {ranges}"
    return None


def find_changed_values(aligned: AlignedRatings, stored: Histogram) -> str | None:
    """Describe a change in many ratings whose user and item are still present."""
    before, now, users = _select_kept_ratings(aligned)
    if _has_disagreement(before, now, users, stored):
        return (
            f"{np.mean(before != now):.0%} of the stored ratings have another value for the same "
            "user and item, as when ratings are shuffled, reversed or overwritten"
        )
    return None


def _select_kept_ratings(aligned: AlignedRatings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the stored rating, the new rating and the user of each pair that has both."""
    is_kept = ~np.isnan(aligned.new_values)
    before, now = aligned.stored.data[is_kept], aligned.new_values[is_kept]
    return before.astype(np.float64), now.astype(np.float64), entry_rows(aligned.stored)[is_kept]


def _has_disagreement(
    before: np.ndarray, now: np.ndarray, users: np.ndarray, stored: Histogram
) -> bool:
    """Compare in quantiles of the stored ratings, so that skew and outliers do not matter."""
    if not len(before) or len(stored.values) == 1:
        return False
    is_count = stored.values[-1] > stored.mean + MIN_COUNT_TAIL * stored.deviation
    if is_count and np.mean(now < before) < 0.01 and np.mean(now == before) > 0.5:
        # Cumulative counts grow.
        return False
    weights = stored.counts / stored.counts.sum()
    cumulative = np.cumsum(weights)
    quantiles = cumulative - weights / 2
    # The mean absolute difference between the quantiles of two random stored ratings.
    chance = 2 * np.sum(cumulative[:-1] * (1 - cumulative[:-1]) * np.diff(quantiles))
    shifts = np.interp(now, stored.values, quantiles) - np.interp(before, stored.values, quantiles)
    return estimate_mean(np.abs(shifts) / chance, users, MIN_USERS).exceeds(MAX_DISAGREEMENT)


def _format_range(ratings: Histogram) -> str:
    return f"{ratings.values[0]:g} to {ratings.values[-1]:g}"
