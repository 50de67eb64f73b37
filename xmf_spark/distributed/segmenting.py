"""The post cache's segments, made, thinned, packed and counted in Spark tasks."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from xmf_spark.cores import task_count
from xmf_spark.distributed.exchange import TO, Stage, by_hash, exchange, lots
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.store.segments import (
    Segment,
    accounts_of,
    count_segment,
    earlier_copies,
    merged,
    post_keys,
    write_segments,
)
from xmf_spark.tables.flow import in_blocks
from xmf_spark.tables.post_files import FileTally, Portion, PostFiles, good_posts
from xmf_spark.text.counting import BLOCK_SIZE
from xmf_spark.text.lexicon import Lexicon

_FEWEST_BYTES = 2**20
_MOST_BYTES = 128 * 2**20
_FEWEST_BATCH_BYTES = 4 * 2**20
_FEWEST_POSTS = 200_000
_MOST_POSTS = 2_000_000
_SMALL_SEGMENT = BLOCK_SIZE // 8
_MOST_SMALL_SEGMENTS = 16


def segment_posts(
    spark: SparkSession, posts: PostFiles, lexicon: Lexicon, folder: Path
) -> tuple[list[Segment], FileTally]:
    """Write the good rows of `posts` into `folder`, and tally all."""
    reading = posts.reading

    def segment(portions: list[Portion]) -> tuple[list[Segment], FileTally]:
        tally: FileTally = Counter()
        batches = chain.from_iterable(good_posts(one, reading, tally) for one in portions)
        # A crawler's files may hold a few posts each.
        joined = in_blocks(batches, size=_FEWEST_BATCH_BYTES)
        return list(write_segments(folder, joined, lexicon)), tally

    count = task_count(spark, posts.size, _FEWEST_BYTES, _MOST_BYTES)
    portions = posts.portions(count)
    tasks = lots(portions, [portion.size for portion in portions], count)
    segments: list[Segment] = []
    tally: FileTally = Counter()
    for written, seen in run_tasks(spark, segment, [task for task in tasks if task]):
        segments += written
        tally.update(seen)
    return segments, tally


def keep_only(
    spark: SparkSession, folder: Path, segments: Sequence[Segment], files: Collection[str]
) -> list[Segment]:
    """Segments with the posts of `files`, and nothing of any other."""
    whole, mixed = [], []
    for segment in segments:
        gone = [path for path in segment.files if path not in files]
        if not gone:
            whole.append(segment)
        elif len(gone) < len(segment.files):
            mixed.append((segment, gone))
    return whole + run_tasks(spark, lambda task: merged(folder, task[:1], task[1]), mixed)


def packed(spark: SparkSession, folder: Path, segments: Sequence[Segment]) -> list[Segment]:
    """The same posts. Each night adds a segment, so small ones are joined once they are many."""
    small = [segment for segment in segments if segment.size < _SMALL_SEGMENT]
    if len(small) <= _MOST_SMALL_SEGMENTS:
        return list(segments)
    sizes = [segment.size for segment in small]
    packs = lots(small, sizes, 1 + 2 * sum(sizes) // BLOCK_SIZE)
    joined = run_tasks(spark, lambda pack: merged(folder, pack), [pack for pack in packs if pack])
    return [segment for segment in segments if segment.size >= _SMALL_SEGMENT] + joined


def count_segments(
    spark: SparkSession, folder: Path, segments: Sequence[Segment], accounts: Path | None
) -> tuple[list[Segment], int]:
    """The segments with their counts up to date, and how many distinct posts they hold.

    The posts' keys meet by hash, and those that lose to a later copy go back to their segments.
    """
    sizes = [segment.posts for segment in segments]
    count = task_count(spark, sum(sizes), _FEWEST_POSTS, _MOST_POSTS)
    shares = lots(range(len(segments)), sizes, count)
    holders = np.repeat(np.arange(count), [len(share) for share in shares])
    paths = sorted({path for segment in segments for path in segment.files})
    rank_of = {path: rank for rank, path in enumerate(paths)}

    def send_keys(task: int, _: list[pa.Table]) -> Iterator[pa.Table]:
        for number in shares[task]:
            keys = post_keys(folder, segments[number], number, rank_of)
            yield by_hash(keys, keys["hash"].to_numpy(), count)

    def send_back(_: int, keys: list[pa.Table]) -> Iterator[pa.Table]:
        if keys:
            losers = earlier_copies(pa.concat_tables(keys))
            yield losers.append_column(TO, pa.array(holders[losers["segment"].to_numpy()]))

    def count_own(task: int, losers: list[pa.Table]) -> tuple[list[Segment], int]:
        owner, row = (
            np.concatenate([np.zeros(0, np.int32), *(part[name].to_numpy() for part in losers)])
            for name in ("segment", "row")
        )
        own = {number: segments[number] for number in shares[task]}
        links = accounts_of(folder, own.values(), accounts) if accounts and own else None
        counted = [
            replace(one, counted=count_segment(folder, one, np.sort(row[owner == number]), links))
            for number, one in own.items()
        ]
        return counted, len(row)

    senders = [Stage(count, send_keys), Stage(count, send_back)]
    counted, left_out = zip(*exchange(spark, senders, Stage(count, count_own)), strict=True)
    return list(chain.from_iterable(counted)), sum(sizes) - sum(left_out)
