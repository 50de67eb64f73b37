"""Counting every user's words in one pass over the posts."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame

from xmf_spark.store.counts import Shard, write_shard
from xmf_spark.tables.post_files import hash_post_ids
from xmf_spark.text.counting import count_words
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.post_digests import ID_DIGEST, narrow_id_hashes

# What `read_posts` returns `with_ids`.
DIGEST_SOURCE_COLUMNS = ("user_id", "text", "author_id", "post_id")


def count_posts(
    posts: DataFrame, lexicon: Lexicon, folder: Path, with_posts: bool = False
) -> list[Shard]:
    """Write the counts of `posts` (user_id, text) into `folder`. Only names reach the driver."""
    has_ids = set(DIGEST_SOURCE_COLUMNS) <= set(posts.columns)

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        batches = add_id_digests(batches) if has_ids else batches
        for block in count_words(batches, lexicon, with_posts=with_posts):
            shard = write_shard(folder, block)
            yield pa.record_batch(
                {"name": [shard.path.name], "entries": [shard.entries], "posts": [shard.posts]}
            )

    schema = "name string, entries long, posts long"
    columns = DIGEST_SOURCE_COLUMNS if has_ids else ("user_id", "text")
    written = posts.select(*columns).mapInArrow(count, schema)
    return [Shard(folder / name, *sizes) for name, *sizes in written.collect()]


def add_id_digests(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Replace author_id and post_id with the ID_DIGEST that the post cache would give."""
    for batch in batches:
        digests = narrow_id_hashes(hash_post_ids(batch["author_id"], batch["post_id"])["check"])
        yield batch.select(["user_id", "text"]).append_column(ID_DIGEST, digests)
