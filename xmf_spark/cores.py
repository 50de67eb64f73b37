"""The cores that Spark has, or has asked for."""

import math
from collections.abc import Mapping
from fractions import Fraction
from weakref import WeakKeyDictionary

from pyspark import SparkContext
from pyspark.sql import SparkSession

TASK_CPUS = "spark.task.cpus"
_DYNAMIC_EXECUTORS, _MOST_DYNAMIC_CORES = 16, 200
_MOST_CORES: WeakKeyDictionary[SparkContext, int] = WeakKeyDictionary()


def is_local(spark: SparkSession) -> bool:
    return is_local_master(str(spark.sparkContext.master))


def is_local_master(master: str) -> bool:
    return master.partition("[")[0] == "local"


def core_count(spark: SparkSession) -> int:
    """How many cores to share work among.

    On a cluster, that counts executors that were asked for and are late, and those that were lost
    and will be replaced.
    """
    context = spark.sparkContext
    if context not in _MOST_CORES:
        settings = {} if is_local(spark) else dict(context.getConf().getAll())
        _MOST_CORES[context] = requested_cores(settings)
    _MOST_CORES[context] = max(_MOST_CORES[context], context.defaultParallelism)
    return _MOST_CORES[context]


def requested_cores(settings: Mapping[str, str]) -> int:
    """The cores that Spark's settings ask a cluster for, or 0 if they don't say."""
    each = int(settings.get("spark.executor.cores", 1))
    if "spark.default.parallelism" in settings:
        return int(settings["spark.default.parallelism"])
    if "spark.cores.max" in settings and settings["spark.master"].startswith("spark://"):
        return int(settings["spark.cores.max"])
    if settings.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        # Executors are added only while tasks wait, so those that are there are no guide.
        executors = int(settings.get("spark.dynamicAllocation.maxExecutors", _DYNAMIC_EXECUTORS))
        # Some platforms write "no limit" as a huge number.
        return min(each * executors, _MOST_DYNAMIC_CORES)
    return each * int(settings.get("spark.executor.instances", 0))


def task_count(spark: SparkSession | None, size: int, fewest: int, most: int) -> int:
    """For work of `size`: `fewest` is worth a task, and more than `most` would crowd its memory."""
    cores = core_count(spark) if spark else 1
    # Whole rounds, so that no core idles in the last.
    return max(1, min(size // fewest, cores * (1 + size // (most * cores))), 1 + size // most)


def threads_per_task(spark: SparkSession, tasks: int) -> int:
    """How many threads each of so many long tasks may use.

    In local mode a few tasks share all cores, so none idles when the small ones finish first.
    """
    cores = core_count(spark)
    if is_local(spark) and tasks < 4 * cores:
        return cores
    return task_cpus(spark)


def task_cpus(spark: SparkSession) -> int:
    """Return how many threads a task may use: `spark.task.cpus`, rounded up as Spark does."""
    return math.ceil(_parse_task_cpus(spark.conf.get(TASK_CPUS, "1")))


def count_task_slots(cores: int, cpus_per_task: str | None) -> int:
    """Return how many tasks run at once on `cores`, given the value of `spark.task.cpus`."""
    return max(cores // _parse_task_cpus(cpus_per_task), 1)


def _parse_task_cpus(value: str | None) -> Fraction:
    # Exact, since 1 // 0.1 is 9 in floating point.
    return Fraction(value or 1)
