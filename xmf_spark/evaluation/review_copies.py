"""Detection of posts that copy a review by the same author.

Texts are compared as the encoder sees them (no links, punctuation or letter case), without
spaces. Lengths are in UTF-8 bytes, which carry similar information in every script.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from ahocorasick_rs import BytesAhoCorasick

from xmf_spark.text.cleaning import clean, fold

# About three English words or five Chinese characters.
SHINGLE_BYTES = 16
# A post that contains this much of the start of a review is a copy, whatever surrounds it.
MIN_PREFIX_BYTES = 32
# A shorter match occurs by chance in long posts, so it counts only in posts up to this length.
MAX_SHORT_POST_BYTES = 200
MIN_TRUNCATED_BYTES = 8
MIN_CONTAINMENT = 0.5
MIN_SHARED_SHINGLES = 6

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Sampling by hash keeps the same quarter of the shingles in every text.
_MAX_SAMPLED_HASH = np.uint64(2**62)
_CLAUSE_SEPARATOR = re.compile(r"(https?:|www\.|\d+|[^\w\s]+|\n)")
_BEFORE_LAST_ELLIPSIS = re.compile(r".*(?:…|\.\.\.)")


def normalize_texts(texts: pa.Array) -> list[bytes]:
    """Return each text in the form that `ReviewIndex` compares."""
    return clean(texts).replace(" ", "").encode().split(b"\n")[: len(texts)]


class ReviewIndex:
    """One author's normalized reviews, indexed by prefix and by shingle."""

    def __init__(self, reviews: Sequence[bytes]) -> None:
        self._reviews = sorted(set(reviews) - {b""})
        self._short_reviews = {review for review in self._reviews if len(review) < SHINGLE_BYTES}
        self._prefix_finder = BytesAhoCorasick(
            list({review[:SHINGLE_BYTES] for review in self._reviews} - self._short_reviews)
        )
        # A prefix that two reviews share is boilerplate, so a match must extend past it.
        shared = [0, *(_measure_common_prefix(*pair) for pair in pairwise(self._reviews)), 0]
        self._min_match_bytes = [
            max(MIN_PREFIX_BYTES, max(pair) + SHINGLE_BYTES) for pair in pairwise(shared)
        ]
        hashes, review_indices = _sample_shingles(self._reviews)
        self._shingle_counts = np.bincount(review_indices, minlength=len(self._reviews))
        self._hashes, first_indices = np.unique(hashes, return_index=True)
        self._review_indices = review_indices[first_indices]

    def find_copies(self, posts: Sequence[bytes], original_texts: pa.Array) -> np.ndarray:
        """Return a mask of the copies. `posts` is `normalize_texts(original_texts)`."""
        is_copy = self._find_overlapping_posts(posts)
        for index in np.flatnonzero(~is_copy).tolist():
            post = posts[index]
            is_copy[index] = self._contains_review_prefix(post, MIN_PREFIX_BYTES) or (
                len(post) <= MAX_SHORT_POST_BYTES
                and self._is_short_copy(post, original_texts[index].as_py())
            )
        return is_copy

    def _find_overlapping_posts(self, posts: Sequence[bytes]) -> np.ndarray:
        """Mark posts that are mostly review text, or that contain most of one review."""
        if not len(self._hashes):
            return np.zeros(len(posts), bool)
        hashes, post_indices = _sample_shingles(posts)
        shingle_counts = np.bincount(post_indices, minlength=len(posts))
        positions = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        is_shared = self._hashes[positions] == hashes
        post_indices, positions = post_indices[is_shared], positions[is_shared]
        is_copy = _is_contained(np.bincount(post_indices, minlength=len(posts)), shingle_counts)

        review_count = len(self._reviews)
        pairs, shared_counts = np.unique(
            post_indices * review_count + self._review_indices[positions], return_counts=True
        )
        contains_review = _is_contained(shared_counts, self._shingle_counts[pairs % review_count])
        is_copy[pairs[contains_review] // review_count] = True
        return is_copy

    def _is_short_copy(self, post: bytes, original_text: str) -> bool:
        """Whether `post` is a short review or the first words of one, with little added."""
        if (
            post in self._short_reviews
            or self._is_review_prefix(post)
            or self._contains_review_prefix(post, SHINGLE_BYTES)
        ):
            return True
        # Hashtags or a site's name may follow the truncated review.
        truncated = _BEFORE_LAST_ELLIPSIS.match(original_text.replace("\n", " "))
        if truncated and self._contains_review_prefix(_fold_to_bytes(truncated[0]), SHINGLE_BYTES):
            return True
        candidates = [review for review in self._short_reviews if review in post]
        return bool(candidates) and _has_clause(original_text, candidates)

    def _is_review_prefix(self, post: bytes) -> bool:
        index = bisect_left(self._reviews, post)
        return (
            len(post) >= MIN_TRUNCATED_BYTES
            and index < len(self._reviews)
            and self._reviews[index].startswith(post)
        )

    def _contains_review_prefix(self, text: bytes, min_bytes: int) -> bool:
        matches = self._prefix_finder.find_matches_as_indexes(text, overlapping=True)
        return any(self._starts_with_review(text[start:], min_bytes) for _, start, _ in matches)

    def _starts_with_review(self, text: bytes, min_bytes: int) -> bool:
        """Whether `text` matches a review until either ends or the match is long enough."""
        # The longest common prefix is with a neighbor in sorted order.
        successor = bisect_left(self._reviews, text)
        for index in range(max(successor - 1, 0), min(successor + 1, len(self._reviews))):
            review = self._reviews[index]
            length = min(len(review), len(text), self._min_match_bytes[index])
            if length >= min_bytes and text[:length] == review[:length]:
                return True
        return False


def _fold_to_bytes(text: str) -> bytes:
    return fold(text).replace(" ", "").encode()


def _is_contained(shared_counts: np.ndarray, shingle_counts: np.ndarray) -> np.ndarray:
    return shared_counts >= np.maximum(MIN_CONTAINMENT * shingle_counts, MIN_SHARED_SHINGLES)


def _has_clause(text: str, short_reviews: Sequence[bytes]) -> bool:
    """Whether a review stands between punctuation: "Heat: good", but not "a good day"."""
    clauses = _fold_to_bytes("\n".join(_CLAUSE_SEPARATOR.split(text))).split(b"\n")
    joined, boundaries = b"".join(clauses), {0, *accumulate(map(len, clauses))}
    return any(
        start + len(review) in boundaries and joined.startswith(review, start)
        for review in short_reviews
        for start in boundaries
    )


def _measure_common_prefix(first: bytes, second: bytes) -> int:
    mismatches = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(mismatches, min(len(first), len(second)))


def _sample_shingles(texts: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of the sampled shingles, and the index of the text that each is in."""
    content = b"".join(texts) + bytes(SHINGLE_BYTES)
    words = np.ndarray(len(content) - 8, np.uint64, content, strides=(1,))
    mixed = words[:-8] * _HASH_MULTIPLIER
    hashes = (mixed ^ (mixed >> np.uint64(32)) ^ words[8:]) * _HASH_MULTIPLIER
    starts = np.flatnonzero(hashes < _MAX_SAMPLED_HASH)
    ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
    text_indices = np.searchsorted(ends, starts, "right")
    is_within_text = starts + SHINGLE_BYTES <= ends[text_indices]
    return hashes[starts[is_within_text]], text_indices[is_within_text]
