"""Files to top-10 lists with default settings, against the stock stack.

Ours is `xmf train` and then `xmf score`, each in a fresh process. The stock stack is a jieba UDF
with CountVectorizer, the paper's autoencoder in plain torch, and Spark ALS for each domain. Its
start of Spark is not timed. The same runs give the rows of `words`, `second_night` and
`autoencoder`, and the text stage's memory at two sizes.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from pyspark.ml.feature import StringIndexer
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from scipy import sparse

from benchmarks.speed import autoencoder, second_night, words
from benchmarks.speed.commands import first_files, row_count, run_job, stored_counts, train
from benchmarks.speed.plain_torch import epoch_seconds
from benchmarks.timing import measured
from xmf_spark.cores import core_count
from xmf_spark.settings.text import PAPER_TEXT, TextSettings
from xmf_spark.text.weighting import fit_weighting

LIST_LENGTH = 10
# The paper's.
RANK, SWEEPS = 5, 10


def als_lists(spark: SparkSession, source: Path, output: Path) -> None:
    """The lists keep ALS's numbers for ids, and the items that are already rated."""
    ratings, blocks = spark.read.parquet(str(source)), core_count(spark)
    indexer = StringIndexer(inputCols=["user_id", "item_id"], outputCols=["user", "item"])
    als = ALS(rank=RANK, maxIter=SWEEPS, numUserBlocks=blocks, numItemBlocks=blocks)
    for (domain,) in ratings.select("domain").distinct().collect():
        own = ratings.where(ratings.domain == domain).select("user_id", "item_id", "rating")
        model = als.fit(indexer.fit(own).transform(own))
        model.recommendForAllUsers(LIST_LENGTH).write.parquet(str(output / domain))


def paper_sdae_seconds(counts: sparse.csr_array) -> float:
    paper = TextSettings.model_validate(PAPER_TEXT)
    inputs = autoencoder.dense(counts, fit_weighting(counts))
    return paper.sdae_epochs * epoch_seconds(inputs, (*paper.sdae_layers, paper.text_dims))


def compare(data: Path, share: float, whole: Path, part: Path) -> None:
    total = row_count(first_files(data / "posts", 1, whole / "posts"))
    some = row_count(first_files(data / "posts", share, part / "posts"))
    first = train(data, whole)
    scored = run_job(whole, "score", domain="all", top_k=LIST_LENGTH, output="lists")
    print(f"Files to lists, with {total:,} posts")
    print(f"  {'train':<14}{first}\n  {'score':<14}{scored}", flush=True)
    counts = stored_counts(whole)
    second_night.compare(data, whole, first)

    print("Peak memory of all processes in `tokenize` and `encode`")
    for posts, run in ((some, train(data, part)), (total, first)):
        print(f"  {posts:>12,} posts {run.text_peak_bytes / 1e9:6.2f} GB", flush=True)

    # As Spark's manual advises: the tasks already fill the cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    spark = words.roomy_session()
    counting = words.compare(spark, part / "posts", repeats=1).seconds * total / some
    listing = measured(partial(als_lists, spark, data / "ratings", part / "lists")).seconds
    spark.stop()
    stock = {
        f"words, extrapolated from {some:,} posts": counting,
        "autoencoder, extrapolated from one epoch": paper_sdae_seconds(counts),
        "ALS and its lists": listing,
    }
    print("The stock stack, files to lists")
    for name, seconds in stock.items():
        print(f"  {name:<44}{seconds:8.1f} s")
    theirs, ours = sum(stock.values()), first.seconds + scored.seconds
    peak = max(first.peak_bytes, scored.peak_bytes) / 1e9
    print(f"  {theirs:.0f} s in all; ours {ours:.0f} s in {peak:.2f} GB  {theirs / ours:.1f}x")
    autoencoder.compare(counts, repeats=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the output of `xmf sample`")
    parser.add_argument("--share", type=float, default=0.1, help="of the posts, for the stock UDF")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as part:
        compare(options.data, options.share, Path(whole), Path(part))


if __name__ == "__main__":
    main()
