"""Means with standard errors, and the significance test of the quality check."""

import math
from dataclasses import dataclass

import numpy as np

# One-sided p = 3e-5. With ten tests a night, that is one false alarm in nine years.
Z_CRITICAL = 4.0
# With fewer independent clusters, the standard error itself is unreliable.
MIN_CLUSTERS = 30


@dataclass(frozen=True)
class Estimate:
    mean: float
    standard_error: float | None
    """None if there are too few observations to estimate it."""

    def exceeds(self, limit: float) -> bool:
        """Return whether the mean is significantly above `limit`."""
        error = self.standard_error
        return error is not None and self.mean - Z_CRITICAL * error > limit

    def is_below(self, limit: float) -> bool:
        """Return whether the mean is significantly below `limit`."""
        return Estimate(-self.mean, self.standard_error).exceeds(-limit)

    def add(self, other: Estimate, weight: float = 1.0) -> Estimate:
        """Return this estimate plus `weight` times an independent one."""
        mean = self.mean + weight * other.mean
        if self.standard_error is None or other.standard_error is None:
            return Estimate(mean, None)
        return Estimate(mean, math.hypot(self.standard_error, weight * other.standard_error))


def estimate_mean(
    values: np.ndarray, clusters: np.ndarray, min_clusters: int = MIN_CLUSTERS
) -> Estimate:
    """Return the mean of `values`, with a standard error clustered by the labels in `clusters`."""
    if not len(values):
        return Estimate(0.0, None)
    mean = float(np.mean(values, dtype=np.float64))
    totals = np.bincount(np.unique(clusters, return_inverse=True)[1], values - mean)
    if len(totals) < min_clusters:
        return Estimate(mean, None)
    variance = np.sum(totals**2) * len(totals) / (len(totals) - 1)
    return Estimate(mean, float(np.sqrt(variance)) / len(values))
