"""How far off a prediction is likely to be, going by how many ratings stand behind it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from xmf_spark.models.data import DomainData
from xmf_spark.models.sparse import column_counts, row_counts
from xmf_spark.models.validation import Validation

# The doubt about a user or an item fades as 1 / (c + its ratings), for a mix of these c.
FADING_COUNTS = np.array([1.0, 10.0])
# A prediction is never claimed to be surer than this share of the overall error.
LEAST_VARIANCE = 0.1


@dataclass(frozen=True)
class Doubt:
    """The variance left in a row that has n ratings: `Σ weights / (n + fading_counts)`."""

    weights: np.ndarray
    fading_counts: np.ndarray

    def at(self, counts: np.ndarray) -> np.ndarray:
        return (_fading(counts, self.fading_counts) @ self.weights).astype(np.float32)


@dataclass(frozen=True)
class Variances:
    """A product's variance is both doubts, plus the product of the noises.

    Each array ends with a row for unknown ids.
    """

    user_doubts: np.ndarray
    item_doubts: np.ndarray
    user_noises: np.ndarray
    item_noises: np.ndarray
    user_doubt: Doubt

    def sd(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        noise = self.user_noises[users].astype(np.float64) * self.item_noises[items]
        return np.sqrt(noise + self.user_doubts[users] + self.item_doubts[items])


@dataclass(frozen=True)
class ErrorCurve:
    noise: float
    user_doubt: tuple[float, ...] = (0.0, 0.0)
    item_doubt: tuple[float, ...] = (0.0, 0.0)

    @classmethod
    def fit(cls, validation: Validation, errors: np.ndarray) -> ErrorCurve:
        doubts = np.vstack(
            [
                np.hstack(
                    [
                        _fading(row_counts(holdout.train.ratings)[holdout.users]),
                        _fading(column_counts(holdout.train.ratings)[holdout.items]),
                    ]
                )
                for holdout in validation.holdouts
            ]
        )
        floor = max(LEAST_VARIANCE * float(np.mean(errors**2)), 1e-12)
        weights, _ = nnls(np.column_stack([np.ones(len(errors)), doubts]), errors**2 - floor)
        user_doubt, item_doubt = weights[1:].reshape(2, -1).tolist()
        return cls(float(weights[0]) + floor, tuple(user_doubt), tuple(item_doubt))

    def variances(self, data: DomainData) -> Variances:
        users, items = (
            Doubt(np.array(weights), FADING_COUNTS)
            for weights in (self.user_doubt, self.item_doubt)
        )
        user_doubts = users.at(np.append(row_counts(data.ratings), 0))
        item_doubts = items.at(np.append(column_counts(data.ratings), 0))
        noises = np.full_like(user_doubts, self.noise), np.ones_like(item_doubts)
        return Variances(user_doubts, item_doubts, *noises, users)


def _fading(counts: np.ndarray, fading_counts: np.ndarray = FADING_COUNTS) -> np.ndarray:
    return 1 / (counts[:, None] + fading_counts)
