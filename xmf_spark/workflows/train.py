"""The `train` job, and the `embed` job that can run ahead of it."""

from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from xmf_spark.distributed.authors import has_rater_with_posts
from xmf_spark.distributed.placement import Placement
from xmf_spark.distributed.rating_times import store_rating_times
from xmf_spark.distributed.solving import solve_domains, tune_domains
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.store import PublishSettings, RetentionSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.files import mark_used
from xmf_spark.store.pruning import prune, prune_caches
from xmf_spark.store.version_record import DomainRecord
from xmf_spark.store.versions import Store
from xmf_spark.tables.reader import fingerprint
from xmf_spark.workflows.compare import compare_domains
from xmf_spark.workflows.embed import embed_users
from xmf_spark.workflows.gather import Needs, check_settings, gather_domains
from xmf_spark.workflows.publish import Fitted, publish_if_sound, tidy, warn_of_lost_domains


def train(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    model: ModelSettings,
    common: CommonSettings,
    log: RunLog,
    publishing: PublishSettings = PublishSettings(),  # noqa: B008 (it is frozen)
) -> str:
    """Fit every requested domain, publish them together, and return the version's name."""
    check_settings(inputs, text, model)
    store = Store.at(common.store, partial(run_tasks, spark))
    # A store that can't be published to is found before the work, not after it.
    store.current()
    with log.stage("read", "Listing the inputs"):
        origin = _origin(inputs, text, model, common)
    with store.workspace() as workspace:
        sources = gather_domains(
            spark, inputs, text, model, common, Needs.of(model), workspace, log
        )
        try:
            require_shared_users(spark, sources, inputs, log)
        except InputError:
            # Swapped or relabeled user ids match no post either. That is for the quality check.
            comparisons = compare_domains(spark, store, sources, {}, log)
            if publishing.force or not any(each.ratings_drift for each in comparisons.values()):
                raise
        fitted = fit_domains(spark, sources, model, common.seed, workspace / "version", log)
        comparisons = compare_domains(spark, store, sources, fitted.samples, log)
        origin["rows"] = {table: asdict(counts) for table, counts in log.rows.items()}
        with log.stage("write", "Publishing"):
            refusal = publish_if_sound(store, fitted, comparisons, origin, publishing.force, log)
    if not common.named_domains:
        warn_of_lost_domains(store, fitted.domains, inputs.ratings, log)
    tidy(partial(prune, store, publishing.keep_days, domains=fitted.domains), log)
    if refusal:
        raise refusal
    log.say(f"Published version {log.version} in {common.store}.")
    return str(log.version)


def embed_ahead(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    common: CommonSettings,
    retention: RetentionSettings,
    log: RunLog,
) -> None:
    """Leave an encoder for `train` to reuse, in place of any earlier one that it has not used."""
    store = Store.at(common.store, partial(run_tasks, spark))
    with store.workspace():
        if encoder := embed_users(spark, inputs, text, common, log):
            mark_used(encoder.path)
    tidy(partial(prune_caches, store, retention.keep_days), log)


def require_shared_users(
    spark: SparkSession, sources: list[DomainSource], inputs: InputSettings, log: RunLog
) -> None:
    """Raise InputError if there are posts, and none of their authors has a rating."""
    if any(source.encoder for source in sources):
        with log.stage("index", "Matching posts with ratings"):
            is_linked = has_rater_with_posts(spark, sources)
        if not is_linked:
            raise InputError(no_shared_users(inputs, [source.name for source in sources]))


def fit_domains(
    spark: SparkSession,
    sources: list[DomainSource],
    model: ModelSettings,
    seed: int,
    draft: Path,
    log: RunLog,
) -> Fitted:
    """Tune and solve each domain, and write the models into the folder `draft`."""
    placement = Placement.of(spark, sources, model, draft.with_name("blocks"))
    if blocked := placement.solved_in_blocks:
        log.say(f"Solving in blocks across the executors: {', '.join(sorted(blocked))}.")
        with log.stage("index", "Packing blocks"):
            placement.load(sources, model)
    with log.stage("tune", "Validating"):
        tunings = tune_domains(spark, sources, model, seed, placement)
    with log.stage("solve", "Solving"):
        domains = solve_domains(spark, sources, tunings, model, seed, draft, placement)
    if staged_ratings := sources[0].staged_ratings:
        with log.stage("write", "Writing rating times"):
            directories = {name: draft / record.folder for name, record in domains.items()}
            store_rating_times(spark, staged_ratings, directories)
    used = sum(record.metrics["ratings"] for record in domains.values())
    log.rows["ratings"] = log.rows["ratings"].keeping(used, "user filter")
    posts = log.rows["posts"].kept if "posts" in log.rows else None
    for source in sorted(sources, key=lambda source: source.name):
        record = domains[source.name]
        metrics = record.metrics | {
            "posts": posts,
            "solver": "blocked" if source.name in blocked else "whole",
        }
        domains[source.name] = replace(record, metrics=metrics)
        log.say(_result(source.name, record, had_posts=sources[0].encoder is not None))
        if outlier_count := record.metrics["outliers"]:
            low, high = record.metrics["rating_range"]
            log.say(
                f"{source.name}: outliers clipped to the range {low:g} to {high:g}: "
                f"{outlier_count:,}. To keep them as they are, set --rating-scale."
            )
    encoders = [source.encoder for source in sources]
    encoders += [source.user_filter.encoder for source in sources if source.user_filter]
    keys = {encoder.key for encoder in encoders if encoder}
    samples = {source.name: tuning.samples for source, tuning in zip(sources, tunings, strict=True)}
    return Fitted(draft, domains, keys, samples)


def _origin(
    inputs: InputSettings,
    text: TextSettings,
    model: ModelSettings,
    common: CommonSettings,
) -> dict[str, Any]:
    settings = {"seed": common.seed}
    for group in (inputs, text, model):
        settings |= group.model_dump(mode="json")
    fingerprints: dict[str, str | None] = {}
    for table in TABLES:
        # A table that can't be listed is for its reader to report, if this model reads it at all.
        with suppress(InputError):
            if source := getattr(inputs, table):
                domains = common.named_domains if table in ("ratings", "items") else ()
                fingerprints[table] = fingerprint(source, domains)
    return {
        "settings": settings,
        "fingerprints": fingerprints,
        "all_domains": not common.named_domains,
        "started": datetime.now(UTC).isoformat(),
    }


def no_shared_users(inputs: InputSettings, domains: list[str]) -> str:
    remedy = f"Check {inputs.accounts}" if inputs.accounts else "Link the two sites with --accounts"
    return (
        f"No user in {inputs.posts} has a rating in {' or '.join(sorted(domains))}. "
        f"{remedy}, or train without posts with --encoder none."
    )


def _result(name: str, record: DomainRecord, had_posts: bool) -> str:
    metrics = record.metrics
    line = f"{name}: {metrics['ratings']:,} ratings of {metrics['items']:,} items; "
    if metrics["validation_rmse"] is None:
        line += "too few to validate on"
    else:
        line += f"validation RMSE {metrics['validation_rmse']:.4f}"
        line += f" (biases alone: {metrics['biases_rmse']:.4f})"
    if metrics["validation_ndcg"] is not None:
        line += f", NDCG@10 {metrics['validation_ndcg']:.4f}"
        line += f" (most popular: {metrics['popular_ndcg']:.4f})"
    return line + ("; none of its users has posts." if had_posts and not record.encoder else ".")
