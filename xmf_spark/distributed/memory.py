"""How much memory a domain needs, and how much Python has. Both are outside the JVM's heap."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from xmf_spark.cores import TASK_CPUS, core_count, count_task_slots, is_local
from xmf_spark.errors import InputError
from xmf_spark.models.layout import Layout
from xmf_spark.settings.model import ModelSettings

# Bytes, rounded up. docs/scale.md explains them.
PROGRAM = 400_000_000
INDEXING_RATING = 90
RATING, BORROWED_RATING, WORD_COUNT = 80, 40, 24
ROW_COLUMN, BAYES_USER, BAYES_ITEM = 48, 2000, 1000
LINK, FOLDING_RATING = 60, 40
# A task of the blocked solver holds about this much, so blocks can't save on less.
BLOCKS = 300_000_000

_PYTHON_MEMORY = "spark.executor.pyspark.memory"
_EXECUTOR_OVERHEAD = "spark.executor.memoryOverhead"
_SMALLEST_OVERHEAD = 384 * 2**20
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Size:
    users: int
    items: int
    ratings: int
    borrowed_ratings: int = 0
    word_counts: int = 0
    links: int = 0

    def row_bytes(self, settings: ModelSettings) -> int:
        """What grows with users and items. In blocks, this is all that the driver holds."""
        tables = 2 if settings.model == "trustmf" else 1
        row = ROW_COLUMN * Layout(0, settings.rank).width * tables
        # A user's curvature in D, which is at most as wide as the rank.
        tight = 8 * settings.rank**2 * self.users if settings.coupling == "tight" else 0
        features = BAYES_USER * self.users + BAYES_ITEM * self.items
        return row * (self.users + self.items) + (features if settings.model == "bayes" else tight)

    def whole_bytes(self, settings: ModelSettings) -> int:
        entries = RATING * self.ratings + BORROWED_RATING * self.borrowed_ratings
        return (
            self.row_bytes(settings) + entries + WORD_COUNT * self.word_counts + LINK * self.links
        )


def fits_a_task(spark: SparkSession, needed: int, tasks: int) -> bool:
    """Whether each of so many tasks, which may run at once, can have `needed` bytes."""
    if is_local(spark):
        room, cores = _machine_bytes(spark), core_count(spark)
    else:
        room, cores = _executor_bytes(spark), _executor_cores(spark)
    slots = count_task_slots(cores, _setting(spark, TASK_CPUS))
    return needed <= BLOCKS or (PROGRAM + needed) * max(min(tasks, slots), 1) <= room


def require_a_task(spark: SparkSession, needed: int, work: str, alternative: str) -> None:
    """Refuse `work` that can't be done in blocks, if even a task on its own could not hold it."""
    if not fits_a_task(spark, needed, 1):
        remedy = "Use a larger machine"
        if not is_local(spark):
            key = _PYTHON_MEMORY if _bytes(spark, _PYTHON_MEMORY) else _EXECUTOR_OVERHEAD
            remedy = f"Set {key}={(PROGRAM + needed) // 2**30 + 1}g"
        raise InputError(
            f"{work} takes one task with about {(PROGRAM + needed) / 1e9:.1f} GB outside the "
            f"heap, which is more than a task has. {remedy}, or {alternative}."
        )


def check_driver(spark: SparkSession, sizes: dict[str, Size], settings: ModelSettings) -> None:
    """Refuse domains whose users and items the driver can't hold while it solves them in blocks."""
    needed = PROGRAM + sum(size.row_bytes(settings) for size in sizes.values())
    key = "spark.driver.memoryOverhead"
    if _setting(spark, key) or _setting(spark, "spark.submit.deployMode") == "cluster":
        room, remedy = _overhead(spark, "driver"), f"Set {key}={needed // 2**30 + 1}g"
    else:
        room, remedy = _machine_bytes(spark), "Lower spark.driver.memory, use a larger machine"
    if sizes and needed > room:
        rows = sum(size.users + size.items for size in sizes.values())
        raise InputError(
            f"The {rows:,} users and items of {', '.join(sorted(sizes))} need about "
            f"{needed / 1e9:.1f} GB in the driver, outside its heap, and it has "
            f"{room / 1e9:.1f} GB. {remedy}, lower --rank, or train fewer domains at a time."
        )


def _machine_bytes(spark: SparkSession) -> int:
    total = psutil.virtual_memory().total
    # It says "max" where there is no limit.
    with suppress(OSError, ValueError):
        total = min(total, int(_CONTAINER_LIMIT.read_text()))
    return total - (_bytes(spark, "spark.driver.memory") or 2**30)


def _executor_bytes(spark: SparkSession) -> int:
    if own := _bytes(spark, _PYTHON_MEMORY):
        return own
    if str(spark.sparkContext.master).startswith("spark://"):
        # A standalone cluster sets nothing aside for Python, so assume as much as the heap.
        keys = _EXECUTOR_OVERHEAD, "spark.executor.memory"
        return _bytes(spark, keys[0]) or _bytes(spark, keys[1]) or 2**30
    return _overhead(spark, "executor")


def _executor_cores(spark: SparkSession) -> int:
    if given := _setting(spark, "spark.executor.cores"):
        return int(given)
    # A standalone executor takes all of its worker's cores. The driver is listed too.
    executors = len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) - 1
    return max(spark.sparkContext.defaultParallelism // max(executors, 1), 1)


def _overhead(spark: SparkSession, role: str) -> int:
    share = float(_setting(spark, f"spark.{role}.memoryOverheadFactor") or 0.1)
    least = _bytes(spark, f"spark.{role}.minMemoryOverhead") or _SMALLEST_OVERHEAD
    default = max(int(share * (_bytes(spark, f"spark.{role}.memory") or 2**30)), least)
    return _bytes(spark, f"spark.{role}.memoryOverhead") or default


def _setting(spark: SparkSession, key: str) -> str | None:
    return spark.sparkContext.getConf().get(key)


def _bytes(spark: SparkSession, key: str) -> int:
    """Spark reads a size without a unit as MiB. One that is not set is 0."""
    return 2**20 * spark.sparkContext._jsc.sc().conf().getSizeAsMb(key, "0")
