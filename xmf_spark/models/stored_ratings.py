"""A stored model's ratings, of which only those that are asked for are read."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

CACHED_GROUP_COUNT = 4


class StoredRatings:
    def __init__(
        self, group_sizes: list[int], read: Callable[[int], csr_array], items: int
    ) -> None:
        """The users lie in groups of these sizes, and `read` gives the ratings of one group."""
        self._starts = np.cumsum([0, *group_sizes])
        self._read, self._items = lru_cache(CACHED_GROUP_COUNT)(read), items

    def __getitem__(self, users: np.ndarray) -> csr_array:
        """The number just past the last, which an unknown id gets, is an empty row."""
        order = np.argsort(users, kind="stable")
        ascending = users[order]
        ends = np.searchsorted(ascending, self._starts)
        parts = [
            self._read(group)[ascending[ends[group] : ends[group + 1]] - self._starts[group]]
            for group in np.flatnonzero(np.diff(ends)).tolist()
        ]
        strangers = csr_array((len(users) - ends[-1], self._items), dtype=np.float32)
        return sparse.vstack([*parts, strangers], format="csr")[np.argsort(order)]
