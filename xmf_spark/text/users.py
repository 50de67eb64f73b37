"""What is known of users from their posts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse


@dataclass(frozen=True)
class UserText:
    """One row for each user who wrote a word of the vocabulary, sorted by id."""

    user_ids: pa.StringArray
    text_factors: np.ndarray
    """D: float32, users x text_dims. Mean 0 and variance 1 over a sample of the users."""
    post_counts: np.ndarray
    """int32."""
    word_counts: sparse.csr_array | None = None
    """float32, users x vocabulary. Under word2vec and doc2vec a row may be empty."""


@dataclass(frozen=True)
class Bags:
    """Users' bags of words. The list of words that the columns stand for is kept apart."""

    user_ids: pa.StringArray
    post_counts: np.ndarray
    word_counts: sparse.csr_array

    def __len__(self) -> int:
        return len(self.user_ids)

    def take(self, rows: np.ndarray) -> Bags:
        return Bags(self.user_ids.take(rows), self.post_counts[rows], self.word_counts[rows])

    @staticmethod
    def stack(parts: Sequence[Bags]) -> Bags:
        return Bags(
            pa.concat_arrays([part.user_ids for part in parts]),
            np.concatenate([part.post_counts for part in parts]),
            sparse.vstack([part.word_counts for part in parts], format="csr"),
        )

    @staticmethod
    def empty(word_count: int) -> Bags:
        counts = sparse.csr_array((0, word_count), dtype=np.int32)
        return Bags(pa.array([], pa.string()), np.zeros(0, np.int32), counts)

    def added_up(self) -> Bags:
        """One row for each user who has a word in any of these rows."""
        users = self.user_ids.dictionary_encode()
        to_users = members(users.indices.to_numpy(), len(users.dictionary))
        # Columns in one order make every later sum of floats the same, however posts were split.
        counts = (to_users @ self.word_counts).tocsc().tocsr()
        bags = Bags(users.dictionary, to_users @ self.post_counts, counts)
        return bags.take(np.flatnonzero(np.diff(counts.indptr)))

    def translated(self, words: pa.Array, vocabulary: pa.StringArray) -> Bags:
        """These bags, whose columns stand for `words`, with the columns of `vocabulary`."""
        positions = pc.index_in(words, vocabulary).fill_null(-1).to_numpy()
        known = np.flatnonzero(positions >= 0).astype(np.int32)
        to_vocabulary = _ones(known, positions[known], (len(words), len(vocabulary)))
        return Bags(self.user_ids, self.post_counts, self.word_counts @ to_vocabulary)

    def to_table(self) -> pa.Table:
        counts = self.word_counts
        offsets = pa.array(counts.indptr, pa.int32())
        return pa.table(
            {
                "user_id": self.user_ids,
                "posts": pa.array(self.post_counts, pa.int32()),
                "words": pa.ListArray.from_arrays(offsets, pa.array(counts.indices, pa.int32())),
                "counts": pa.ListArray.from_arrays(offsets, pa.array(counts.data, pa.int32())),
            }
        )

    @staticmethod
    def from_table(table: pa.Table, word_count: int) -> Bags:
        words, counts = table["words"].combine_chunks(), table["counts"].combine_chunks()
        offsets = np.zeros(len(table) + 1, np.int32)
        np.cumsum(words.value_lengths().to_numpy(), out=offsets[1:])
        matrix = sparse.csr_array(
            (counts.flatten().to_numpy(), words.flatten().to_numpy(), offsets),
            shape=(len(table), word_count),
        )
        return Bags(table["user_id"].combine_chunks(), table["posts"].to_numpy(), matrix)


@dataclass(frozen=True)
class Reviews:
    words: pa.StringArray
    """Sorted."""
    counts: sparse.csr_array
    """float32, reviews x words."""


def members(groups: np.ndarray, group_count: int) -> sparse.csr_array:
    """Groups x rows, with a 1 where `groups` puts a row."""
    return _ones(groups, np.arange(len(groups), dtype=np.int32), (group_count, len(groups)))


def _ones(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape=shape)
