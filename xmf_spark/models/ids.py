"""Text ids to row numbers."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.kernels.draws import pair_lots
from xmf_spark.models.remote import Matrix
from xmf_spark.models.reviewed import RemoteReviews
from xmf_spark.models.sparse import from_entries, with_values
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Reviews

_OWN_COLUMNS = ("domain", "user_id", "item_id", "rating", "review")


def rows_of(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """The place of each id in `known`, or `len(known)` if it is not there."""
    if isinstance(ids, pa.DictionaryArray) and not ids.null_count:
        return rows_of(ids.dictionary, known).take(np.asarray(ids.indices))
    places = pc.index_in(ids, value_set=known).fill_null(len(known))
    return np.asarray(places, dtype=np.int32)


def numbered(ids: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct ids in sorted order, and each row's place among them.

    Sorting makes the numbers, and so every result, independent of the order of the rows.
    """
    encoded = pc.dictionary_encode(ids).unify_dictionaries().combine_chunks()
    codes = np.asarray(encoded.indices)
    used = np.flatnonzero(np.bincount(codes))
    used = used[np.asarray(pc.sort_indices(encoded.dictionary.take(used)))]
    places = np.zeros(len(encoded.dictionary), np.int32)
    places[used] = np.arange(len(used))
    return encoded.dictionary.take(used), places[codes]


@dataclass(frozen=True)
class IndexedRatings:
    domain: str
    user_ids: pa.Array
    item_ids: pa.Array
    ratings: Matrix
    details: pa.Table
    """Whatever other columns were asked for, with one row for each entry of `ratings`."""

    reviews: Reviews | RemoteReviews | None = None

    @classmethod
    def of(
        cls,
        domain: str,
        table: pa.Table,
        lexicon: Lexicon | None = None,
        most_reviews: int | None = None,
    ) -> IndexedRatings:
        """Index a table that has one row for each pair. With a lexicon, count its reviews.

        Of more than `most_reviews`, about so many or fewer are counted.
        """
        user_ids, users = numbered(table["user_id"])
        item_ids, items = numbered(table["item_id"])
        places = from_entries(users, items, np.arange(len(table)), (len(user_ids), len(item_ids)))
        ratings = with_values(places, np.asarray(table["rating"])[places.data])
        details = table.select([name for name in table.column_names if name not in _OWN_COLUMNS])
        details = details.take(places.data) if details.num_columns else pa.table({})
        if lexicon is None:
            return cls(domain, user_ids, item_ids, ratings, details)
        texts = table["review"]
        step = review_step(len(texts) - texts.null_count, most_reviews)
        reviews = sampled_reviews(users, items, texts, step, lexicon)
        reviews = replace(reviews, counts=reviews.counts[places.data])
        return cls(domain, user_ids, item_ids, ratings, details, reviews)


def review_step(written: int, most: int | None) -> int:
    return written // (most + 1) + 1 if most else 1


def sampled_reviews(
    users: np.ndarray, items: np.ndarray, texts: pa.ChunkedArray, step: int, lexicon: Lexicon
) -> Reviews:
    """Count one in `step`, chosen by user and item so that the order of the rows has no say."""
    # The segmenter's dictionary takes a while to load, and most models read no reviews.
    from xmf_spark.text.reviews import count_reviews

    return count_reviews(pc.if_else(pair_lots(0, users, items, step) == 0, texts, None), lexicon)
