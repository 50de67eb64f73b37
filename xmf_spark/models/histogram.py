"""How often each rating occurs, from which their mean, spread and levels follow."""

import math
from dataclasses import dataclass, replace

import numpy as np

from xmf_spark.models.remote import Matrix, each_run

# Of more distinct ratings than this, the last bits are dropped until so many remain.
MOST_VALUES = 2**16
# An outlier lies beyond this quantile, at either end, by this many times the ratings' magnitude.
OUTLIER_QUANTILE, OUTLIER_DISTANCE = 0.01, 3.0
MIN_OUTLIER_SAMPLE = 10
# A rare value that recurs, such as a purchase's weight among views, is a level of the scale.
MIN_LEVEL_COUNT, MAX_LEVEL_DISTANCE = 10, 100.0


@dataclass(frozen=True)
class Histogram:
    values: np.ndarray
    """float32, ascending."""

    counts: np.ndarray
    dropped_bits: int = 0

    @classmethod
    def of(cls, ratings: Matrix) -> Histogram:
        parts = each_run(ratings, lambda _, run: cls.of_values(run.data))
        values = np.concatenate([part.values for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        return cls._merged(values, counts, max(part.dropped_bits for part in parts))

    @classmethod
    def of_values(cls, ratings: np.ndarray) -> Histogram:
        return cls._merged(
            *np.unique(ratings.astype(np.float32, copy=False), return_counts=True), 0
        )

    @classmethod
    def _merged(cls, values: np.ndarray, counts: np.ndarray, dropped_bits: int) -> Histogram:
        while True:
            rounded = (values.view(np.int32) & -(2**dropped_bits)).view(np.float32)
            values, places = np.unique(rounded, return_inverse=True)
            counts = np.bincount(places, counts).astype(np.int64)
            if len(values) <= MOST_VALUES:
                return cls(values, counts, dropped_bits)
            dropped_bits += 1

    @property
    def mean(self) -> float:
        return float(np.average(self.values.astype(np.float64), weights=self.counts))

    @property
    def deviation(self) -> float:
        squares = (self.values.astype(np.float64) - self.mean) ** 2
        return float(np.sqrt(np.average(squares, weights=self.counts)))

    def quantile(self, share: float) -> float:
        """The rating at that place among all in order, or just before it."""
        totals = np.cumsum(self.counts)
        return float(self.values[np.searchsorted(totals, int(share * (totals[-1] - 1)), "right")])

    def compute_fences(self) -> tuple[float, float]:
        """Return the bounds outside of which a rating is an outlier."""
        totals = np.cumsum(self.counts)
        if not len(totals) or totals[-1] < MIN_OUTLIER_SAMPLE:
            return -math.inf, math.inf
        tail_count = math.ceil(OUTLIER_QUANTILE * totals[-1])
        ends = np.searchsorted(totals, [tail_count, totals[-1] - 1 - tail_count], "right")
        low, high = self.values[ends].tolist()
        margin = OUTLIER_DISTANCE * max(high - low, abs(low), abs(high), 1)
        is_level = self.counts >= MIN_LEVEL_COUNT
        is_level &= np.abs(self.values) <= MAX_LEVEL_DISTANCE / OUTLIER_DISTANCE * margin
        levels = self.values[is_level].tolist()
        return min([low - margin, *levels]), max([high + margin, *levels])

    def drop_outliers(self) -> Histogram:
        is_inlier = ~self._is_outside(self.compute_fences())
        return replace(self, values=self.values[is_inlier], counts=self.counts[is_inlier])

    def find_inlier_range(self) -> tuple[float, float] | None:
        """The lowest and highest rating that is no outlier, or None if there are no outliers."""
        inliers = self.drop_outliers().values
        return (float(inliers[0]), float(inliers[-1])) if len(inliers) < len(self.values) else None

    def count_outside(self, bounds: tuple[float, float]) -> int:
        return int(self.counts[self._is_outside(bounds)].sum())

    def _is_outside(self, bounds: tuple[float, float]) -> np.ndarray:
        values = self.values.astype(np.float64)
        return (values < bounds[0]) | (values > bounds[1])


def extremes(ratings: Matrix) -> tuple[float, float]:
    ends = np.array(
        each_run(
            ratings, lambda _, run: [run.data.min(initial=np.inf), run.data.max(initial=-np.inf)]
        )
    )
    return float(ends[:, 0].min()), float(ends[:, 1].max())
