"""The ratings that came with a review, and its words."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse import csr_array

from xmf_spark.models.remote import Remote
from xmf_spark.models.sparse import PairTest, from_entries, row_counts

type GroupKey = Literal["users", "items"]


@dataclass(frozen=True)
class Reviewed:
    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    counts: csr_array
    """A row of word counts for each rating."""

    @classmethod
    def joined(cls, parts: Sequence[Reviewed]) -> Reviewed:
        """In the order of users, and then of items."""
        users, items, ratings = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("users", "items", "ratings")
        )
        counts = sparse.vstack([part.counts for part in parts], format="csr")
        return cls(users, items, ratings, counts).take(np.lexsort((items, users)))

    def take(self, places: np.ndarray) -> Reviewed:
        columns = self.users, self.items, self.ratings, self.counts
        return Reviewed(*(column[places] for column in columns))

    def written(self) -> Reviewed:
        """Those that have a word."""
        return self.take(np.flatnonzero(row_counts(self.counts)))

    def sum_counts(self, key: GroupKey, group_count: int) -> csr_array:
        """Return the total word counts of each user, or of each item."""
        count = len(self.items)
        owners = from_entries(
            getattr(self, key), np.arange(count), np.ones(count, np.float32), (group_count, count)
        )
        return owners @ self.counts


class RemoteReviews(ABC):
    """Reviews that lie elsewhere, as the ratings of a `Remote` matrix do."""

    @abstractmethod
    def where(self, keep: PairTest) -> RemoteReviews: ...

    @abstractmethod
    def in_words(self, vocabulary: pa.Array) -> RemoteReviews:
        """With a column for each of these words, and no others."""

    @abstractmethod
    def fetched(self) -> Reviewed:
        """All of them, so they should be a sample."""

    @abstractmethod
    def sum_counts(self, key: GroupKey, group_count: int) -> Remote: ...
