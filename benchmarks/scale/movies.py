"""The largest domain, indexed in blocks on the cluster."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from benchmarks.cluster import standalone_cluster
from xmf_spark.distributed.blocks.loading import index_in_blocks
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.distributed.session import start_session
from xmf_spark.distributed.staging import StagedTable, stage_ratings
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.reader import read_ratings

DOMAIN = "movie"


@dataclass(frozen=True)
class Movies:
    spark: SparkSession
    staged: StagedTable
    folder: Path

    def indexed(self, workers: Workers) -> IndexedRatings:
        return index_in_blocks(workers, self.staged, DOMAIN, None, None)[0]


@contextmanager
def movies_on_a_cluster(data: Path, heap: str) -> Iterator[Movies]:
    with standalone_cluster() as cluster, tempfile.TemporaryDirectory(dir=data.parent) as name:
        options = [*cluster.submit_options, "--driver-memory", "2g", "--executor-memory", heap]
        os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*options, "pyspark-shell"])
        with start_session("xmf-scale") as spark:
            ratings = read_ratings(spark, InputSettings(ratings=str(data / "ratings")), ())
            yield Movies(spark, stage_ratings(ratings, (), Path(name, "staged")), Path(name))
