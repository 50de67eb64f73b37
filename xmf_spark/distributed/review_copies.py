"""Marking the posts that copy one of their author's reviews."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from xmf_spark.evaluation.review_copies import ReviewIndex, normalize_texts
from xmf_spark.text.counting import slices

IS_COPY = "is_copy"
_IS_POST = "is_post"


def mark_review_copies(posts: DataFrame, reviews: DataFrame) -> DataFrame:
    """Return `posts` (user_id, text and any other columns) with the boolean column `IS_COPY`.

    `reviews` has user_id and review. A task holds one author's reviews and one batch at a time.
    """
    review_rows = reviews.select(
        "user_id", F.col("review").alias("text"), F.lit(False).alias(_IS_POST)
    )
    rows = posts.withColumn(_IS_POST, F.lit(True)).unionByName(review_rows, True)
    grouped = rows.repartition("user_id").sortWithinPartitions("user_id", _IS_POST)
    return grouped.mapInArrow(_mark_batches, rows.withColumnRenamed(_IS_POST, IS_COPY).schema)


def _mark_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`batches` are sorted by author, and an author's reviews precede their posts."""
    author, index = None, None
    reviews: list[bytes] = []
    for batch in slices(batches):
        texts = normalize_texts(batch["text"])
        is_post = batch[_IS_POST].to_numpy(zero_copy_only=False)
        is_copy = np.zeros(len(batch), bool)
        runs = pc.run_end_encode(batch["user_id"])
        bounds = pairwise([0, *runs.run_ends.to_pylist()])
        for user_id, (start, end) in zip(runs.values.to_pylist(), bounds, strict=True):
            if user_id != author:
                author, index, reviews = user_id, None, []
            first_post = end - int(is_post[start:end].sum())
            reviews += texts[start:first_post]
            if reviews and first_post < end:
                index = index or ReviewIndex(reviews)
                span = slice(first_post, end)
                is_copy[span] = index.find_copies(texts[span], batch["text"][span])
        marked = batch.drop_columns(_IS_POST).append_column(IS_COPY, pa.array(is_copy))
        yield marked.filter(is_post)
