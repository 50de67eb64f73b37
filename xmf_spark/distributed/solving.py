"""Tuning and solving all domains at once, each in its placement.

A whole domain is one Spark task, which runs all of its sweeps. For a blocked one, a thread of the
driver runs the same code, and each half-step is a Spark job.
"""

from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyspark import inheritable_thread_target
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from xmf_spark.cores import threads_per_task
from xmf_spark.distributed.blocks.solver import BlockedSolver
from xmf_spark.distributed.placement import Placement
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.models.data import DomainData
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import Tuning, solve, tune
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.models.validation_sample import compute_validation_metrics
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.recommenders import save_recommender
from xmf_spark.store.version_record import DomainRecord
from xmf_spark.text.sdae import Sdae

_WHOLE = Placement()


def tune_domains(
    spark: SparkSession,
    sources: list[DomainSource],
    settings: ModelSettings,
    seed: int,
    placement: Placement,
) -> list[Tuning]:
    def tune_domain(_: DomainSource, __: Domain, data: DomainData, solver: Solver) -> Tuning:
        return tune(data, settings, seed, solver)

    return _each(spark, tune_domain, sources, settings, placement, placement.tuned_in_blocks)


def solve_domains(
    spark: SparkSession,
    sources: list[DomainSource],
    tunings: list[Tuning],
    settings: ModelSettings,
    seed: int,
    draft: Path,
    placement: Placement = _WHOLE,
) -> dict[str, DomainRecord]:
    """Fit each domain on all its ratings, and write its model into the folder `draft`."""
    by_name = {source.name: tuning for source, tuning in zip(sources, tunings, strict=True)}

    def solve_domain(
        source: DomainSource, domain: Domain, data: DomainData, solver: Solver
    ) -> DomainRecord:
        tuning, titles = by_name[source.name], pa.nulls(len(domain.item_ids), pa.string())
        fit, rated = solve(data, settings, tuning, seed, solver), domain.everything.ratings
        recommender = Recommender.of(domain.user_ids, domain.item_ids, titles, rated, data, fit)
        used = replace(source, encoder=source.encoder if data.text_dims else None)
        metrics = build_metrics(domain, data, tuning)
        return solver.near_data(partial(_save, used, recommender, fit.sdae, metrics, draft))

    records = _each(spark, solve_domain, sources, settings, placement, placement.solved_in_blocks)
    return dict(zip(by_name, records, strict=True))


def _each[Result](
    spark: SparkSession,
    work: Callable[[DomainSource, Domain, DomainData, Solver], Result],
    sources: list[DomainSource],
    settings: ModelSettings,
    placement: Placement,
    blocked: frozenset[str],
) -> list[Result]:
    whole = [source for source in sources if source.name not in blocked]
    threads, workers = threads_per_task(spark, len(whole)), placement.workers

    def in_a_task(source: DomainSource) -> Result:
        domain = source.load(settings)
        with Solver(threads) as solver:
            return work(source, domain, domain.training(), solver)

    if not (blocked and workers):
        return run_tasks(spark, in_a_task, whole)
    # The threads take the caller's job group and pool with them.
    inheriting = inheritable_thread_target(spark)
    # Each fit sets this limit too, and one that ended would lift it for the others.
    with (
        threadpool_limits(1, "blas"),
        workers.settled(),
        ThreadPoolExecutor(len(blocked) + 1) as pool,
    ):
        together = pool.submit(inheriting(run_tasks), spark, in_a_task, whole)
        apart = {
            source.name: pool.submit(
                inheriting(work), source, *placement.loaded[source.name], BlockedSolver(workers)
            )
            for source in sources
            if source.name in blocked
        }
        try:
            for future in wait([together, *apart.values()], return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException:
            workers.stopped.set()
            raise
    results = iter(together.result())
    return [apart[each.name].result() if each.name in apart else next(results) for each in sources]


def _save(
    source: DomainSource,
    recommender: Recommender,
    sdae: Sdae | None,
    metrics: dict[str, object],
    draft: Path,
) -> DomainRecord:
    titles, folder, encoder = (
        source.titles(recommender.item_ids),
        source.ratings.folder.name,
        source.encoder,
    )
    save_recommender(replace(recommender, titles=titles), draft / folder)
    if encoder and sdae:
        encoder = encoder.with_sdae(sdae)
    has_titles = titles.null_count < len(titles)
    return DomainRecord(folder, encoder.key if encoder else None, has_titles, metrics)


def build_metrics(domain: Domain, data: DomainData, tuning: Tuning) -> dict[str, object]:
    bounds = domain.inlier_range
    return {
        "ratings": data.ratings.nnz,
        "users": data.ratings.shape[0],
        "items": data.ratings.shape[1],
        "raters_with_posts": data.raters_with_posts,
        "validation_rmse": tuning.validation_rmse,
        "biases_rmse": tuning.biases_rmse,
        **compute_validation_metrics(tuning.samples),
        **tuning.choices,
        # Of the clipped ratings, or one outlier would widen the quality check's tolerances.
        "rating_sd": data.histogram.deviation,
        "rating_range": data.histogram.values[[0, -1]].tolist(),
        "outliers": domain.everything.histogram.count_outside(bounds) if bounds else 0,
    }
