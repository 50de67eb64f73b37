"""A sparse matrix whose entries lie in the workspace, in blocks of consecutive ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from xmf_spark.disk import temporary_folder
from xmf_spark.distributed.blocks.parcels import Parcel, pack
from xmf_spark.distributed.blocks.workers import Shelf, Workers, even_shares
from xmf_spark.distributed.exchange import TO, Stage, exchange
from xmf_spark.models.remote import Remote, RunWork, runs_of
from xmf_spark.models.sparse import entry_rows, from_entries, row_counts

# How many entries a task gathers into one block.
BLOCK_ENTRIES = 4_000_000
_SAMPLED_ENTRIES = 256

# Rows, columns and values, in any order.
Triples = tuple[np.ndarray, np.ndarray, np.ndarray]
Source = Callable[[], Iterable[Triples]]


class Packed(NamedTuple):
    """What the driver learns of a block."""

    parcel: Parcel[tuple[np.ndarray, np.ndarray]]
    row_counts: np.ndarray
    width: int

    @classmethod
    def of(cls, block: csr_array, folder: Path) -> Packed:
        entries = block.indices.astype(np.int32, copy=False), block.data
        return cls(pack(entries, folder, is_kept=True), row_counts(block), block.shape[1])


@dataclass(frozen=True, eq=False)
class Blocked(Remote):
    workers: Workers
    shape: tuple[int, int]
    indptr: np.ndarray
    shelf: Shelf
    """Held so that its folder stays."""

    parcels: list[Parcel[tuple[np.ndarray, np.ndarray]]]
    first_entries: np.ndarray

    @classmethod
    def of(cls, workers: Workers, shelf: Shelf, blocks: Sequence[Packed]) -> Blocked:
        indptr = np.concatenate([[0], *(block.row_counts for block in blocks)]).cumsum()
        firsts = np.cumsum([0, *(block.row_counts.sum() for block in blocks[:-1])])
        shape = len(indptr) - 1, blocks[0].width
        return cls(workers, shape, indptr, shelf, [block.parcel for block in blocks], firsts)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("T", "_shares")}

    def entries(self, span: slice) -> tuple[np.ndarray, np.ndarray]:
        firsts = self.first_entries
        first = int(np.searchsorted(firsts, span.start, "right")) - 1
        parts = []
        for block in range(first, max(int(np.searchsorted(firsts, span.stop)), first + 1)):
            own = slice(max(span.start - firsts[block], 0), span.stop - firsts[block])
            columns, values = self._open(block)
            parts.append((columns[own], values[own]))
        if len(parts) == 1:
            return parts[0]
        columns, values = map(np.concatenate, zip(*parts, strict=True))
        return columns, values

    def each_run[Result](self, work: RunWork[Result]) -> list[Result]:
        def of_share(share: slice) -> list[Result]:
            return [work(rows, run) for rows, run in runs_of(self, share)]

        return list(chain.from_iterable(self.workers.map(of_share, self._shares)))

    def derived(self, work: RunWork[csr_array]) -> Blocked:
        shelf = Shelf(self.workers.folder)
        blocks = self.each_run(lambda rows, run: Packed.of(work(rows, run), shelf.folder))
        return Blocked.of(self.workers, shelf, blocks)

    def with_starts(self, starts: np.ndarray) -> Blocked:
        if len(starts) == len(self.indptr) and np.array_equal(starts, self.indptr):
            return self
        return replace(self, indptr=starts, shape=(len(starts) - 1, self.shape[1]))

    def lined_up(self, tables: Sequence[tuple[Remote, np.ndarray]]) -> Blocked:
        sources: list[Source] = []
        width = 0
        for table, rows in tables:
            assert isinstance(table, Blocked)
            places = np.full(table.shape[0] + 1, -1, np.int32)
            places[rows] = np.arange(len(rows))
            sources += [partial(table._moved, share, places, width) for share in table._shares]
            width += table.shape[1]
        return regrouped(self.workers, sources, (len(tables[0][1]), width))

    @cached_property
    def T(self) -> Blocked:
        sources: list[Source] = [partial(self._turned, share) for share in self._shares]
        return regrouped(self.workers, sources, (self.shape[1], self.shape[0]))

    @cached_property
    def _shares(self) -> list[slice]:
        return even_shares(self.indptr + np.arange(len(self.indptr)), self.workers.count)

    def _open(self, block: int) -> tuple[np.ndarray, np.ndarray]:
        # Chunks come in order, so it is enough to keep the last block mapped.
        last = vars(self).get("_last")
        if last is None or last[0] != block:
            last = vars(self)["_last"] = block, self.parcels[block].open()
        return last[1]

    def _turned(self, share: slice) -> Iterator[Triples]:
        for rows, run in runs_of(self, share):
            yield run.indices, entry_rows(run) + np.int32(rows.start), run.data

    def _moved(self, share: slice, places: np.ndarray, first_column: int) -> Iterator[Triples]:
        for rows, run in runs_of(self, share):
            targets = np.repeat(places[rows], row_counts(run))
            kept = np.flatnonzero(targets >= 0)
            yield targets[kept], run.indices[kept] + np.int32(first_column), run.data[kept]


def regrouped(workers: Workers, sources: Sequence[Source], shape: tuple[int, int]) -> Blocked:
    """The matrix of the sources' entries, by one shuffle. Repeated entries add up.

    Each source is a task, and is run twice: first for a sample, which says where blocks should end.
    """
    samples = workers.map(lambda number: _sample(sources[number]), range(len(sources)))
    ends = _block_ends(list(chain.from_iterable(samples)), shape[0], workers.count)
    shelf = Shelf(workers.folder)
    folder = shelf.folder

    def gather(number: int, inbox: list[pa.Table]) -> Packed:
        size = int(ends[number + 1] - ends[number]), shape[1]
        if not inbox:
            return Packed.of(csr_array(size, dtype=np.float32), folder)
        # In this order, the rows of a transposed matrix need no sorting.
        table = pa.concat_tables(sorted(inbox, key=lambda table: table["column"][0].as_py()))
        rows, columns, values = (np.asarray(column) for column in table.columns)
        return Packed.of(from_entries(rows - ends[number], columns, values, size), folder)

    with temporary_folder(workers.folder, "job-") as passing:
        sent = pack(sources, passing)
        sending = Stage(len(sources), lambda number, _: _addressed(sent.open()[number], ends))
        blocks = exchange(workers.spark, [sending], Stage(len(ends) - 1, gather))
    return Blocked.of(workers, shelf, blocks)


def triples_of(matrix: csr_array) -> Triples:
    return entry_rows(matrix), matrix.indices, matrix.data


def _sample(source: Source) -> list[tuple[np.ndarray, int]]:
    return [
        (rows[:: len(rows) // _SAMPLED_ENTRIES + 1].copy(), len(rows)) for rows, _, _ in source()
    ]


def _block_ends(samples: list[tuple[np.ndarray, int]], row_count: int, fewest: int) -> np.ndarray:
    load = np.zeros(row_count + 1)
    for rows, count in samples:
        np.add.at(load, rows + 1, count / max(len(rows), 1))
    shares = even_shares(load.cumsum(), max(fewest, int(load.sum()) // BLOCK_ENTRIES + 1))
    return np.array([0, *(share.stop for share in shares)], np.int32)


def _addressed(source: Source, ends: np.ndarray) -> Iterable[pa.Table]:
    blocks = np.repeat(np.arange(len(ends) - 1, dtype=np.int32), np.diff(ends))
    for rows, columns, values in source():
        if len(rows):
            places = {"row": rows, "column": columns, TO: blocks[rows]}
            narrow = {name: each.astype(np.int32, copy=False) for name, each in places.items()}
            yield pa.table(narrow | {"value": values.astype(np.float32, copy=False)})
