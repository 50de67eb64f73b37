"""The executors, as the blocked placement uses them: many short jobs that keep nothing.

A job starts from files and ends in files. So it has no lineage, a lost executor loses only the
tasks that it was running, and those give the same result when they are run again.
"""

import threading
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pyspark import RDD
from pyspark.sql import SparkSession

from xmf_spark.cores import core_count, is_local, task_cpus
from xmf_spark.disk import remove_tree, temporary_folder
from xmf_spark.distributed.blocks.parcels import Parcel, pack
from xmf_spark.distributed.exchange import lots
from xmf_spark.distributed.tasks import run_tasks

_BISECTIONS = 16


class Shelf:
    """A folder of kept parcels, which goes when the driver drops its last reference to this."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / f"kept-{uuid.uuid4().hex}"
        self.folder.mkdir(parents=True, exist_ok=True)
        weakref.finalize(self, remove_tree, self.folder)


class Workers:
    """Without Spark, the tasks run one by one in this process."""

    def __init__(self, spark: SparkSession | None, folder: Path, count: int = 0) -> None:
        self.spark, self.folder = spark, folder
        self.threads = task_cpus(spark) if spark else 1
        self.count = count or (max(core_count(spark) // self.threads, 1) if spark else 1)
        self.stopped = threading.Event()
        self._homes: RDD[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A task can't start jobs, so the matrices that it is sent come without their workers.
        return type(None), ()

    def map[Task, Result](
        self, work: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """One Spark job. The work and its results may hold large arrays, and the tasks may not."""
        if self.stopped.is_set():
            raise CancelledError
        with temporary_folder(self.folder, "job-") as folder:
            sent = pack(work, folder)

            def run(task: Task) -> Parcel[Result]:
                return pack(sent.open()(task), folder)

            homes = self._homes if len(tasks) <= self.count else None
            results = run_tasks(self.spark, run, tasks, homes) if self.spark else map(run, tasks)
            return [result.open() for result in results]

    @contextmanager
    def settled(self) -> Iterator[None]:
        """Meanwhile each share of the rows goes back to one executor, which has read its blocks."""
        if self.spark is None or is_local(self.spark):
            yield
            return
        homes = self.spark.sparkContext.parallelize(range(self.count), self.count).cache()
        try:
            homes.count()
            self._homes = homes
            yield
        finally:
            self._homes = None
            homes.unpersist()

    def lots[Task](self, items: Sequence[Task]) -> list[list[Task]]:
        """The items, which are of like size, shared among the workers."""
        return [lot for lot in lots(items, [2] * len(items), self.count) if lot]


def even_shares(load: np.ndarray, count: int) -> list[slice]:
    """At most `count` runs of rows, the heaviest as light as can be. `load` is cumulative.

    A row that outweighs a share gets a run of its own, and the others share the rest.
    """
    load, rows = load.astype(np.float64, copy=False), len(load) - 1

    def ends_at(limit: float) -> list[int]:
        ends = [0]
        while ends[-1] < rows and len(ends) <= count:
            end = int(np.searchsorted(load, load[ends[-1]] + limit, "right")) - 1
            ends.append(max(end, ends[-1] + 1))
        return ends

    low, high = 0.0, 2 * float(load[-1] - load[0])
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if ends_at(middle)[-1] == rows else (middle, high)
    return [slice(start, stop) for start, stop in pairwise(ends_at(high))] or [slice(0, 0)]
