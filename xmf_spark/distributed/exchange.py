"""Tasks that hand Arrow rows to each other through a Spark shuffle, many rows to a parcel.

Where `spark` is None the work is done in this process, so one task can run a small input whole.
"""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.tables.flow import in_blocks
from xmf_spark.text.counting import slices

# The column that says which task of the next stage a row goes to.
TO = "to"

_OUTBOX_BYTES = 32 * 2**20
_PARCEL_BYTES = 2**20
_PARCELS = pa.schema({TO: pa.int32(), "content": pa.binary()})


@dataclass(frozen=True)
class Stage[Outcome]:
    task_count: int
    work: Callable[[int, list[pa.Table]], Outcome]
    """Takes the task's number and the rows sent to it, which come in no fixed order."""


def exchange[Result](
    spark: SparkSession | None, senders: Sequence[Stage[Iterable[pa.Table]]], last: Stage[Result]
) -> list[Result]:
    """Run the stages in turn, as one job, and return what the last one's tasks return."""
    stages: list[Stage[Any]] = [*senders, last]
    if spark is None or all(stage.task_count == 1 for stage in stages):
        return each(spark, partial(_run_here, senders), [last])[0]

    count = stages[0].task_count
    frame = spark.range(count, numPartitions=count).selectExpr("int(id) `to`", "binary(null)")
    schema = "`to` int, content binary"
    for stage, following in zip(senders, stages[1:], strict=True):
        frame = frame.mapInArrow(partial(_send, stage, following.task_count), schema)
        frame = frame.repartitionById(following.task_count, TO)
    outcomes = frame.mapInArrow(partial(_finish, last), schema).collect()
    return [pickle.loads(content) for _, content in sorted(outcomes)]


def each[Task, Result](
    spark: SparkSession | None, function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    return list(map(function, tasks)) if spark is None else run_tasks(spark, function, tasks)


def lots[Item](items: Sequence[Item], sizes: Sequence[int], count: int) -> list[list[Item]]:
    """`items` in `count` lots of about equal size."""
    shared: list[list[Item]] = [[] for _ in range(count)]
    done, total = 0, sum(sizes) + 1
    for item, size in zip(items, sizes, strict=True):
        shared[(done + size // 2) * count // total].append(item)
        done += size
    return shared


def by_hash(rows: pa.Table, hashes: np.ndarray, count: int) -> pa.Table:
    """Address `rows` so that each of `count` tasks gets one range of the 32-bit `hashes`."""
    return rows.append_column(TO, pa.array(hashes.astype(np.int64) * count >> 32))


def _run_here[Result](
    senders: Sequence[Stage[Iterable[pa.Table]]], last: Stage[Result]
) -> list[Result]:
    inboxes: dict[int, list[pa.Table]] = defaultdict(list)
    for stage in senders:
        received, inboxes = inboxes, defaultdict(list)
        for number in range(stage.task_count):
            for to, rows in _sorted_out(stage.work(number, received.pop(number, []))):
                inboxes[to].append(rows)
    return [last.work(number, inboxes.pop(number, [])) for number in range(last.task_count)]


def _send(
    stage: Stage[Iterable[pa.Table]], receiver_count: int, parcels: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    number, inbox = _opened(parcels)
    if number == 0:
        # An empty parcel tells each receiver its number, even if nothing else reaches it.
        yield pa.record_batch([range(receiver_count), [None] * receiver_count], _PARCELS)
    for to, rows in _sorted_out(stage.work(number, inbox)):
        # The JVM holds several copies of a parcel.
        for batch in slices(rows.to_batches(), _PARCEL_BYTES):
            content = pa.BufferOutputStream()
            with pa.ipc.new_stream(content, batch.schema) as writer:
                writer.write_batch(batch)
            # As bytes: Arrow never lets go of a memoryview that it has made an array from.
            yield pa.record_batch([[to], [content.getvalue().to_pybytes()]], _PARCELS)


def _finish(stage: Stage[Any], parcels: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    number, inbox = _opened(parcels)
    yield pa.record_batch([[number], [pickle.dumps(stage.work(number, inbox))]], _PARCELS)


def _opened(parcels: Iterator[pa.RecordBatch]) -> tuple[int, list[pa.Table]]:
    batches = list(parcels)
    contents = chain.from_iterable(batch[1] for batch in batches)
    tables = [pa.ipc.open_stream(one.as_buffer()).read_all() for one in contents if one.is_valid]
    return batches[0][0][0].as_py(), tables


def _sorted_out(tables: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    """Each receiver's rows, an outbox at a time."""
    for outbox in in_blocks(tables, math.inf, _OUTBOX_BYTES):
        yield from _by_receiver(outbox)


def _by_receiver(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    receivers = rows[TO].to_numpy()
    sizes = np.bincount(receivers)
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(receivers.astype(np.min_scalar_type(len(sizes))), kind="stable")
    rows, ends = rows.drop_columns(TO).take(order), sizes.cumsum()
    for to in np.flatnonzero(sizes).tolist():
        yield to, rows[ends[to] - sizes[to] : ends[to]]
