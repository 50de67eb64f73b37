"""Fresh activity folded into stored models, in one task per domain. The store is not changed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from xmf_spark.cores import threads_per_task
from xmf_spark.distributed.memory import FOLDING_RATING, require_a_task
from xmf_spark.distributed.rating_times import find_superseded_rows
from xmf_spark.distributed.staging import StagedTable
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.distributed.user_posts import Writing
from xmf_spark.models.fold_in import folded_in
from xmf_spark.models.ids import rows_of
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.scale_check import check_rating_scale
from xmf_spark.models.solver import Solver
from xmf_spark.store.recommenders import load_recommender, save_recommender
from xmf_spark.store.version_record import StoredDomain, Version


@dataclass(frozen=True)
class FoldInCounts:
    """What became of one domain's given ratings. A row without a rating is a withdrawal."""

    row_count: int = 0
    known_row_count: int = 0
    """The rows whose user or item the model knows."""

    rating_count: int = 0
    new_item_count: int = 0
    superseded_count: int = 0
    """The ratings that lost to a later stored rating."""

    withdrawn_count: int = 0
    """The stored ratings that were removed."""


@dataclass(frozen=True)
class Folded:
    model: StoredDomain
    new_users: int
    counts: FoldInCounts


def fold_in_domains(
    spark: SparkSession,
    models: list[StoredDomain],
    ratings: StagedTable | None,
    writings: dict[str, Writing],
    folder: Path,
) -> list[Folded]:
    threads = threads_per_task(spark, len(models))
    for stored in models:
        count = stored.record.metrics["ratings"] + (
            ratings.counts.get(stored.name, 0) if ratings else 0
        )
        require_a_task(spark, FOLDING_RATING * count, f"Folding into {stored.name}", "train again")

    def fold(number: int) -> tuple[Path, int, FoldInCounts]:
        model = models[number]
        before = load_recommender(model.path)
        fresh = ratings.read(model.name, with_times=True) if ratings else None
        counts, raters = FoldInCounts(), pa.array([], pa.string())
        if fresh:
            raters = fresh["user_id"].unique()
            check_rating_scale(model.name, before, np.asarray(fresh["rating"].drop_null()))
            trained_at = Version(model.path.parent).created
            is_superseded = find_superseded_rows(fresh, before, model.path, trained_at)
            counts = _count_rows(fresh, before, is_superseded)
            fresh = fresh.filter(~is_superseded)
        stored_text, fresh_text = (
            writings[model.name].load(raters) if model.name in writings else (None, None)
        )
        with Solver(threads) as solver:
            after = folded_in(before, fresh, stored_text, fresh_text, solver)
        if after is before:
            return model.path, 0, counts
        save_recommender(after, folder / str(number))
        return folder / str(number), len(after.user_ids) - len(before.user_ids), counts

    results = run_tasks(spark, fold, range(len(models)))
    return [
        Folded(replace(model, path=path), new_user_count, counts)
        for model, (path, new_user_count, counts) in zip(models, results, strict=True)
    ]


def _count_rows(fresh: pa.Table, model: Recommender, is_superseded: np.ndarray) -> FoldInCounts:
    is_rated = np.asarray(fresh["rating"].is_valid())
    has_known_item = rows_of(fresh["item_id"], model.item_ids) < len(model.item_ids)
    has_known_user = rows_of(fresh["user_id"], model.user_ids) < len(model.user_ids)
    withdrawn = model.lookup_stored_ratings(fresh.filter(~is_rated & ~is_superseded))
    return FoldInCounts(
        row_count=len(fresh),
        known_row_count=int(np.sum(has_known_item | has_known_user)),
        rating_count=int(is_rated.sum()),
        new_item_count=int(np.sum(is_rated & ~has_known_item)),
        superseded_count=int(np.sum(is_rated & is_superseded)),
        withdrawn_count=int(np.sum(~np.isnan(withdrawn))),
    )
