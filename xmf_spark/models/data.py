"""One domain's training data, with ids replaced by row numbers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.histogram import Histogram
from xmf_spark.models.remote import Matrix, Remote, derived
from xmf_spark.models.reviewed import RemoteReviews, Reviewed
from xmf_spark.models.sparse import (
    PairTest,
    column_counts,
    entry_rows,
    keep_entries,
    revalued,
    row_counts,
    transposed,
)
from xmf_spark.text.sdae import Sdae

REVIEW_WORDS = 5000


@dataclass(frozen=True)
class DomainData:
    ratings: Matrix
    """Users by items, float32. A user may have no entry."""

    scale: tuple[float, float]
    """The lowest and highest possible rating."""

    text_factors: np.ndarray
    """The paper's D: (users, text dims), float32, and zero for a user without posts."""

    has_posts: np.ndarray

    word_counts: Matrix | None = None
    """Users by the words of their posts."""

    sdae: Sdae | None = None
    """What made `text_factors` from `word_counts`."""

    reviews: csr_array | RemoteReviews | None = None
    """Word counts, with one row for each entry of `ratings`. For bayes, of the posts' words."""

    follows: Matrix | None = None
    """Users by users: 1 where the row follows the column."""

    elsewhere: Matrix | None = None
    """Users by the items of other domains: how far each rating lay above that item's usual one."""

    vocabulary_ranking: str = "users"
    """Whether the reviews' words are ranked by their number of `users` or of `occurrences`."""

    @property
    def text_dims(self) -> int:
        return self.text_factors.shape[1]

    @property
    def raters_with_posts(self) -> int:
        return int(np.sum(self.has_posts & (row_counts(self.ratings) > 0)))

    @cached_property
    def ratings_by_item(self) -> Matrix:
        return transposed(self.ratings)

    def reviewed(self) -> Reviewed:
        """In memory, so for a model that reads only a sample of the reviews."""
        assert self.reviews is not None
        if isinstance(self.reviews, RemoteReviews):
            return self.reviews.fetched()
        ratings: csr_array = self.ratings
        return Reviewed(entry_rows(ratings), ratings.indices, ratings.data, self.reviews).written()

    @cached_property
    def item_words(self) -> Matrix:
        """Items by the commonest words of the reviews of these ratings, and of no others."""
        reviews = self.reviews if isinstance(self.reviews, RemoteReviews) else self.reviewed()
        counts = reviews.sum_counts("items", self.ratings.shape[1])
        if self.vocabulary_ranking == "occurrences":
            totals = counts.T @ np.ones(counts.shape[0])
        else:
            totals = column_counts(reviews.sum_counts("users", self.ratings.shape[0]))
            # One account's own words must not fill a vocabulary that has room.
            totals = totals * (totals >= min(2, totals.max(initial=0)))
        commonest = np.argsort(-totals, kind="stable")[
            : min(REVIEW_WORDS, np.count_nonzero(totals))
        ]
        return derived(counts, lambda _, run: run[:, commonest].sorted_indices())

    @cached_property
    def word_items(self) -> Matrix:
        return transposed(self.item_words)

    @cached_property
    def histogram(self) -> Histogram:
        return Histogram.of(self.ratings)

    @property
    def mean(self) -> float:
        return self.histogram.mean

    @property
    def deviation(self) -> float:
        """The ratings' standard deviation. Models work in this unit, whatever the scale."""
        return self.histogram.deviation or 1.0

    @cached_property
    def standardised(self) -> tuple[Matrix, Matrix]:
        """The ratings in that unit, less their mean: by user, and by item."""
        return self._measured(self.mean, self.deviation)

    @property
    def span(self) -> float:
        return self.scale[1] - self.scale[0] or 1.0

    @cached_property
    def on_unit_scale(self) -> tuple[Matrix, Matrix]:
        """The ratings from 0 to 1: by user, and by item."""
        return self._measured(self.scale[0], self.span)

    def _measured(self, zero: float, unit: float) -> tuple[Matrix, Matrix]:
        by_user, by_item = (
            revalued(ratings, lambda values: (values - zero) / unit)
            for ratings in (self.ratings, self.ratings_by_item)
        )
        return by_user, by_item

    def where(self, keep: PairTest) -> Self:
        """The same users and items, with only the ratings whose user and item pass the test."""

        def kept(rows: slice, run: csr_array) -> np.ndarray:
            return keep(entry_rows(run) + np.int32(rows.start), run.indices)

        if not isinstance(self.ratings, Remote):
            return self.keeping(kept(slice(0, None), self.ratings))
        ratings = derived(self.ratings, lambda rows, run: keep_entries(run, kept(rows, run)))
        return replace(self, ratings=ratings, reviews=self.reviews and self.reviews.where(keep))

    def keeping(self, keep: np.ndarray) -> Self:
        """The same, for ratings in memory, with a value of `keep` for each."""
        assert not isinstance(self.reviews, RemoteReviews)
        reviews = None if self.reviews is None else self.reviews[np.flatnonzero(keep)]
        return replace(self, ratings=keep_entries(self.ratings, keep), reviews=reviews)

    def without_text(self) -> Self:
        return replace(
            self,
            text_factors=self.text_factors[:, :0],
            has_posts=np.zeros_like(self.has_posts),
            word_counts=None,
            sdae=None,
        )

    def with_shuffled_text(self, seed: int) -> Self:
        """Each author gets another's posts, which shows what useless text would do."""
        order = np.arange(len(self.has_posts))
        order[self.has_posts] = np.random.default_rng(seed).permutation(order[self.has_posts])
        words = None if self.word_counts is None else self.word_counts[order]
        return replace(self, text_factors=self.text_factors[order], word_counts=words)
