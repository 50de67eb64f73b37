"""Ten sweeps of mf against Spark's ALS, on the synthetic movie ratings.

ALS needs a system OpenBLAS to be at its best: `apt install libopenblas0` on Debian and Ubuntu.
"""

import argparse
import multiprocessing
import os
import tempfile
import uuid
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession

from benchmarks.speed.limits import report_limits
from benchmarks.speed.movies import DOMAIN, movie_ratings, parse_options
from benchmarks.timing import Rivals, race, report
from xmf_spark.cores import core_count
from xmf_spark.distributed.indexing import index_domains
from xmf_spark.distributed.session import start_session
from xmf_spark.distributed.solving import solve_domains
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.staging import StagedTable
from xmf_spark.models.fitting import Tuning
from xmf_spark.models.ids import IndexedRatings, numbered
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.uncertainty import ErrorCurve
from xmf_spark.settings.model import ModelSettings

SWEEPS, WARM_UP_SWEEPS, PEER, HEAP = 10, 4, "Spark ALS", "4g"
# ALS calls BLAS twice for each rating. At a low rank, leaving Java costs more than OpenBLAS saves.
MOST_JAVA_RANK = 8


class Contest:
    """Both sides start from ratings whose ids are already numbers, unless a row says otherwise."""

    def __init__(self, spark: SparkSession, ratings: pa.Table, folder: Path) -> None:
        self.spark, self.folder = spark, folder
        self.staged = StagedTable(folder, ("staged.parquet",), {DOMAIN: len(ratings)})
        pq.write_table(ratings, self.staged.parts()[0])
        self.indexed = self._index()
        columns = {side: numbered(ratings[f"{side}_id"])[1] for side in ("user", "item")}
        pq.write_table(pa.table(columns | {"rating": ratings["rating"]}), folder / "als.parquet")
        numbers = spark.read.parquet(str(folder / "als.parquet"))
        self.numbers = numbers.repartition(core_count(spark)).cache()

    def rivals(self, rank: int, sweeps: int) -> Rivals:
        return {
            "ours": partial(self._our_fit, self.indexed, rank, sweeps),
            "ours, indexing text ids too": lambda: self._our_fit(self._index(), rank, sweeps),
            PEER: partial(self._als_fit, rank, sweeps),
        }

    def _new_path(self) -> Path:
        return self.folder / uuid.uuid4().hex

    def _index(self) -> DomainSource:
        return DomainSource(
            index_domains(self.spark, self.staged, {DOMAIN: None}, self._new_path())[0]
        )

    def _our_fit(self, source: DomainSource, rank: int, sweeps: int) -> None:
        settings = ModelSettings(model="mf", rank=rank, sweeps=sweeps)
        fixed = Tuning(Penalties(), ErrorCurve(noise=1.0))
        solve_domains(self.spark, [source], [fixed], settings, 0, self._new_path())

    def _als_fit(self, rank: int, sweeps: int) -> None:
        # One block per core is ALS's fastest set-up on one machine; its default is ten.
        blocks = core_count(self.spark)
        ALS(rank=rank, maxIter=sweeps, numUserBlocks=blocks, numItemBlocks=blocks).fit(self.numbers)


def linear_algebra_of(spark: SparkSession) -> str:
    """The classes that netlib chose, and the libraries that the JVM loaded for them."""
    jvm = spark.sparkContext._jvm
    netlib = jvm.dev.ludovic.netlib
    chosen = netlib.blas.BLAS.getInstance(), netlib.lapack.LAPACK.getInstance()
    loaded = psutil.Process(jvm.ProcessHandle.current().pid()).memory_maps()
    libraries = [Path(each.path).name for each in loaded if "openblas" in Path(each.path).name]
    names = " and ".join(each.getClass().getSimpleName() for each in chosen)
    return f"{names}, on {', '.join(libraries) or 'NO OpenBLAS'}"


def race_in_a_new_jvm(options: argparse.Namespace, ranks: list[int], is_native: bool) -> None:
    blas = f"-Ddev.ludovic.netlib.blas.allowNative={str(is_native).lower()}"
    submit_options = f"--driver-memory {HEAP} --driver-java-options {blas}"
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"{submit_options} pyspark-shell"
    # As Spark's manual advises: the tasks already fill the cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    ratings = movie_ratings(options.data, options.ratings)
    with start_session("xmf-sweeps") as spark, tempfile.TemporaryDirectory() as folder:
        print(f"{PEER} uses {linear_algebra_of(spark)}")
        contest = Contest(spark, ratings, Path(folder))
        for rank in ranks:
            warm_up = contest.rivals(rank, WARM_UP_SWEEPS) if rank == ranks[0] else {}
            measures = race(contest.rivals(rank, SWEEPS), options.repeats, warm_up)
            report(f"{SWEEPS} sweeps of {len(ratings):,} ratings at rank {rank}", measures, PEER)


def main() -> None:
    options = parse_options(__doc__, repeats=3)
    report_limits(IndexedRatings.of(DOMAIN, movie_ratings(options.data, options.ratings)).ratings)
    # A JVM chooses its BLAS once.
    for is_native, ranks in groupby(sorted(options.ranks), lambda rank: rank > MOST_JAVA_RANK):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(race_in_a_new_jvm, options, list(ranks), is_native).result()


if __name__ == "__main__":
    main()
