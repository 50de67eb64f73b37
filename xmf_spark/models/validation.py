"""Ratings held out of the training data, to choose penalties and to measure the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.kernels.draws import pair_lots
from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.remote import each_run
from xmf_spark.models.sparse import entry_rows

PARTS = 10
# Small data is validated on several parts in turn, since a few ratings would pick by chance.
ENOUGH_RATINGS = 20_000
MOST_PARTS = 5
# Large data has more parts, so that one holds about this many ratings at most.
MOST_HELD = 500_000
# Each part also holds out all ratings of a few users, so that new users have a say. There are
# this many times as many parts of users.
USER_PARTS = 5


@dataclass(frozen=True)
class _Part:
    """A rating's part goes by its user and item alone, so it is the same wherever it lies."""

    key: int
    number: int
    count: int

    def holds_user(self, users: np.ndarray) -> np.ndarray:
        return pair_lots(self.key + 1, users, users, USER_PARTS * self.count) == self.number

    def spares(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        is_held = pair_lots(self.key, users, items, self.count) == self.number
        return ~(is_held | self.holds_user(users))

    def held_of(self, rows: slice, run: csr_array) -> tuple[np.ndarray, ...]:
        users = entry_rows(run) + np.int32(rows.start)
        held = np.flatnonzero(~self.spares(users, run.indices))
        return users[held], run.indices[held], run.data[held]


@dataclass(frozen=True)
class Holdout:
    train: DomainData
    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    is_new_user: np.ndarray

    def errors(self, factors: Factors) -> np.ndarray:
        return factors.predict(self.users, self.items) - self.ratings


@dataclass(frozen=True)
class Validation:
    holdouts: list[Holdout]

    @classmethod
    def of(cls, data: DomainData, seed: int, most_parts: int = MOST_PARTS) -> Validation:
        """Hold out parts of the data. There may be none, if it has only a few ratings."""
        size, holdouts = data.ratings.nnz, []
        count = max(PARTS, size // MOST_HELD)
        key = int(np.random.default_rng([seed, PARTS]).integers(2**62))
        for number in range(min(most_parts, math.ceil(ENOUGH_RATINGS * PARTS / size))):
            part = _Part(key, number, count)
            runs = each_run(data.ratings, part.held_of)
            users, items, ratings = map(np.concatenate, zip(*runs, strict=True))
            is_new_user = part.holds_user(users)
            if not is_new_user.all() and len(users) < size:
                holdouts.append(
                    Holdout(data.where(part.spares), users, items, ratings, is_new_user)
                )
        return cls(holdouts)

    @cached_property
    def is_new_user(self) -> np.ndarray:
        return np.concatenate([holdout.is_new_user for holdout in self.holdouts])

    def errors(self, fit: Callable[[DomainData], Factors]) -> np.ndarray:
        return np.concatenate([holdout.errors(fit(holdout.train)) for holdout in self.holdouts])

    def rmse(self, errors: np.ndarray) -> float:
        """Over the ratings that were held out one by one, as in an ordinary test split."""
        return float(np.sqrt(np.mean(errors[~self.is_new_user] ** 2)))
