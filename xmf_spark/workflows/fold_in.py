"""What `score` does with --posts and --ratings: bring the models' users up to date for one run."""

from pathlib import Path

from pyspark.sql import SparkSession

from xmf_spark.distributed.encoding import encode_with
from xmf_spark.distributed.folding import Folded, fold_in_domains
from xmf_spark.distributed.known_posts import match_posts
from xmf_spark.distributed.staging import StagedTable, stage_ratings
from xmf_spark.distributed.user_posts import Writing
from xmf_spark.errors import EmptyTableError, InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import DEFAULT_DOMAIN
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.rating_times import has_rating_times
from xmf_spark.store.recommenders import load_rating_scale
from xmf_spark.store.version_record import StoredDomain
from xmf_spark.store.versions import Store
from xmf_spark.tables.reader import read_posts, read_ratings


def with_fresh_posts(
    spark: SparkSession,
    store: Store,
    models: list[StoredDomain],
    writings: dict[str, Writing],
    inputs: InputSettings,
    workspace: Path,
    log: RunLog,
) -> dict[str, Writing]:
    """Encode the posts with each of the models' encoders."""
    for model in models:
        trained_with = store.version(model.version).manifest["settings"]
        if model.name not in writings:
            log.say(f"The {model.name} model was trained without posts, so it can't use new ones.")
        elif trained_with["on_topic"]:
            raise InputError(
                f"The {model.name} model uses on-topic posts, which can't be folded in. "
                "Train again."
            )
        elif trained_with["accounts"] and not inputs.accounts:
            raise InputError(
                f"The {model.name} model was trained with --accounts, so its posts go by other ids "
                "than its ratings. Give --accounts here too."
            )
    fresh = {}
    for encoder in dict.fromkeys(writing.encoder for writing in writings.values()):
        with log.stage("tokenize", "Encoding new posts"):
            try:
                fresh[encoder] = _encode_posts(spark, encoder, inputs, workspace / encoder.key, log)
            except EmptyTableError as error:
                log.warn(f"{error} No posts are folded in.")
                return writings
    return {name: fresh[writing.encoder] for name, writing in writings.items()}


def _encode_posts(
    spark: SparkSession, encoder: StoredEncoder, inputs: InputSettings, directory: Path, log: RunLog
) -> Writing:
    """Encode the posts that `encoder` has not counted already."""
    posts = read_posts(spark, inputs, with_ids=True)
    matched = match_posts(posts.frame, encoder)
    frame = matched.posts_to_count if matched else posts.frame.select("user_id", "text")
    fresh = encode_with(spark, encoder, frame, directory)
    posts.record(log)
    if matched is None:
        log.say(
            "The model was trained by a release that stored no post digests. Until the next "
            "training, give either all of an author's posts or only their new ones."
        )
        return Writing(encoder, fresh)
    counts, rows = matched.get_counts(), log.rows["posts"]
    for reason, count in (
        ("already trained", counts.unchanged_count),
        ("edited", counts.edited_count),
    ):
        # The posts of an account that two users share are matched once for each.
        rows = rows.keeping(max(rows.kept - count, 0), reason)
    log.rows["posts"] = rows
    if counts.unchanged_count:
        log.say(f"Posts that training already counted: {counts.unchanged_count:,}.")
    if counts.edited_count:
        log.say(f"Edited posts, left for the next training: {counts.edited_count:,}.")
    return Writing(encoder, fresh, tuple(counts.recounted_user_ids))


def fold_in(
    spark: SparkSession,
    store: Store,
    models: list[StoredDomain],
    writings: dict[str, Writing],
    inputs: InputSettings,
    domains: tuple[str, ...],
    workspace: Path,
    log: RunLog,
) -> list[Folded]:
    ratings = None
    if inputs.ratings:
        with log.stage("read", "Reading new ratings"):
            ratings = _fresh_ratings(spark, models, inputs, domains, workspace / "ratings", log)
    has_default_rows = ratings is not None and DEFAULT_DOMAIN in ratings.counts
    known_domains = {*store.current(), *(model.name for model in models)}
    if has_default_rows and len(domains) != 1 and DEFAULT_DOMAIN not in known_domains:
        raise InputError(describe_missing_domain(str(inputs.ratings), "ratings", DEFAULT_DOMAIN))
    with log.stage("solve", "Folding in"):
        folded = fold_in_domains(spark, models, ratings, writings, workspace / "models")
    if ratings:
        totals = [each.counts for each in folded]
        rows = log.rows["ratings"].keeping(
            sum(each.rating_count for each in totals), "other domain"
        )
        rows = rows.keeping(rows.kept - sum(each.new_item_count for each in totals), "new item")
        superseded_count = sum(each.superseded_count for each in totals)
        log.rows["ratings"] = rows.keeping(rows.kept - superseded_count, "superseded")
    for model, each in zip(models, folded, strict=True):
        counts, line = each.counts, f"{model.name}: folded in. New users: {each.new_users:,}"
        if ratings:
            used_count = counts.rating_count - counts.new_item_count - counts.superseded_count
            line += f"; ratings: {used_count:,}"
        for label, count in (
            ("stored ratings withdrawn", counts.withdrawn_count),
            ("ratings older than the stored ones, not used", counts.superseded_count),
            ("ratings of new items, left for the next training", counts.new_item_count),
        ):
            if count:
                line += f"; {label}: {count:,}"
        log.say(f"{line}.")
        if counts.superseded_count and not has_rating_times(model.path):
            log.warn(
                f"{model.name}: version {model.version} stores no rating times, so ratings dated "
                "before it was trained do not replace stored ones. Train again to use them."
            )
    log.metrics["new_users"] = {each.model.name: each.new_users for each in folded}
    return folded


def describe_missing_domain(source: str, table: str, domain: str) -> str:
    """Return the error message for rows of a `domain` that has no model."""
    if domain == DEFAULT_DOMAIN:
        return (
            f'{source} has {table} without a domain, and the domain "{domain}" has no model. Name '
            "their one domain with --domain, add a domain column, or put {domain} in the path."
        )
    return (
        f'{source} has {table} in the domain "{domain}", which has no model. '
        "Train it, or choose domains with --domain."
    )


def _fresh_ratings(
    spark: SparkSession,
    models: list[StoredDomain],
    inputs: InputSettings,
    domains: tuple[str, ...],
    folder: Path,
    log: RunLog,
) -> StagedTable | None:
    """On a quiet day there are none, in some of the domains or in all."""
    scales = {model.name: load_rating_scale(model.path) for model in models}
    try:
        # The reader insists on rows in every domain that it is told of.
        table = read_ratings(spark, inputs, domains if len(domains) == 1 else (), None, scales)
        ratings = stage_ratings(table, (), folder)
        table.record(log)
    except EmptyTableError as error:
        log.warn(f"{error} No ratings are folded in.")
        return None
    return ratings
