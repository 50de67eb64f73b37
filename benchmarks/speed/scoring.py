"""Predictions and lists of the default model against Spark's ALS, from Parquet to Parquet.

Ours is the `score` job, from opening the store to publishing the output, on text ids. It also gives
each pair's sd, and leaves rated items out of lists. ALS has integer ids and its factors in memory.
Pairs are also scored by `XMFModel.transform`, beside what Spark needs only to move the rows.
"""

import argparse
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks.speed.movies import DOMAIN, movie_ratings
from benchmarks.timing import race, report
from xmf_spark.cores import core_count
from xmf_spark.distributed.session import start_session
from xmf_spark.ml import XMF, XMFModel
from xmf_spark.models.ids import numbered
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.score import ScoreSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.workflows.score import score
from xmf_spark.workflows.train import train

LIST_LENGTH, PEER, HEAP = 10, "Spark ALS", "4g"
# The paper's rank, at which ALS is quicker than at our default model's.
PEER_RANK = 5


def _noise(pairs: pa.Array) -> pa.Array:
    """As hard to compress as predictions are."""
    return pa.array(np.random.default_rng().random(len(pairs), np.float32))


class Contest:
    def __init__(self, spark: SparkSession, data: Path, folder: Path, store: Path) -> None:
        self.spark, self.folder = spark, folder
        ratings = movie_ratings(data).drop_columns("domain")
        self.user_ids, self.users = numbered(ratings["user_id"])
        self.item_ids, self.items = numbered(ratings["item_id"])
        self.common = CommonSettings(domain=(DOMAIN,), store=str(store))
        if not store.exists():
            pq.write_table(ratings, folder / "ratings.parquet")
            inputs = InputSettings(ratings=str(folder / "ratings.parquet"))
            train(spark, inputs, TextSettings(), ModelSettings(), self.common, RunLog())
        numbers, blocks = self._as_numbers(ratings["rating"]), core_count(spark)
        self.als = ALS(rank=PEER_RANK, numUserBlocks=blocks, numItemBlocks=blocks).fit(numbers)
        self.on_numbers = XMF().fit(numbers)

    def pairs(self, count: int, repeats: int) -> None:
        self._write_pairs(count)
        texts, numbers = (self.spark.read.parquet(str(self.folder / n)) for n in ("text", "als"))
        model = XMFModel.fromStore(self.common.store, DOMAIN)
        idle = F.arrow_udf(_noise, "float")(F.struct("user", "item"))
        rivals = {
            "ours": partial(self._score, pairs=str(self.folder / "text")),
            "our transform, text ids": lambda: self._write(model.transform(texts)),
            "Spark only copying text ids": lambda: self._write(texts),
            "our transform, integer ids": lambda: self._write(self.on_numbers.transform(numbers)),
            "an idle Arrow UDF, integer ids": lambda: self._write(numbers.withColumn("p", idle)),
            PEER: lambda: self._write(self.als.transform(numbers)),
        }
        report(f"{count:,} pairs scored", race(rivals, repeats), PEER)

    def lists(self, repeats: int) -> None:
        rivals = {
            "ours": partial(self._score, top_k=LIST_LENGTH),
            PEER: lambda: self._write(self.als.recommendForAllUsers(LIST_LENGTH)),
        }
        work = f"top {LIST_LENGTH} of {len(self.item_ids):,} items for {len(self.user_ids):,} users"
        report(work, race(rivals, repeats), PEER)

    def _as_numbers(self, ratings: pa.ChunkedArray) -> DataFrame:
        path = self.folder / "numbers.parquet"
        pq.write_table(pa.table({"user": self.users, "item": self.items, "rating": ratings}), path)
        return self.spark.read.parquet(str(path))

    def _write_pairs(self, count: int) -> None:
        """Random users and items, as active as in the ratings, in a file for each core."""
        random, cores = np.random.default_rng(0), core_count(self.spark)
        for name in ("text", "als"):
            (self.folder / name).mkdir()
        for part in range(cores):
            size = (count + part) // cores
            users, items = random.choice(self.users, size), random.choice(self.items, size)
            texts = {"user_id": self.user_ids.take(users), "item_id": self.item_ids.take(items)}
            for name, columns in (("text", texts), ("als", {"user": users, "item": items})):
                pq.write_table(pa.table(columns), self.folder / name / f"{part}.parquet")

    def _score(self, **options: object) -> None:
        request = ScoreSettings.model_validate({"output": str(self.folder / "output"), **options})
        score(self.spark, request, InputSettings(), self.common, RunLog())
        shutil.rmtree(request.output)

    def _write(self, frame: DataFrame) -> None:
        frame.write.parquet(str(self.folder / "output"))
        shutil.rmtree(self.folder / "output")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the output of `xmf sample`")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=10_000_000)
    parser.add_argument("--store", type=Path, help="keep our model here, or use the one there")
    options = parser.parse_args()
    os.environ.setdefault("PYSPARK_SUBMIT_ARGS", f"--driver-memory {HEAP} pyspark-shell")
    # As Spark's manual advises: the tasks already fill the cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    spark = start_session("xmf-scoring")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        contest = Contest(spark, options.data, folder, options.store or folder / "store")
        contest.pairs(options.pairs, options.repeats)
        contest.lists(options.repeats)


if __name__ == "__main__":
    main()
