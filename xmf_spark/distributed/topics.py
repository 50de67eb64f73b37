"""Keeping the posts that name a title."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import DataFrame

from xmf_spark.text.counting import slices
from xmf_spark.text.titles import TitleFinder


def posts_naming(posts: DataFrame, spellings: list[str]) -> DataFrame:
    """The rows of `posts` (user_id, text) that contain one of `spellings`."""

    def keep(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        finder = TitleFinder(spellings)
        for batch in slices(batches):
            yield batch.filter(finder.on_topic(batch["text"]))

    return posts.select("user_id", "text").mapInArrow(keep, "user_id string, text string")
