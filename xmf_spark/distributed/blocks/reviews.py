"""Reviews whose word counts lie in the workspace."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from xmf_spark.distributed.blocks.matrix import Blocked, Source, Triples, regrouped
from xmf_spark.distributed.blocks.parcels import Parcel
from xmf_spark.distributed.blocks.workers import Shelf, Workers
from xmf_spark.models.domain import counts_in
from xmf_spark.models.reviewed import GroupKey, RemoteReviews, Reviewed
from xmf_spark.models.sparse import PairTest, entry_rows
from xmf_spark.text.users import Reviews

# Some reviews, and the words that their columns stand for.
Part = Parcel[tuple[Reviewed, pa.Array]]


@dataclass(frozen=True, eq=False)
class BlockedReviews(RemoteReviews):
    workers: Workers
    shelf: Shelf
    """Held so that its folder stays."""

    parts: list[Part]
    words: pa.Array
    tests: tuple[PairTest, ...] = ()

    def where(self, keep: PairTest) -> BlockedReviews:
        return replace(self, tests=(*self.tests, keep))

    def in_words(self, vocabulary: pa.Array) -> BlockedReviews:
        return replace(self, words=vocabulary)

    def fetched(self) -> Reviewed:
        lots = self.workers.map(lambda lot: list(self._read(lot)), self.workers.lots(self.parts))
        return Reviewed.joined([part for lot in lots for part in lot]).written()

    def sum_counts(self, key: GroupKey, group_count: int) -> Blocked:
        lots = self.workers.lots(self.parts)
        sources: list[Source] = [partial(self._cells, key, lot) for lot in lots]
        return regrouped(self.workers, sources, (group_count, len(self.words)))

    def _read(self, parts: list[Part]) -> Iterator[Reviewed]:
        for part in parts:
            reviewed, words = part.open()
            for keep in self.tests:
                reviewed = reviewed.take(np.flatnonzero(keep(reviewed.users, reviewed.items)))
            yield replace(reviewed, counts=counts_in(Reviews(words, reviewed.counts), self.words))

    def _cells(self, key: GroupKey, parts: list[Part]) -> Iterator[Triples]:
        for part in self._read(parts):
            yield getattr(part, key)[entry_rows(part.counts)], part.counts.indices, part.counts.data
