"""Digests of training's posts: stored with the encoder, and matched with the posts of a fold-in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from xmf_spark.cores import core_count
from xmf_spark.distributed.counting import DIGEST_SOURCE_COLUMNS, add_id_digests
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.store.counts import Shard
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.post_digests import list_digest_parts, read_digest_part, write_digest_part
from xmf_spark.tables.flow import JVM_ROWS
from xmf_spark.tables.observed import Observed
from xmf_spark.text.counting import find_words, slices
from xmf_spark.text.post_digests import (
    ID_DIGEST,
    WORDS_DIGEST,
    PostStatus,
    classify_posts,
    digest_words,
)

_DIGEST_SCHEMA = f"user_id string, {ID_DIGEST} int, {WORDS_DIGEST} int"
# A bucket's posts are in memory together. A part of the digests has up to about 500,000 posts.
_MIN_BUCKETS, _BUCKETS_PER_PART = 128, 4
# Fewer posts than this are copied sooner than a Spark job starts.
_MIN_DISTRIBUTED_POSTS = 500_000


@dataclass(frozen=True)
class MatchCounts:
    unchanged_count: int
    edited_count: int
    recounted_user_ids: list[str]


@dataclass(frozen=True)
class MatchedPosts:
    _observed: Observed

    @property
    def posts_to_count(self) -> DataFrame:
        """user_id and text of the posts that are new or recounted."""
        return self._observed.frame.where(F.col("text").isNotNull()).select("user_id", "text")

    def get_counts(self) -> MatchCounts:
        """Call it after an action on `posts_to_count`, and it needs no job."""
        return MatchCounts(*self._observed.values()[1:])


def store_post_digests(
    spark: SparkSession, shards: Sequence[Shard], encoder: StoredEncoder
) -> None:
    """Copy the digests from `shards` to `encoder`, unless they were counted without any."""

    def copy_digests(task_index: int) -> None:
        for index in range(task_index, len(shards), task_count):
            if (digests := shards[index].read_digests()) is not None:
                write_digest_part(encoder.path, index, digests)

    is_large = sum(shard.posts for shard in shards) >= _MIN_DISTRIBUTED_POSTS
    task_count = min(len(shards), core_count(spark)) if is_large else 1
    if is_large:
        run_tasks(spark, copy_digests, range(task_count))
    else:
        copy_digests(0)


def match_posts(posts: DataFrame, encoder: StoredEncoder) -> MatchedPosts | None:
    """Compare `posts`, read with their ids, with training's. None if `encoder` has no digests."""
    if not (parts := list_digest_parts(encoder.path)):
        return None
    spark, lexicon = posts.sparkSession, encoder.record().lexicon

    def digest_posts(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # `find_words` drops the column `text`, and carries any other.
        copies = (batch.append_column("copy", batch["text"]) for batch in add_id_digests(batches))
        for block in find_words(copies, lexicon):
            table = block.posts.select(["user_id", ID_DIGEST, "copy"]).add_column(
                2, WORDS_DIGEST, pa.array(digest_words(block.words, block.numbers, block.offsets))
            )
            yield from slices(table.to_batches())

    def read_parts(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index in (index for batch in batches for index in batch[0].to_pylist()):
            yield from read_digest_part(parts[index]).to_batches(JVM_ROWS)

    given = posts.select(*DIGEST_SOURCE_COLUMNS).mapInArrow(
        digest_posts, f"{_DIGEST_SCHEMA}, text string"
    )
    task_count = min(len(parts), core_count(spark))
    stored = spark.range(len(parts), numPartitions=task_count).mapInArrow(
        read_parts, _DIGEST_SCHEMA
    )
    bucket = F.pmod(F.xxhash64("user_id"), F.lit(_MIN_BUCKETS + _BUCKETS_PER_PART * len(parts)))
    given_groups, stored_groups = (
        frame.withColumn("bucket", bucket).groupBy("bucket") for frame in (given, stored)
    )
    classified = given_groups.cogroup(stored_groups).applyInArrow(
        _classify_bucket, "user_id string, text string, status byte"
    )
    status = F.col("status")
    aggregates = [
        # `Observed` takes all zeros for an action that has not run.
        F.count("*"),
        F.count_if(status == PostStatus.UNCHANGED.value),
        F.count_if(status == PostStatus.EDITED.value),
        F.collect_set(F.when(status == PostStatus.RECOUNTED.value, F.col("user_id"))),
    ]
    return MatchedPosts(Observed(classified, aggregates))


def _classify_bucket(given: pa.Table, stored: pa.Table) -> pa.Table:
    """The text is null for a post that is not to be counted."""
    status = classify_posts(given, stored) if len(given) else np.zeros(0, np.int8)
    is_skipped = np.isin(status, [PostStatus.UNCHANGED, PostStatus.EDITED])
    texts = given["text"].take(pa.array(np.arange(len(given)), mask=is_skipped))
    return pa.table({"user_id": given["user_id"], "text": texts, "status": status})
