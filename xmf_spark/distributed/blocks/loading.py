"""Ratings, words and links put into blocks. Of them, the driver sees only the ids."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.distributed.blocks.matrix import (
    Blocked,
    Packed,
    Source,
    Triples,
    regrouped,
    triples_of,
)
from xmf_spark.distributed.blocks.parcels import Parcel, pack
from xmf_spark.distributed.blocks.reviews import BlockedReviews, Part
from xmf_spark.distributed.blocks.workers import Shelf, Workers
from xmf_spark.distributed.staging import Piece, StagedTable
from xmf_spark.models.domain import links_among
from xmf_spark.models.ids import IndexedRatings, review_step, rows_of, sampled_reviews
from xmf_spark.models.remote import runs_of
from xmf_spark.models.reviewed import Reviewed
from xmf_spark.store.encoders import StoredEncoder, read_bags
from xmf_spark.store.workspace import load_indexed
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Reviews, UserText

_IDS = ("user_id", "item_id")


def index_in_blocks(
    workers: Workers,
    staged: StagedTable,
    domain: str,
    lexicon: Lexicon | None,
    most_reviews: int | None,
) -> tuple[IndexedRatings, bool]:
    """What `IndexedRatings.of` gives, and whether any review has a word."""
    lots, passing = workers.lots(staged.pieces()), Shelf(workers.folder)

    def read(lot: list[Piece], *without: str) -> Iterator[pa.Table]:
        return filter(len, (piece.read(domain, ("domain", *_IDS), without) for piece in lot))

    def survey(lot: list[Piece]) -> tuple[list[Parcel[pa.Array]], int]:
        seen: list[list[pa.Array]] = [[], []]
        written = 0
        for table in read(lot, "rating") if lexicon else read(lot, "rating", "review"):
            for own, name in zip(seen, _IDS, strict=True):
                own += [
                    chunk.dictionary.take(pc.unique(chunk.indices)) for chunk in table[name].chunks
                ]
            written += pc.count(table["review"]).as_py() if lexicon else 0
        return [pack(_distinct(own), passing.folder, is_kept=True) for own in seen], written

    surveys = workers.map(survey, lots)
    user_ids, item_ids = workers.map(_union, list(zip(*(ids for ids, _ in surveys), strict=True)))

    def entries(table: pa.Table) -> Triples:
        users, items = _places(table["user_id"], user_ids), _places(table["item_id"], item_ids)
        return users, items, np.asarray(table["rating"], np.float32)

    sources: list[Source] = [
        partial(lambda lot: map(entries, read(lot, "review")), lot) for lot in lots
    ]
    ratings = regrouped(workers, sources, (len(user_ids), len(item_ids)))
    indexed = IndexedRatings(domain, user_ids, item_ids, ratings, pa.table({}))
    if lexicon is None:
        return indexed, False
    step = review_step(sum(written for _, written in surveys), most_reviews)
    shelf = Shelf(workers.folder)

    def count(lot: list[Piece]) -> tuple[list[Part], Parcel[pa.Array]]:
        parts, words = [], []
        for table in read(lot):
            users, items, values = entries(table)
            reviews = sampled_reviews(users, items, table["review"], step, lexicon)
            parts.append(_review_part((users, items, values), reviews, shelf.folder))
            words.append(reviews.words)
        return parts, pack(_distinct(words), passing.folder, is_kept=True)

    counted = workers.map(count, lots)
    (words,) = workers.map(_union, [[words for _, words in counted]])
    parts = [part for own, _ in counted for part in own]
    return replace(indexed, reviews=BlockedReviews(workers, shelf, parts, words)), len(words) > 0


def cut_into_blocks(workers: Workers, domain: str, folder: Path) -> IndexedRatings:
    """A domain that one task has indexed into `folder`."""
    shelf = Shelf(workers.folder)

    def cut(_: None) -> tuple[pa.Array, pa.Array, list[Packed], tuple[list[Part], pa.Array] | None]:
        whole = load_indexed(domain, folder)
        blocks = [Packed.of(run, shelf.folder) for _, run in runs_of(whole.ratings)]
        reviews = None
        if isinstance(own := whole.reviews, Reviews):
            reviews = [_review_part(triples_of(whole.ratings), own, shelf.folder)], own.words
        return whole.user_ids, whole.item_ids, blocks, reviews

    ((user_ids, item_ids, blocks, reviews),) = workers.map(cut, [None])
    return IndexedRatings(
        domain,
        user_ids,
        item_ids,
        Blocked.of(workers, shelf, blocks),
        pa.table({}),
        BlockedReviews(workers, shelf, *reviews) if reviews else None,
    )


def users_in_blocks(workers: Workers, encoder: StoredEncoder, with_words: bool) -> UserText:
    text = encoder.load_users()
    if not with_words:
        return text
    user_ids, bag_size = text.user_ids, encoder.bag_size()

    def entries(parts: list[Path]) -> Iterator[Triples]:
        for part in parts:
            bags = read_bags(part, bag_size)
            places = rows_of(bags.user_ids, user_ids)
            for rows, run in runs_of(bags.word_counts):
                owners, words, counts = triples_of(run)
                yield places[rows][owners], words, counts

    sources: list[Source] = [partial(entries, lot) for lot in workers.lots(encoder.user_parts())]
    return replace(text, word_counts=regrouped(workers, sources, (len(user_ids), bag_size)))


def links_in_blocks(workers: Workers, follows: StagedTable, user_ids: pa.Array) -> Blocked:
    def entries(lot: list[Piece]) -> Iterator[Triples]:
        return (triples_of(links_among(piece.read(), user_ids)) for piece in lot)

    sources: list[Source] = [partial(entries, lot) for lot in workers.lots(follows.pieces())]
    return regrouped(workers, sources, (len(user_ids), len(user_ids)))


def _review_part(ratings: Triples, reviews: Reviews, folder: Path) -> Part:
    return pack((Reviewed(*ratings, reviews.counts).written(), reviews.words), folder, is_kept=True)


def _places(ids: pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    return rows_of(ids.unify_dictionaries().combine_chunks(), known)


def _distinct(arrays: Iterable[pa.Array]) -> pa.Array:
    return pc.unique(pa.chunked_array(arrays, pa.string()))


def _union(parcels: Iterable[Parcel[pa.Array]]) -> pa.Array:
    return _distinct(parcel.open() for parcel in parcels).sort()
