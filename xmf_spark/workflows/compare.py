"""Runs the quality check's comparisons with the current versions, without the store's lock."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pyspark.sql import SparkSession

from xmf_spark.distributed.indexing import IndexedDomain
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.evaluation.gate.comparison import Comparison, compare_with_current
from xmf_spark.evaluation.gate.posts_drift import find_encoder_drift
from xmf_spark.models.validation_sample import ValidationSample
from xmf_spark.runlog import RunLog
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.files import damaged
from xmf_spark.store.recommenders import load_recommender
from xmf_spark.store.seals import damage
from xmf_spark.store.version_record import StoredDomain
from xmf_spark.store.versions import Store


def compare_domains(
    spark: SparkSession,
    store: Store,
    sources: list[DomainSource],
    samples: Mapping[str, list[ValidationSample]],
    log: RunLog,
) -> dict[str, Comparison]:
    """Compare each of `sources` that has a readable current version with that version."""
    published = store.current()
    sources = [source for source in sources if source.name in published]
    if not sources:
        return {}
    with log.stage("check", "Comparing with the current version"):
        current: dict[str, StoredDomain] = {}
        for source in sources:
            try:
                (current[source.name],) = store.open((source.name,))
            except InputError as error:
                warn_not_compared(source.name, error, log)
        sources = [source for source in sources if source.name in current]
        comparisons, tasks = {}, {}
        for source in sources:
            name = source.name
            task = partial(_compare, source.ratings, current[name], samples.get(name, []))
            if source.ratings.blocks:
                # Only the driver can start the jobs that read blocks.
                comparisons[name] = task()
            else:
                tasks[name] = task
        results = run_tasks(spark, lambda task: task(), list(tasks.values()))
        comparisons |= dict(zip(tasks, results, strict=True))
        for name, drift in _compare_posts(spark, store, sources, current, log).items():
            comparisons[name] = replace(comparisons[name], posts_drift=drift)
    return comparisons


def warn_not_compared(name: str, error: InputError, log: RunLog) -> None:
    message = f"{name}: the new model can't be compared with the current one. {error}"
    if message not in log.warnings:
        log.warn(message)


def _compare(
    ratings: IndexedDomain, current: StoredDomain, samples: list[ValidationSample]
) -> Comparison:
    indexed = ratings.blocks or ratings.load()
    return compare_with_current(indexed, samples, load_recommender(current.path), current.version)


def _compare_posts(
    spark: SparkSession,
    store: Store,
    sources: list[DomainSource],
    current: Mapping[str, StoredDomain],
    log: RunLog,
) -> dict[str, str | None]:
    """Return the drift of each domain whose encoder has changed. Most domains share theirs."""
    domains: dict[tuple[StoredEncoder, StoredEncoder], list[str]] = {}
    for source in sources:
        key = current[source.name].record.encoder
        if key and source.encoder and key != source.encoder.key:
            pair = StoredEncoder(key, store.encoders_folder / key), source.encoder
            domains.setdefault(pair, []).append(source.name)
    drifts: dict[str, str | None] = {}
    for pair, names in domains.items():
        if how := damage(pair[0].path, spread=store.spread):
            warn_not_compared(names[0], damaged(pair[0].path, how), log)
        else:
            (drift,) = run_tasks(spark, lambda encoders: find_encoder_drift(*encoders), [pair])
            drifts |= dict.fromkeys(names, drift)
    return drifts
