"""Ten blocked sweeps of mf against Spark's ALS, on the same cluster.

Both sides start from ratings whose ids are numbers, and both have to regroup them by item. Ours
also writes the model.
"""

import os
import sys
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame

from benchmarks.scale.movies import DOMAIN, Movies, movies_on_a_cluster
from benchmarks.speed.sweeps import PEER, SWEEPS, linear_algebra_of
from benchmarks.timing import race, report
from xmf_spark.distributed.blocks.matrix import Blocked, triples_of
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.distributed.indexing import IndexedDomain
from xmf_spark.distributed.placement import Placement
from xmf_spark.distributed.solving import solve_domains
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.models.fitting import Tuning
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.models.remote import each_run
from xmf_spark.settings.model import ModelSettings

RANKS = (5, 32)
# One block for each core, and nearly all of an executor's 4 GB as heap.
ALS_BLOCKS, HEAP = 2, "3500m"


def ours(movies: Movies, indexed: IndexedRatings | None, rank: int, sweeps: int = SWEEPS) -> None:
    indexed = indexed or movies.indexed(Workers(movies.spark, movies.folder))
    assert isinstance(indexed.ratings, Blocked)
    # A copy has not kept its transpose from an earlier round.
    indexed = replace(indexed, ratings=replace(indexed.ratings))
    sizes = indexed.ratings.nnz, *indexed.ratings.shape
    sources = [DomainSource(IndexedDomain(DOMAIN, Path(DOMAIN), *sizes, False, blocks=indexed))]
    settings = ModelSettings(model="mf", rank=rank, sweeps=sweeps, solver="blocked")
    placement = Placement.of(movies.spark, sources, settings, movies.folder)
    placement.load(sources, settings)
    draft = movies.folder / uuid.uuid4().hex
    solve_domains(movies.spark, sources, [Tuning()], settings, 0, draft, placement)


def als(numbers: DataFrame, rank: int, sweeps: int = SWEEPS) -> None:
    ALS(rank=rank, maxIter=sweeps, numUserBlocks=ALS_BLOCKS, numItemBlocks=ALS_BLOCKS).fit(numbers)


def as_numbers(movies: Movies, indexed: IndexedRatings) -> DataFrame:
    folder = movies.folder / "numbers"
    folder.mkdir()

    def write(rows: slice, run: object) -> None:
        users, items, values = triples_of(run)
        table = pa.table({"user": users + rows.start, "item": items, "rating": values})
        pq.write_table(table, folder / f"{rows.start}.parquet")

    each_run(indexed.ratings, write)
    numbers = movies.spark.read.parquet(str(folder)).cache()
    numbers.count()
    return numbers


def main(data: Path) -> None:
    # As Spark's manual advises: the tasks already fill the cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with movies_on_a_cluster(data, HEAP) as movies:
        print(f"{PEER} uses {linear_algebra_of(movies.spark)}")
        indexed = movies.indexed(Workers(movies.spark, movies.folder))
        numbers = as_numbers(movies, indexed)
        for rank in RANKS:
            rivals = {
                "ours": partial(ours, movies, indexed, rank),
                "ours, indexing text ids too": partial(ours, movies, None, rank),
                PEER: partial(als, numbers, rank),
            }
            warm_up = {
                "ours": partial(ours, movies, indexed, rank, 1),
                PEER: partial(als, numbers.sample(0.05, 0), rank, 2),
            }
            work = f"{SWEEPS} sweeps of {indexed.ratings.nnz:,} ratings at rank {rank}"
            report(work, race(rivals, 1, warm_up), PEER)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
