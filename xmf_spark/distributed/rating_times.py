"""Rating times: stored with a model by training, and compared with new ratings by fold-in."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from xmf_spark.cores import core_count
from xmf_spark.distributed.staging import StagedTable
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.models.recommender import Recommender
from xmf_spark.store.rating_times import (
    NO_TIME,
    TIME_COLUMN,
    has_rating_times,
    load_rating_times,
    write_time_index,
    write_time_part,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def store_rating_times(
    spark: SparkSession, ratings: StagedTable, model_directories: Mapping[str, Path]
) -> None:
    """Copy each domain's times from the staged `ratings`, which bypasses both solvers."""
    pieces = list(enumerate(ratings.pieces())) if ratings.has_times else []

    def write_parts(task_index: int) -> list[tuple[str, str]]:
        written = []
        for part_index, piece in pieces[task_index::task_count]:
            table = piece.read_times()
            for domain, directory in model_directories.items():
                if len(domain_rows := table.filter(pc.equal(table["domain"], domain))):
                    written.append((domain, write_time_part(directory, part_index, domain_rows)))
        return written

    task_count = min(len(pieces), core_count(spark))
    parts = sorted(chain.from_iterable(run_tasks(spark, write_parts, range(task_count))))
    for domain, directory in model_directories.items():
        write_time_index(directory, [name for owner, name in parts if owner == domain])


def find_superseded_rows(
    ratings: pa.Table, model: Recommender, model_directory: Path, trained_at: datetime
) -> np.ndarray:
    """Return a mask of the `ratings` that differ from a stored rating, and are older than it.

    As in training, a row without a time is the oldest, and a tie goes to the later input. For a
    model that stores no times, only a row dated after `trained_at` is known to be newer, and a row
    without a time is taken to be.
    """
    is_superseded = np.zeros(len(ratings), bool)
    stored = model.lookup_stored_ratings(ratings)
    rows = np.flatnonzero(~np.isnan(stored) & (stored != np.asarray(ratings["rating"], np.float32)))
    if len(rows):
        conflicts = ratings.take(rows)
        times = np.asarray(conflicts[TIME_COLUMN].fill_null(NO_TIME))
        if has_rating_times(model_directory):
            is_superseded[rows] = times < load_rating_times(model_directory, conflicts)
        else:
            training_time = (trained_at - _EPOCH) // timedelta(microseconds=1)
            is_superseded[rows] = (times != NO_TIME) & (times < training_time)
    return is_superseded
