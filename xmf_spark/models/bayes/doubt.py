"""How unsure the averaged rows are.

Each column of a row is taken as a normal mean that its n ratings have measured. The error of one
measurement is the noise plus all else that is unknown, so the doubts are found by iteration.
"""

import numpy as np

from xmf_spark.models.bayes.average import Average, SideAverage
from xmf_spark.models.uncertainty import Doubt, Variances

_ROUNDS = 4


def variances_of(
    average: Average,
    unguessed: np.ndarray,
    explained_by_words: np.ndarray,
    reliabilities: np.ndarray,
    user_counts: np.ndarray,
    item_counts: np.ndarray,
) -> tuple[Variances, float]:
    """Return the variances, and the part of a new user's that fully reliable words remove.

    `unguessed` is the part of each rater's prior that would be unknown if they were new.
    `explained_by_words` is the variance of each column that words predict, and `reliabilities`
    says how much of it each user's words do.
    """
    users, items = _Rows(average.users, user_counts), _Rows(average.items, item_counts)
    noise = error = float(users.noises[-1] * items.noises[-1])
    for _ in range(_ROUNDS):
        user_doubt = users.doubt(items.squares, error)
        # Where both rows are unsure their errors multiply, and the items' side counts that part.
        left = users.variances / (
            1 + np.outer(users.counts, users.variances * items.squares / error)
        )
        item_doubt = items.doubt(users.squares + users.typical(left), error)
        user_doubts, item_doubts = user_doubt.at(users.counts), item_doubt.at(items.counts)
        error = noise + float(users.typical(user_doubts) + items.typical(item_doubts))
    word_variance, is_new = float(explained_by_words @ items.squares), users.counts == 0
    user_doubts[is_new] += unguessed.var(axis=0) @ items.squares
    user_doubts[is_new] += word_variance * (1 - np.append(reliabilities, 0)[is_new])
    variances = Variances(user_doubts, item_doubts, users.noises, items.noises, user_doubt)
    return variances, word_variance


class _Rows:
    """All users or all items, and then the unknown one."""

    def __init__(self, side: SideAverage, counts: np.ndarray) -> None:
        self.counts = np.append(counts, 0)
        weights = counts[counts > 0]
        self.variances = np.diag(side.covariance)
        self.squares = np.average(side.table**2, axis=0, weights=weights)
        self.noises = np.full(
            len(self.counts), np.average(side.noises, weights=weights), np.float32
        )
        self.noises[self.counts > 0] = side.noises

    def typical(self, values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=self.counts)

    def doubt(self, other_squares: np.ndarray, error: float) -> Doubt:
        spreads = self.variances * other_squares
        spreads = spreads[spreads > 0]
        return Doubt(np.full(len(spreads), error), error / spreads)
