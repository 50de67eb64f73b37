"""Digests by which fold-in recognizes the posts that an encoder was trained on.

A post has two, of 32 bits each, which are only compared within one user: `id_digest`, null without
a post_id, and `words_digest`, a sum over its words that says nothing about their order.
"""

import zlib
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from xmf_spark.encoded import only_used

ID_DIGEST, WORDS_DIGEST = "id_digest", "words_digest"


class PostStatus(IntEnum):
    NEW = 0
    UNCHANGED = 1
    EDITED = 2
    """Training had other words for it. They are part of a sum, and cannot be subtracted."""
    RECOUNTED = 3
    """Its author has edited a post and all of their stored posts are given, which replace them."""


def digest_words(words: pa.Array, word_indices: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Post i has `words[word_indices[offsets[i] : offsets[i + 1]]]`."""
    hashes = np.fromiter(map(zlib.crc32, words.cast(pa.binary()).to_pylist()), np.uint32)
    sums = np.zeros(len(word_indices) + 1, np.int32)
    np.cumsum(hashes.view(np.int32).take(word_indices), dtype=np.int32, out=sums[1:])
    return np.diff(sums[offsets])


def narrow_id_hashes(hashes: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return the `id_digest` for 64-bit hashes of author and post_id."""
    return hashes.cast(pa.int32(), safe=False)


def build_digest_table(
    user_ids: pa.Array,
    posts_by_user: csr_array,
    id_digests: pa.Array | pa.ChunkedArray,
    words_digests: np.ndarray,
) -> pa.Table:
    """Return user_id and both digests. `posts_by_user` has an entry for each post that counts."""
    indptr, posts = posts_by_user.indptr, posts_by_user.indices
    users = np.repeat(np.arange(len(user_ids), dtype=np.int32), np.diff(indptr))
    return pa.table(
        {
            "user_id": only_used(pa.DictionaryArray.from_arrays(users, user_ids)),
            ID_DIGEST: id_digests.take(posts),
            WORDS_DIGEST: words_digests[posts],
        }
    )


def classify_posts(given: pa.Table, stored: pa.Table) -> np.ndarray:
    """Return the PostStatus of each row of `given`. Both tables have user_id and the digests.

    Two posts of a user are the same if their ids are, or if either has no id and their words are.
    Each stored post matches at most one given post, since training counts repeats without an id.
    """
    columns = ["user_id", ID_DIGEST, WORDS_DIGEST]
    posts = pa.concat_tables([given.select(columns), stored.select(columns)]).combine_chunks()
    users = np.asarray(pc.dictionary_encode(posts["user_id"].combine_chunks()).indices, np.int64)
    ids, words = (np.asarray(posts[name].fill_null(0)).view(np.uint32) for name in columns[1:])
    has_id, is_given = np.asarray(posts[ID_DIGEST].is_valid()), np.arange(len(posts)) < len(given)
    is_matched, status = np.zeros(len(posts), bool), np.full(len(given), PostStatus.NEW, np.int8)

    for digests, given_mask, stored_mask in (
        (ids, has_id, has_id),
        (words, has_id, ~has_id),
        (words, ~has_id, True),
    ):
        given_rows, stored_rows = _match_rows(
            users << 32 | digests,
            np.flatnonzero(is_given & given_mask & ~is_matched),
            np.flatnonzero(~is_given & stored_mask & ~is_matched),
        )
        is_matched[given_rows] = is_matched[stored_rows] = True
        is_edited = words[given_rows] != words[stored_rows]
        status[given_rows] = np.where(is_edited, PostStatus.EDITED, PostStatus.UNCHANGED)

    authors = users[: len(given)]
    complete_editors = np.setdiff1d(
        authors[status == PostStatus.EDITED], users[~is_given & ~is_matched]
    )
    status[np.isin(authors, complete_editors)] = PostStatus.RECOUNTED
    return status


def _match_rows(
    keys: np.ndarray, left_rows: np.ndarray, right_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pair the nth left row that has a key with the nth right row that has it."""
    left_rows, right_rows = (rows[np.argsort(keys[rows])] for rows in (left_rows, right_rows))
    left, right = keys[left_rows], keys[right_rows]
    positions = np.searchsorted(right, left) + np.arange(len(left)) - np.searchsorted(left, left)
    has_match = positions < np.searchsorted(right, left, "right")
    return left_rows[has_match], right_rows[positions[has_match]]
