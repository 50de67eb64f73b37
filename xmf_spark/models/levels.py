"""Ratings as ordered levels: the band of a normal scale in which a hidden liking falls."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from xmf_spark.kernels.bands import NORMAL_SHARES, step_moments
from xmf_spark.models.histogram import Histogram
from xmf_spark.models.uncertainty import LEAST_VARIANCE

# Finer ratings than this are grouped, since a prediction costs one step for each level.
MOST_LEVELS = 24


@dataclass(frozen=True)
class Levels:
    values: np.ndarray
    """The mean rating of each level, ascending."""

    tops: np.ndarray
    """Ratings up to tops[l] have at most level l. The last level has no top."""

    edges: np.ndarray
    """Level l's band, edges[l] to edges[l + 1], holds its share of a standard normal."""

    @classmethod
    def of(cls, histogram: Histogram) -> Levels:
        distinct, counts = histogram.values.astype(np.float64), histogram.counts
        levels = np.arange(len(distinct))
        if len(distinct) > MOST_LEVELS:
            middles = (np.cumsum(counts) - counts / 2) / counts.sum()
            levels = np.unique((middles * MOST_LEVELS).astype(int), return_inverse=True)[1]
        sizes = np.bincount(levels, counts)
        lasts = np.flatnonzero(np.diff(levels))
        return cls(
            values=np.bincount(levels, counts * distinct) / sizes,
            tops=(distinct[lasts] + distinct[lasts + 1]) / 2,
            edges=ndtri(np.append(0, np.cumsum(sizes)) / counts.sum()).astype(np.float32),
        )

    def bands(self, ratings: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.tops, ratings).astype(np.uint8)

    def moments(self, likings: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the rating, for likings with these of their own."""
        rises = self.values - self.values[0]
        mean, square = step_moments(likings, spreads, self.edges, rises, NORMAL_SHARES)
        shares = np.diff(ndtr(self.edges.astype(np.float64)))
        least = max(LEAST_VARIANCE * shares @ (rises - shares @ rises) ** 2, 1e-12)
        return self.values[0] + mean, np.sqrt(np.maximum(square - mean**2, least))
