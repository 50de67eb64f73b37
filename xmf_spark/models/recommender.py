"""A fitted domain as users meet it: ids in, predictions and lists out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from xmf_spark.kernels.products import Panels, as_panels, largest_products
from xmf_spark.models.data import DomainData
from xmf_spark.models.fitted import Fit
from xmf_spark.models.ids import rows_of
from xmf_spark.models.remote import Matrix
from xmf_spark.models.sparse import (
    entry_rows,
    keep_entries,
    lookup_ratings,
    row_counts,
    with_row_count,
)
from xmf_spark.models.stored_ratings import StoredRatings

# A basis is a place in this list: 1 for ratings, plus 2 for posts.
BASES = pa.array(["none", "ratings", "posts", "ratings+posts", "other-domains"])
RATINGS, POSTS, OTHER_DOMAINS = 1, 2, 4


@dataclass(frozen=True)
class Recommender:
    user_ids: pa.Array
    item_ids: pa.Array
    basis: np.ndarray
    """What was known of each user, and last of a stranger."""

    titles: pa.Array
    """Each item's title, or null."""

    rated: Matrix | StoredRatings
    """Users by items: every rating, whether or not training used it."""

    fit: Fit
    allowed: np.ndarray | None = None
    """For each item, whether lists may hold it."""

    @classmethod
    def of(
        cls,
        user_ids: pa.Array,
        item_ids: pa.Array,
        titles: pa.Array,
        rated: Matrix,
        data: DomainData,
        fit: Fit,
    ) -> Recommender:
        """`data` is what the model was fitted on, which may be less than all that was `rated`."""
        basis = RATINGS * (row_counts(data.ratings) > 0) + POSTS * data.has_posts
        if data.elsewhere is not None:
            basis[(basis == 0) & (row_counts(data.elsewhere) > 0)] = OTHER_DOMAINS
        return cls(user_ids, item_ids, np.append(basis, 0), titles, rated, replace(fit, sdae=None))

    def predictions(self, user_ids: pa.Array, item_ids: pa.Array) -> dict[str, pa.Array]:
        users, items = rows_of(user_ids, self.user_ids), rows_of(item_ids, self.item_ids)
        ratings, sd = self.fit.predict(users, items)
        return {
            "user_id": user_ids,
            "item_id": item_ids,
            "prediction": pa.array(ratings),
            "sd": pa.array(sd),
            "basis": pa.DictionaryArray.from_arrays(self.basis.take(users), BASES, safe=False),
            "is_known": pa.array((users < len(self.user_ids)) | (items < len(self.item_ids))),
        }

    def best_items(self, users: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each user's best unrated items and their products. Unfilled places hold item -1."""
        rated, tables = self.ratings_of(users), self.fit.ranking or self.fit.factors
        return largest_products(
            as_panels(tables.users[users]), self._item_panels, rated.indptr, rated.indices, k
        )

    def lists(self, user_ids: pa.Array, users: np.ndarray, k: int) -> dict[str, pa.Array]:
        """The best k unrated items for the users in rows `users`, whose ids are `user_ids`."""
        best, products = self.best_items(users, min(k, len(self.item_ids)))
        owners, places = np.nonzero(best >= 0)
        items, scores = best[owners, places], products[owners, places].astype(np.float64)
        return {
            "user_id": user_ids.take(owners),
            "rank": pa.array(places + 1, pa.int32()),
            "item_id": self.item_ids.take(items),
            "score": pa.array(scores if self.fit.ranking else self.fit.factors.as_ratings(scores)),
            "prediction": pa.array(self.fit.predict(users[owners], items)[0]),
            "basis": BASES.take(self.basis[users[owners]]),
            "title": self.titles.take(items),
            "owner": pa.array(owners),
            "item": pa.array(items),
        }

    def ratings_of(self, users: np.ndarray) -> csr_array:
        return self._rated_with_stranger[users]

    def lookup_stored_ratings(self, pairs: pa.Table) -> np.ndarray:
        """Return the stored rating, or NaN, for each row of `pairs` (user_id, item_id)."""
        raters, users = np.unique(rows_of(pairs["user_id"], self.user_ids), return_inverse=True)
        items = rows_of(pairs["item_id"], self.item_ids)
        return lookup_ratings(self.ratings_of(raters), users, items)

    def trained_ratings_of(self, users: np.ndarray) -> csr_array:
        """The ratings that shaped the users' rows: none, for those whom the filter left out."""
        rated = self.ratings_of(users)
        return keep_entries(rated, (self.basis[users] & RATINGS > 0)[entry_rows(rated)])

    @cached_property
    def _rated_with_stranger(self) -> Matrix | StoredRatings:
        if isinstance(self.rated, StoredRatings):
            return self.rated
        return with_row_count(self.rated, len(self.user_ids) + 1)

    @cached_property
    def _item_panels(self) -> Panels:
        items = self.fit.ranking.items if self.fit.ranking else self.fit.factors.items[:-1]
        if self.allowed is not None:
            items = np.where(self.allowed[:, None], items, np.nan)
        return as_panels(items)
