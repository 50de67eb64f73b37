"""Rows as Arrow batches that pass from step to step inside a task, without entering the JVM."""

import pickle
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from xmf_spark.cores import core_count

Batches = Iterable[pa.RecordBatch]
# What a task's steps have counted. It leaves with the task's result, so a retry adds nothing.
Tally = Counter[Hashable]
Step = Callable[[Any, Tally], Batches]
# A bucket's number, and some of its rows as bytes.
Parcels = Iterable[tuple[int, bytes]]

BLOCK_ROWS, BLOCK_BYTES = 500_000, 48 * 2**20
# A task holds one block, or one bucket if that is larger, however few the tasks are.
_BUCKETS = 512
_TALLY_BUCKET = -1
_PARCEL = "bucket long, content binary"
_UNSPILLED_BYTES = 64 * 2**20
# Rows enter the JVM in pieces, to keep its heap small.
JVM_ROWS = 50_000


@dataclass
class Totals:
    """The sum of all tasks' tallies, once a flow has run."""

    tally: Tally | None = None


@dataclass(frozen=True)
class Flow:
    """Lazy, like a DataFrame. Text columns of a batch may be dictionary-encoded."""

    spark: SparkSession
    seed: DataFrame | int | RDD
    """What the first step is given: a frame's batches, or in each of so many tasks its number, or
    the parcels of a shuffle."""

    schema: pa.Schema
    steps: tuple[Step, ...] = ()
    totals: Totals = field(default_factory=Totals)
    """Shared with every flow that is made from this one."""

    @classmethod
    def of(cls, frame: DataFrame) -> Flow:
        return cls(frame.sparkSession, frame, to_arrow_schema(frame.schema, timezone="UTC"))

    @classmethod
    def of_tasks(
        cls, spark: SparkSession, count: int, make: Callable[[int], Batches], schema: pa.Schema
    ) -> Flow:
        """Task number n gives `make(n)`."""

        def step(numbers: Iterable[int], _: Tally) -> Batches:
            for number in numbers:
                yield from make(number)

        return cls(spark, count, schema, (step,))

    def then(self, step: Step, schema: pa.Schema | None = None) -> Flow:
        return replace(self, schema=schema or self.schema, steps=(*self.steps, step))

    def grouped(self, key: str, tasks: int | None = None) -> Flow:
        """The same rows, with all that have one value of the text column `key` in one batch.

        The JVM shuffles parcels of rows, which costs far less than shuffling the rows.
        """
        steps, schema = self.steps, self.schema
        pack, unpack = partial(_packed, steps, schema, key), partial(_unpacked, schema)
        if self.seed == 1 and tasks is None:
            return replace(self, steps=(lambda seed, tally: unpack(pack(seed), tally),))
        parcels: RDD
        if isinstance(self.seed, DataFrame):
            parcels = self.seed.mapInArrow(lambda seed: starmap(_as_row, pack(seed)), _PARCEL).rdd
        else:
            parcels = self._seed_rdd.mapPartitions(pack)
        tasks = tasks or max(parcels.getNumPartitions(), core_count(self.spark))
        return replace(self, seed=parcels.partitionBy(min(tasks, _BUCKETS), int), steps=(unpack,))

    def run[Result](self, consume: Callable[[Batches, Tally], Result]) -> list[Result]:
        """One small result for each task, from the one attempt at it that Spark accepts."""
        steps = self.steps

        def task(seed: Iterable[Any]) -> bytes:
            tally: Tally = Counter()
            return pickle.dumps((consume(_through(steps, seed, tally), tally), tally))

        if isinstance(self.seed, DataFrame):
            frame = self.seed.mapInArrow(lambda seed: iter([_as_row(0, task(seed))]), _PARCEL)
            outcomes = [outcome for _, outcome in frame.collect()]
        else:
            outcomes = self.spark.sparkContext.runJob(self._seed_rdd, lambda seed: [task(seed)])
        results, self.totals.tally = [], Counter()
        for result, tally in map(pickle.loads, outcomes):
            results.append(result)
            self.totals.tally.update(tally)
        return results

    def tally(self) -> Tally:
        """It takes a job unless this flow, or one made from it, has run."""
        if self.totals.tally is None:
            self.run(lambda batches, _: sum(map(len, batches)))
        assert self.totals.tally is not None
        return self.totals.tally

    def collect(self) -> pa.Table:
        schema = self.schema
        parts = self.run(lambda batches, _: [batch.cast(schema) for batch in batches])
        return pa.Table.from_batches([batch for part in parts for batch in part], schema)

    def frame(self) -> DataFrame:
        """The rows in the JVM, of a flow that has not been `grouped`. Tallies are not kept."""
        steps, schema, seed = self.steps, self.schema, self.seed
        assert not isinstance(seed, RDD)

        def task(given: Iterable[Any]) -> Iterator[pa.RecordBatch]:
            for batch in _through(steps, given, Counter()):
                for start in range(0, len(batch), JVM_ROWS):
                    yield batch.slice(start, JVM_ROWS).cast(schema)

        if isinstance(seed, DataFrame):
            return seed.mapInArrow(task, from_arrow_schema(schema))
        return self.spark.range(seed, numPartitions=seed).mapInArrow(
            lambda batches: task(number for batch in batches for number in batch[0].to_pylist()),
            from_arrow_schema(schema),
        )

    @property
    def _seed_rdd(self) -> RDD:
        # With no query to plan or compile, a run is spared seconds of the JVM's warming up.
        seed = self.seed
        assert not isinstance(seed, DataFrame)
        return (
            seed if isinstance(seed, RDD) else self.spark.sparkContext.range(seed, numSlices=seed)
        )


