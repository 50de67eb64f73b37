"""Posts to a bag of words for each user: xmf-spark against a jieba UDF with CountVectorizer.

Both go from Parquet to Parquet in one session, after a few posts have warmed it.
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.feature import CountVectorizer
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from benchmarks.speed.commands import first_files, row_count
from benchmarks.timing import Measure, Rivals, race, report
from xmf_spark.cores import core_count
from xmf_spark.distributed.regrouping import build_vocabulary, for_each_share
from xmf_spark.distributed.session import start_session
from xmf_spark.runlog import RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.listing import list_files
from xmf_spark.text.cleaning import clean
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.segmenting import pieces, segmenter_for
from xmf_spark.text.stop_words import BUILT_IN_STOP_WORDS
from xmf_spark.text.users import Bags
from xmf_spark.text.vocabulary import VocabularyRule
from xmf_spark.workflows.cached_posts import CachedPosts, cache_for

VOCABULARY_SIZE = 4000
WARM_UP_POSTS = 20_000
PEER = "jieba UDF + CountVectorizer"

Side = Callable[[SparkSession, Path, Path], None]


def roomy_session() -> SparkSession:
    """With the heap that the stock stack needs."""
    os.environ.setdefault("PYSPARK_SUBMIT_ARGS", "--driver-memory 6g pyspark-shell")
    return start_session("xmf-benchmark")


def ours(spark: SparkSession, posts: Path, output: Path) -> None:
    """What `embed` does on an empty store, less the autoencoder: checks, duplicates and cache."""

    def write(share: int, bags: Bags) -> None:
        pq.write_table(bags.to_table(), output / f"{share}.parquet")

    inputs = InputSettings(posts=str(posts))
    cache = cache_for(str(output), inputs, Lexicon())
    with cache.held():
        cached = CachedPosts(spark, inputs, list_files(str(posts)), cache)
        shards = cached.count(Lexicon(), RunLog()).shards
        rule = VocabularyRule("users", VOCABULARY_SIZE)
        vocabulary = build_vocabulary(spark, shards, rule)["word"].combine_chunks()
        for_each_share(spark, shards, vocabulary, write)


def stock(spark: SparkSession, posts: Path, output: Path) -> None:
    """The usual recipe. It segments each post once, and strips no markup."""

    def words(text: str | None) -> list[str]:
        import jieba

        jieba.setLogLevel(logging.WARNING)
        tokens = jieba.cut((text or "").lower())
        return [word for word in tokens if word.isalpha() and word not in BUILT_IN_STOP_WORDS]

    segment = F.udf(words, "array<string>", useArrow=True)
    segmented = spark.read.parquet(str(posts)).select("user_id", segment("text").alias("words"))
    users = segmented.groupBy("user_id").agg(F.flatten(F.collect_list("words")).alias("words"))
    # On disk: held in memory, a million posts' words overflow the heap.
    with tempfile.TemporaryDirectory() as folder:
        users.write.parquet(f"{folder}/words")
        users = spark.read.parquet(f"{folder}/words")
        counter = CountVectorizer(inputCol="words", outputCol="counts", vocabSize=VOCABULARY_SIZE)
        counter.fit(users).transform(users).select("user_id", "counts").write.parquet(str(output))


def compare(spark: SparkSession, posts: Path, repeats: int) -> Measure:
    """Print the race, and return the peer's part in it."""

    def run(side: Side, source: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            side(spark, source, Path(folder) / "vectors")

    def rivals(source: Path) -> Rivals:
        return {"ours": partial(run, ours, source), PEER: partial(run, stock, source)}

    count, cores = row_count(posts), core_count(spark)
    few = next(pq.ParquetFile(min(posts.glob("*.parquet"))).iter_batches(WARM_UP_POSTS))
    with tempfile.TemporaryDirectory() as name:
        for core in range(cores):
            part = few.select(["user_id", "text"])[core::cores]
            pq.write_table(pa.table(part), f"{name}/{core}.parquet")
        measures = race(rivals(posts), repeats, warm_up=rivals(Path(name)))
    report(f"{count:,} posts to bags of words", measures, PEER)
    own_rate = count / measures["ours"].seconds / cores
    print(f"  posts/s on each core: ours {own_rate:,.0f}, rjieba alone {raw_rate(few):,.0f}")
    return measures[PEER]


def raw_rate(posts: pa.RecordBatch) -> float:
    """Posts in a second, for the segmenter alone on text that is already clean."""
    segment, texts = segmenter_for(Lexicon()), list(pieces(clean(posts["text"])))
    started = time.process_time()
    for text in texts:
        segment(text)
    return len(posts) / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the folder `posts`, of Parquet")
    parser.add_argument("--share", type=float, default=0.035, help="of the posts")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        posts = first_files(options.data / "posts", options.share, Path(folder) / "posts")
        compare(roomy_session(), posts, options.repeats)


if __name__ == "__main__":
    main()
