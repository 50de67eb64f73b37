"""The mean of the chain's draws, kept at the size of one draw."""

import numpy as np

from xmf_spark.models.bayes.chain import Chain, Side
from xmf_spark.models.layout import Layout


class SideAverage:
    def __init__(self, side: Side) -> None:
        width = side.table.shape[1]
        self._side = side
        self.table = np.zeros_like(side.table)
        self.coefficients = np.zeros((len(side.regression.coefficients()), width))
        self.covariance = np.zeros((width, width))
        self.noises = np.zeros(len(side.table))

    def overlap(self) -> np.ndarray:
        """Of the current draw's columns with the mean's, over all ratings."""
        return (self._side.table * self._side.counts[:, None].astype(np.float32)).T @ self.table

    def add(self, turn: np.ndarray, sureness: np.ndarray, share: float) -> None:
        side = self._side
        self.table *= np.float32(1 - share)
        self.table += side.table @ (share * turn).astype(np.float32)
        turn = turn[side.free]
        self.coefficients += share * (side.regression.coefficients() @ turn - self.coefficients)
        self.covariance += share * (turn.T * side.variances @ turn - self.covariance)
        self.noises += share * (1 / sureness - self.noises)


class Average:
    """Turning all users and items alike changes no product, so the chain drifts through such
    turns, and a plain mean of its draws would fade to nothing. Each draw is first turned to lie
    as close as it can to the mean so far.
    """

    def __init__(self, chain: Chain, layout: Layout) -> None:
        self._chain, self._taste, self._count = chain, layout.taste, 0
        self.users, self.items = SideAverage(chain.users), SideAverage(chain.items)

    def add(self) -> None:
        chain, taste = self._chain, self._taste
        turn = np.eye(self.users.table.shape[1])
        if self._count and taste.stop > taste.start:
            overlap = self.users.overlap() + self.items.overlap()
            left, _, right = np.linalg.svd(overlap[taste, taste].astype(np.float64))
            turn[taste, taste] = left @ right
        self._count += 1
        self.users.add(turn, chain.user_precisions, 1 / self._count)
        self.items.add(turn, chain.items.sureness, 1 / self._count)
