"""The factors whose products order a list."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.features import LinearMap
from xmf_spark.models.lists.picks import RANK, pick_step, raised, targets_of
from xmf_spark.models.solver import HalfStep


@dataclass(frozen=True)
class Blend:
    popularity: float = 0.5
    """The weight of what everyone likes."""

    hunch: float = 1.0
    """A user's hunch counts half once they have this many ratings."""

    def hunch_shares(self, counts: np.ndarray) -> np.ndarray:
        return (self.hunch / (self.hunch + counts)).astype(np.float32)

    def rows(self, picks: np.ndarray, hunches: np.ndarray, counts: np.ndarray) -> np.ndarray:
        rows = picks + self.hunch_shares(counts)[:, None] * hunches
        rows[:, RANK] += self.popularity
        return rows


@dataclass(frozen=True)
class Ranking:
    users: np.ndarray
    """It ends with a row for unknown users."""

    items: np.ndarray
    """The last column is the item's popularity."""

    hunches: np.ndarray
    """The row that each user would have without their ratings."""

    words: LinearMap | None
    """What words add to a hunch."""

    blend: Blend
    penalty: float
    liked_from: float

    def user_step(self, ratings: csr_array) -> HalfStep:
        """The step that makes users' picks from their ratings, with the items held."""
        picks = np.zeros((ratings.shape[0], self.items.shape[1]), np.float32)
        targets = raised(targets_of(ratings, self.liked_from))
        return pick_step(picks, targets, self.items, self._gram, self.penalty)

    @cached_property
    def _gram(self) -> np.ndarray:
        return np.einsum("ri,rj->ij", self.items, self.items)
