"""Joining a domain's ratings with what else is known of its users."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from xmf_spark.errors import InputError
from xmf_spark.models.data import DomainData
from xmf_spark.models.histogram import Histogram, extremes
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.remote import Matrix, derived
from xmf_spark.models.reviewed import RemoteReviews
from xmf_spark.models.sparse import (
    clip_values,
    entry_rows,
    from_entries,
    keep_entries,
    lined_up,
    row_counts,
    rows_or_empty,
    transposed,
    with_row_count,
)
from xmf_spark.models.surprises import Surprises
from xmf_spark.text.sdae import Sdae
from xmf_spark.text.users import Reviews, UserText

FEWEST_SHARED_USERS = 10

# Says, for each rating of a domain, whether training may see it.
Choice = Callable[[IndexedRatings], np.ndarray]


@dataclass(frozen=True)
class UserFilter:
    """The paper's filter. `authors` are the users who post."""

    min_posts: int
    min_ratings: int
    authors: UserText


@dataclass(frozen=True)
class Domain:
    """Users who rated come first, in the order of `indexed`; then those who only posted;
    then those who only rated in other domains.
    """

    indexed: IndexedRatings
    others: tuple[IndexedRatings, ...] = ()
    text: UserText | None = None
    sdae: Sdae | None = None
    follows: Callable[[pa.Array], Matrix] | None = None
    """Gives the links among some users, as `links_among` does."""

    scale: tuple[float, float] | None = None
    user_filter: UserFilter | None = None
    borrows: bool = False
    """Whether the model learns from the `others`, which else serve only the filter."""

    vocabulary: pa.Array | None = None
    """The posts' words. If it is given, reviews are counted in these."""

    vocabulary_ranking: str = "users"

    @cached_property
    def user_ids(self) -> pa.Array:
        known = self.indexed.user_ids
        for source in filter(None, (self._usable_text, *self._linked)):
            more = source.user_ids
            known = pa.concat_arrays([known, more.filter(rows_of(more, known) == len(known))])
        return known

    @property
    def item_ids(self) -> pa.Array:
        return self.indexed.item_ids

    @cached_property
    def everything(self) -> DomainData:
        """The data with every rating in it, eligible or not."""
        indexed, count = self.indexed, len(self.user_ids)
        data = DomainData(
            ratings=with_row_count(indexed.ratings, count),
            scale=self.scale or extremes(indexed.ratings),
            text_factors=np.zeros((count, 0), np.float32),
            has_posts=np.zeros(count, bool),
            reviews=self._review_counts(),
            follows=None if self.follows is None else self.follows(self.user_ids),
            vocabulary_ranking=self.vocabulary_ranking,
        )
        if (text := self._usable_text) is None:
            return data
        rows = rows_of(self.user_ids, text.user_ids)
        words = text.word_counts
        return replace(
            data,
            text_factors=np.pad(text.text_factors, ((0, 1), (0, 0)))[rows],
            has_posts=rows < len(text.user_ids),
            word_counts=None if words is None else lined_up([(words, rows)]),
            sdae=self.sdae,
        )

    @cached_property
    def inlier_range(self) -> tuple[float, float] | None:
        """None if no rating is an outlier. The reader keeps ratings within a declared `scale`."""
        return None if self.scale else self.everything.histogram.find_inlier_range()

    @cached_property
    def eligible(self) -> np.ndarray:
        """For each rating, whether its user passes the filter."""
        return self._passes[entry_rows(self.indexed.ratings)]

    @cached_property
    def _passes(self) -> np.ndarray:
        raters, rule = self.indexed.user_ids, self.user_filter
        passes = np.ones(len(raters), bool)
        if rule is not None:
            posts = np.append(rule.authors.post_counts, 0)[rows_of(raters, rule.authors.user_ids)]
            ratings = sum(
                np.append(row_counts(domain.ratings), 0)[rows_of(raters, domain.user_ids)]
                for domain in (self.indexed, *self.others)
            )
            if posts.any():
                passes = (posts >= rule.min_posts) & (ratings >= rule.min_ratings)
            if not passes.any():
                raise InputError(
                    f"No user in {self.indexed.domain} has {rule.min_posts} posts and "
                    f"{rule.min_ratings} ratings. Lower --min-posts or --min-ratings."
                )
        return passes

    def training(self, choose: Choice | None = None) -> DomainData:
        """The data to fit on: the eligible ratings that `choose` allows."""
        data, passes = self.everything, self._passes
        if choose:
            data = data.keeping(self.eligible & choose(self.indexed))
        elif not passes.all():
            data = data.where(lambda users, _: passes[users])
        if self.scale is None and (bounds := data.histogram.find_inlier_range()):
            # One mistyped value must not move every prediction.
            data = replace(data, ratings=clip_values(data.ratings, bounds), scale=bounds)
        elif self.inlier_range:
            # The outliers are held out or filtered out, and must not stretch the scale either.
            ratings = clip_values(data.ratings, self.inlier_range)
            data = replace(data, ratings=ratings, scale=self.inlier_range)
        tables = []
        for other in self._linked:
            ratings = (
                other.ratings if choose is None else keep_entries(other.ratings, choose(other))
            )
            if ratings.nnz:
                if self.scale is None and (bounds := Histogram.of(ratings).find_inlier_range()):
                    ratings = clip_values(ratings, bounds)
                surprises = derived(ratings, Surprises.within(ratings).of_run)
                tables.append((surprises, rows_of(self.user_ids, other.user_ids)))
        return replace(data, elsewhere=lined_up(tables)) if tables else data

    @cached_property
    def _linked(self) -> list[IndexedRatings]:
        """The other domains that share enough users with this one to tell something about it."""
        raters = self.indexed.user_ids
        return [
            other
            for other in sorted(self.others if self.borrows else (), key=lambda each: each.domain)
            if np.sum(rows_of(other.user_ids, raters) < len(raters)) >= FEWEST_SHARED_USERS
        ]

    def _review_counts(self) -> csr_array | RemoteReviews | None:
        reviews = self.indexed.reviews
        if isinstance(reviews, RemoteReviews):
            return reviews if self.vocabulary is None else reviews.in_words(self.vocabulary)
        if reviews is None or self.vocabulary is None:
            return reviews.counts if reviews else None
        return counts_in(reviews, self.vocabulary)

    @cached_property
    def _usable_text(self) -> UserText | None:
        """If nobody both rates and posts, nothing ties the two, and the domain goes without D."""
        raters = self.indexed.user_ids
        if self.text is None or np.all(rows_of(self.text.user_ids, raters) == len(raters)):
            return None
        return self.text


def counts_in(reviews: Reviews, vocabulary: pa.Array) -> csr_array:
    words = rows_of(vocabulary, reviews.words)
    return transposed(rows_or_empty(transposed(reviews.counts), words))


def links_among(follows: pa.Table, user_ids: pa.Array) -> csr_array:
    count = len(user_ids)
    ends = [rows_of(follows[end], user_ids) for end in ("follower_id", "followee_id")]
    inside = (np.maximum(*ends) < count) & (ends[0] != ends[1])
    ones = np.ones(inside.sum(), np.float32)
    return from_entries(ends[0][inside], ends[1][inside], ones, (count, count))
