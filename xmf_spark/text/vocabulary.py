"""Ranking words for the vocabulary, by their number of users or of occurrences."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse


@dataclass(frozen=True)
class VocabularyRule:
    ranking: str
    """`users` or `occurrences`: the count that words are ranked by."""
    size: int
    """The number of words in the bag of words."""
    min_occurrences: int = 1
    keeps_all_words: bool = False
    """Whether words ranked after `size` are kept too, as word2vec and doc2vec need."""

    @property
    def counts_users(self) -> bool:
        return self.ranking == "users"


def list_word_users(word_counts: sparse.csr_array, user_hashes: np.ndarray) -> pa.ListArray:
    """For each column of `word_counts`, the 32-bit hashes of the users who wrote that word."""
    by_word = word_counts.tocsc()
    hashes = user_hashes.astype(np.uint32).take(by_word.indices)
    return pa.ListArray.from_arrays(pa.array(by_word.indptr, pa.int32()), hashes)


def merge_word_statistics(rows: pa.Table) -> pa.Table:
    """Reduce rows of word, total (above 0) and optionally users to one row for each word.

    `users` becomes user_count, in which a user who is in several rows counts once, and
    first_user, the lowest hash.
    """
    words = rows["word"].combine_chunks().dictionary_encode()
    indices = words.indices.to_numpy()
    totals = np.bincount(indices, rows["total"].to_numpy()).astype(np.int64)
    columns = {"word": words.dictionary, "total": totals}
    if "users" in rows.column_names:
        lengths = pc.list_value_length(rows["users"]).to_numpy()
        pairs = np.repeat(indices.astype(np.int64) << 32, lengths)
        pairs |= pc.list_flatten(rows["users"]).to_numpy()
        pairs.sort()
        pairs = pairs[_find_run_starts(pairs)]
        starts = np.searchsorted(pairs, np.arange(len(totals), dtype=np.int64) << 32)
        columns["user_count"] = np.diff(starts, append=len(pairs))
        columns["first_user"] = pairs[starts].astype(np.uint32)
    return pa.table(columns)


def select_candidates(statistics: pa.Table, rule: VocabularyRule) -> pa.Table:
    """Sort the result of `merge_word_statistics`, and drop words that can't be in the vocabulary.

    `statistics` may be any subset of the words, so each partition can be reduced by itself.
    """
    statistics = statistics.filter(pc.field("total") >= rule.min_occurrences)
    column = "user_count" if rule.counts_users else "total"
    counts = statistics[column].to_numpy()
    limit = len(counts) if rule.keeps_all_words else rule.size
    min_count = np.sort(counts)[-limit] if limit < len(counts) else 0
    # Not by total among equal user counts: one account can raise a total without limit.
    order = [(column, "descending"), ("word", "ascending")]
    if not rule.counts_users or min_count > 1 or not len(counts):
        return statistics.filter(counts >= min_count).sort_by(order)[:limit]
    # The most common word's user count stands for the number of accounts.
    max_per_user = max(rule.size // int(counts.max()), 1)
    single_user_words = _interleave_users(statistics.filter(counts == 1), max_per_user)
    return pa.concat_tables([statistics.filter(counts > 1).sort_by(order), single_user_words])


def select_vocabulary(statistics: pa.Table, rule: VocabularyRule) -> pa.Table:
    """word and total of the vocabulary, in rank order, from every partition's candidates."""
    words = select_candidates(statistics, rule).select(["word", "total"])
    return words if rule.keeps_all_words else words[: rule.size]


def _interleave_users(words: pa.Table, max_per_user: int) -> pa.Table:
    """Order words that have one user: every user's most frequent one, then their second, ..."""
    words = words.sort_by(
        [("first_user", "ascending"), ("total", "descending"), ("word", "ascending")]
    )
    starts = np.flatnonzero(_find_run_starts(words["first_user"].to_numpy()))
    ranks = np.arange(len(words)) - np.repeat(starts, np.diff(starts, append=len(words)))
    kept = words.append_column("rank", pa.array(ranks)).filter(ranks < max_per_user)
    return kept.sort_by([("rank", "ascending"), ("word", "ascending")]).drop_columns("rank")


def _find_run_starts(values: np.ndarray) -> np.ndarray:
    is_start = np.ones(len(values), bool)
    is_start[1:] = values[1:] != values[:-1]
    return is_start
