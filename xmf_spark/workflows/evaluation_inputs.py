"""The posts and follow links that `evaluate` may use without leaking held-out ratings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from xmf_spark.distributed.review_copies import IS_COPY, mark_review_copies
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.staging import StagedTable
from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.flow import Flow
from xmf_spark.tables.parts import write_parts
from xmf_spark.tables.reader import read_follows, read_posts, read_ratings
from xmf_spark.tables.table import FrameTable

_MICROSECONDS_PER_DAY = 86_400 * 10**6


class MissingTimestampError(InputError):
    """Rows without a timestamp can't be split by time."""


@dataclass(frozen=True)
class FilteredPosts:
    """The posts that copy no review."""

    frame: DataFrame
    post_count: int
    copy_count: int

    def select_before(self, cutoff: datetime | None) -> DataFrame:
        """Return user_id and text of the posts before `cutoff`, or of all without one."""
        frame = self.frame.where(_is_before(cutoff)) if cutoff else self.frame
        return frame.select("user_id", "text")


@contextmanager
def open_filtered_posts(
    spark: SparkSession,
    inputs: InputSettings,
    domains: tuple[str, ...],
    is_time_split: bool,
    workspace: Path,
    log: RunLog,
) -> Iterator[FilteredPosts | None]:
    """Yield the posts, cached until the block ends, or None if none has to be withheld."""
    with log.stage("read", "Reading reviews"):
        reviews = _read_reviews(spark, inputs, domains, workspace / "reviews")
    if reviews is None and not is_time_split:
        yield None
        return
    with log.stage("read", "Reading posts"):
        table = read_posts(spark, inputs, with_timestamp=is_time_split)
    if reviews is None:
        marked = table.frame.withColumn(IS_COPY, F.lit(False))
    else:
        marked = mark_review_copies(table.frame, reviews)
    with _persist(marked) as posts:
        with log.stage("read", "Checking posts"):
            total, copy_count = posts.agg(F.count("*"), F.count_if(IS_COPY)).collect()[0]
            table.record(log)
            if is_time_split:
                _require_timestamps(posts, table, inputs.posts, "use --encoder none")
        filtered = FilteredPosts(posts.where(~F.col(IS_COPY)), total - copy_count, copy_count)
        yield filtered if copy_count or is_time_split else None


def stage_earlier_follows(
    spark: SparkSession,
    inputs: InputSettings,
    sources: Sequence[DomainSource],
    cutoffs: Mapping[str, datetime],
    workspace: Path,
    log: RunLog,
) -> list[DomainSource]:
    """Give each source the follow links that were made before its domain's cutoff."""
    with log.stage("read", "Reading follow links"):
        table = read_follows(spark, inputs, with_timestamp=True)
        with _persist(table.frame) as follows:
            follows.count()
            table.record(log)
            _require_timestamps(follows, table, inputs.follows, "use another --model")
            staged = []
            for index, source in enumerate(sources):
                earlier = follows.where(_is_before(cutoffs[source.name]))
                links = earlier.select("follower_id", "followee_id").distinct()
                directory = workspace / f"follows-{index}"
                names = tuple(write_parts(Flow.of(links), directory))
                staged.append(replace(source, follows=StagedTable(directory, names)))
    return staged


def _read_reviews(
    spark: SparkSession, inputs: InputSettings, domains: tuple[str, ...], directory: Path
) -> DataFrame | None:
    """Return user_id and review in every domain, since a new user is held out in all of them."""
    ratings = read_ratings(spark, inputs, domains).rows("user_id", "review")
    reviews = ratings.then(lambda batches, _: (batch.drop_null() for batch in batches))
    staged = StagedTable(directory, tuple(write_parts(reviews, directory)))
    if not staged.row_count():
        return None
    pieces = staged.pieces()
    return Flow.of_tasks(
        spark, len(pieces), lambda index: iter(pieces[index].read().to_batches()), reviews.schema
    ).frame()


def _is_before(cutoff: datetime) -> Column:
    time = F.unix_micros("timestamp")
    # A date without a time of day is read as midnight, and may mean any moment of that day.
    is_date = time % _MICROSECONDS_PER_DAY == 0
    latest = F.when(is_date, time + _MICROSECONDS_PER_DAY - 1).otherwise(time)
    return latest < F.unix_micros(F.lit(cutoff))


def _require_timestamps(
    rows: DataFrame, table: FrameTable, location: str | None, alternative: str
) -> None:
    total, dated = rows.agg(F.count("*"), F.count("timestamp")).collect()[0]
    if dated < total:
        raise MissingTimestampError(
            f"--split time uses only {table.name} from before the cutoff, and {total - dated:,} "
            f"of the {total:,} in {location} have no readable timestamp. Add that column (or name "
            f"it with columns.{table.name}.timestamp in the config file, and settle ambiguous "
            f"dates with --date-order), remove those rows, {alternative}, or use --split folds."
        )


@contextmanager
def _persist(frame: DataFrame) -> Iterator[DataFrame]:
    # On disk, since the heap is small by default.
    try:
        yield frame.persist(StorageLevel.DISK_ONLY)
    finally:
        frame.unpersist()
