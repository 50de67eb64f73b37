"""Where a task finds everything about one domain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from xmf_spark.distributed.indexing import IndexedDomain
from xmf_spark.distributed.staging import StagedTable
from xmf_spark.models.domain import Domain, UserFilter, links_among
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.remote import Matrix
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.text.users import UserText


@dataclass(frozen=True)
class Loader:
    """How what is large is loaded."""

    ratings: Callable[[IndexedDomain], IndexedRatings]
    users: Callable[[StoredEncoder, bool], UserText]
    """With their words, if the second argument says so."""

    links: Callable[[StagedTable, pa.Array], Matrix]


_IN_MEMORY = Loader(
    IndexedDomain.load,
    StoredEncoder.load_users,
    lambda follows, user_ids: links_among(follows.read(), user_ids),
)


@dataclass(frozen=True)
class FilterSource:
    min_posts: int
    min_ratings: int
    encoder: StoredEncoder
    """An encoder of all posts, for its count of each user's."""

    def load(self) -> UserFilter:
        return UserFilter(self.min_posts, self.min_ratings, self.encoder.load_users())


@dataclass(frozen=True)
class DomainSource:
    ratings: IndexedDomain
    others: tuple[IndexedDomain, ...] = ()
    encoder: StoredEncoder | None = None
    items: StagedTable | None = None
    follows: StagedTable | None = None
    scale: tuple[float, float] | None = None
    user_filter: FilterSource | None = None
    staged_ratings: StagedTable | None = None
    """The rows of all domains, before they were indexed."""

    vocabulary_ranking: str = "users"

    @property
    def name(self) -> str:
        return self.ratings.name

    def lacks(self, settings: ModelSettings) -> str | None:
        """Why the model can't be fitted on this domain, if it can't."""
        if settings.model == "hft" and not self.ratings.has_reviews:
            return (
                f"hft needs reviews, and the {self.name} ratings have no words in a review column."
            )
        if settings.model == "trustmf" and self.follows is None:
            return "trustmf needs follow links. Name them with --follows."
        return None

    def load(self, settings: ModelSettings, loader: Loader = _IN_MEMORY) -> Domain:
        """The domain, with as much of its side data as these settings use."""
        encoder, is_bayes = self.encoder, settings.model == "bayes"
        follows = self.follows if settings.model == "trustmf" else None
        return Domain(
            indexed=loader.ratings(self.ratings),
            others=tuple(map(loader.ratings, self.others)),
            text=loader.users(encoder, settings.reads_words) if encoder else None,
            sdae=encoder.load_sdae() if encoder and settings.coupling == "tight" else None,
            follows=partial(loader.links, follows) if follows else None,
            scale=self.scale,
            user_filter=self.user_filter.load() if self.user_filter else None,
            borrows=is_bayes,
            vocabulary_ranking=self.vocabulary_ranking,
            vocabulary=pa.array(encoder.vocabulary(), pa.string())
            if encoder and is_bayes
            else None,
        )

    def titles(self, item_ids: pa.Array) -> pa.Array:
        if self.items is None:
            return pa.nulls(len(item_ids), pa.string())
        # Nulls sort last, so a title for this domain beats one for any domain.
        items = self.items.read(self.name).sort_by("domain")
        titles = pa.concat_arrays([items["title"].combine_chunks(), pa.nulls(1, pa.string())])
        return titles.take(rows_of(item_ids, items["item_id"].combine_chunks()))
