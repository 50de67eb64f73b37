"""Whether the ratings given to fold-in are on the model's scale."""

import numpy as np

from xmf_spark.errors import InputError
from xmf_spark.models.histogram import Histogram
from xmf_spark.models.recommender import Recommender

# A scale from the data may be narrower than the real one, but not by this fraction of its span.
SCALE_SLACK = 0.5
# Outliers recur, as the largest counts do. Beyond twice the stored number, this many are tolerated.
MAX_ADDED_OUTLIERS, MAX_OUTLIER_FRACTION = 10, 0.05


def check_rating_scale(domain: str, model: Recommender, ratings: np.ndarray) -> None:
    """Raise InputError if `ratings` overshoot the scale by more, or more often, than the stored."""
    low, high = model.fit.factors.scale
    bounds, fresh = _widen_range(low, high), Histogram.of_values(ratings)
    if low == high or not (outlier_count := fresh.count_outside(bounds)):
        return
    stored = Histogram.of(model.ratings_of(np.arange(len(model.user_ids))))
    lowest, highest = stored.values[[0, -1]].tolist()
    max_count = max(
        2 * stored.count_outside(bounds) + MAX_ADDED_OUTLIERS, MAX_OUTLIER_FRACTION * len(ratings)
    )
    stored_bounds = _widen_range(min(low, lowest), max(high, highest))
    if outlier_count > max_count or fresh.count_outside(stored_bounds):
        raise InputError(
            f"The fresh {domain} ratings run from {ratings.min():g} to {ratings.max():g}, and the "
            f"model's from {low:g} to {high:g}. Put them on the same scale, or train again."
        )


def _widen_range(low: float, high: float) -> tuple[float, float]:
    slack = SCALE_SLACK * (high - low)
    return low - slack, high + slack
