"""How far a rating lies above what its item usually gets, in standard deviations."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.histogram import Histogram
from xmf_spark.models.remote import Matrix
from xmf_spark.models.sparse import FADING_COUNT, column_counts, with_values


@dataclass(frozen=True)
class Surprises:
    usual: np.ndarray
    """Each item's mean rating, drawn towards the mean of all."""

    deviation: float

    @classmethod
    def within(cls, ratings: Matrix) -> Surprises:
        histogram, totals = Histogram.of(ratings), ratings.T @ np.ones(ratings.shape[0])
        usual = (totals + FADING_COUNT * histogram.mean) / (column_counts(ratings) + FADING_COUNT)
        return cls(usual, histogram.deviation or 1.0)

    def of(self, items: np.ndarray, ratings: np.ndarray) -> np.ndarray:
        return (ratings - self.usual[items]) / self.deviation

    def of_run(self, _: slice, run: csr_array) -> csr_array:
        return with_values(run, self.of(run.indices, run.data))