def in_blocks[Rows: (pa.RecordBatch, pa.Table, pa.Array)](
    parts: Iterable[Rows], rows: float = BLOCK_ROWS, size: float = BLOCK_BYTES
) -> Iterator[Rows]:
    """Join parts until they have so many rows or bytes."""
    waiting: list[Rows] = []
    held_rows = held_bytes = 0
    for part in parts:
        waiting.append(part)
        held_rows, held_bytes = held_rows + len(part), held_bytes + part.nbytes
        if held_rows >= rows or held_bytes >= size:
            block, waiting, held_rows, held_bytes = _joined(waiting), [], 0, 0
            yield block
    if held_rows:
        yield _joined(waiting)


def text_hashes(texts: pa.Array) -> np.ndarray:
    """32 bits for each text, the same in every process."""
    return np.fromiter(map(zlib.crc32, texts.cast(pa.binary()).to_pylist()), np.int64)


def _joined[Rows: (pa.RecordBatch, pa.Table, pa.Array)](parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], pa.Table):
        return pa.concat_tables(parts)
    return (pa.concat_arrays if isinstance(parts[0], pa.Array) else pa.concat_batches)(parts)


def _through(steps: tuple[Step, ...], seed: Iterable[Any], tally: Tally) -> Batches:
    for step in steps:
        seed = step(seed, tally)
    return seed


def _as_row(bucket: int, content: bytes) -> pa.RecordBatch:
    return pa.record_batch({"bucket": [bucket], "content": [content]})


def _packed(steps: tuple[Step, ...], schema: pa.Schema, key: str, seed: Iterable[Any]) -> Parcels:
    tally: Tally = Counter()
    for block in in_blocks(_through(steps, seed, tally)):
        keys = pc.dictionary_encode(block[key])
        hashes = text_hashes(keys.dictionary)
        buckets = (hashes % _BUCKETS).astype(np.uint16)[np.asarray(keys.indices)]
        block = block.take(np.argsort(buckets, kind="stable")).cast(schema)
        sizes = np.bincount(buckets)
        starts = np.cumsum(sizes) - sizes
        for bucket in np.flatnonzero(sizes).tolist():
            yield bucket, block.slice(starts[bucket], sizes[bucket]).serialize().to_pybytes()
    yield _TALLY_BUCKET, pickle.dumps(tally)


def _unpacked(schema: pa.Schema, parcels: Parcels, tally: Tally) -> Batches:
    places: dict[int, list[tuple[int, int]]] = defaultdict(list)
    with SpooledTemporaryFile(_UNSPILLED_BYTES) as held:

        def read(start: int, size: int) -> pa.RecordBatch:
            held.seek(start)
            return pa.ipc.read_record_batch(pa.py_buffer(held.read(size)), schema)

        for bucket, content in parcels:
            if bucket == _TALLY_BUCKET:
                tally.update(pickle.loads(content))
            else:
                places[bucket].append((held.tell(), held.write(content)))
        yield from in_blocks(_joined([*starmap(read, own)]) for own in places.values())
