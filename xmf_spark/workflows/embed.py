"""Posts to the text factors D."""

import hashlib
import json
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from xmf_spark.distributed.counting import count_posts
from xmf_spark.distributed.encoding import train_and_encode
from xmf_spark.distributed.known_posts import store_post_digests
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.distributed.topics import posts_naming
from xmf_spark.errors import InputError
from xmf_spark.redaction import without_secrets
from xmf_spark.runlog import RowCounts, RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.counts import counts_folder
from xmf_spark.store.encoders import FORMAT, EncoderRecord, StoredEncoder
from xmf_spark.store.files import is_whole, mark_used, whole_folder
from xmf_spark.store.pruning import discard_if_damaged
from xmf_spark.store.seals import seal
from xmf_spark.tables.listing import CATALOG_PREFIX, list_files
from xmf_spark.tables.reader import posts_fingerprint, read_posts
from xmf_spark.tables.table import record_rows
from xmf_spark.text.lexicon import read_lexicon
from xmf_spark.workflows.cached_posts import (
    CachedPosts,
    CountedPosts,
    cache_for,
    forget_removed_posts,
    get_code_versions,
)

OFF_TOPIC = "off topic"
# Raise this with any change that gives another D for the same words, so that none is reused.
_METHOD = 4


def embed_users(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    common: CommonSettings,
    log: RunLog,
    titles: list[str] | None = None,
) -> StoredEncoder | None:
    """Encode every user who has posts, unless the store already holds the result.

    All posts count, whatever `text.on_topic` says, or else those that contain one of `titles`.
    """
    try:
        encoder = _embed_users(spark, inputs, text, common, log, titles)
    except InputError:
        # Removed posts leave the store even if what remains can't be used.
        forget_removed_posts(spark, common.store, log)
        raise
    forget_removed_posts(spark, common.store, log)
    return encoder


def embed_posts(
    spark: SparkSession,
    posts: DataFrame,
    text: TextSettings,
    common: CommonSettings,
    log: RunLog,
    fingerprint: str | None = None,
) -> StoredEncoder:
    """Encode the authors of `posts`: user_id and text, both strings, and no id null.

    A stored encoder is reused if it has the same settings and `fingerprint` of the posts.
    """
    record = _record(text, common)
    encoder = StoredEncoder.at(common.store, _key(fingerprint, record, None))
    if is_whole(encoder.path):
        mark_used(encoder.path)
    else:
        _embed(spark, partial(_count, posts, record, log), record, encoder, log)
    return encoder


def _embed_users(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    common: CommonSettings,
    log: RunLog,
    titles: list[str] | None,
) -> StoredEncoder | None:
    if inputs.posts is None or text.encoder == "none":
        reason = "No posts were given, so the" if inputs.posts is None else "The"
        log.say(f"{reason} encoder is none: no text is used.")
        return None

    record = _record(text.model_copy(update={"on_topic": titles is not None}), common)
    has_files = not inputs.posts.startswith(CATALOG_PREFIX)
    cache, cached = None, None
    with ExitStack() as held:
        # The cache has neither the posts' text nor their words' order.
        if has_files and titles is None and text.encoder == "sdae" and not _has_secrets(inputs):
            cache = cache_for(common.store, inputs, record.lexicon)
            waiting = "Another run is working on these posts. Waiting for it."
            held.enter_context(cache.held(partial(log.say, waiting)))
        with log.stage("read", "Finding posts"):
            files = list_files(inputs.posts) if has_files else []
            key = _key(posts_fingerprint(inputs, files), record, titles)
            cached = CachedPosts(spark, inputs, files, cache) if cache else None
        encoder = StoredEncoder.at(common.store, key)
        if how := discard_if_damaged(encoder.path, partial(run_tasks, spark)):
            log.warn(f"{encoder.path} is damaged ({how}), so it is made again.")
        if is_whole(encoder.path):
            mark_used(encoder.path)
            _report_reuse(encoder.record(), log)
            segmented = 0
        elif cached:
            _embed(spark, lambda _: cached.count(record.lexicon, log), record, encoder, log)
            segmented = len(cached.new_files)
        else:
            count = partial(_count_table, spark, inputs, titles, record, log)
            _embed(spark, count, record, encoder, log)
            segmented = len(files)
        if how:
            # The versions that name it check it against its seal.
            seal(encoder.path, partial(run_tasks, spark))
    if files:
        log.metrics["post_files"] = {"segmented": segmented, "reused": len(files) - segmented}
        log.say(f"Post files: {segmented:,} segmented, {len(files) - segmented:,} reused.")
    return encoder


def _has_secrets(inputs: InputSettings) -> bool:
    """The cache would have to note them, in order to list its sources again."""
    return any(without_secrets(uri) != uri for uri in (inputs.posts, inputs.accounts) if uri)


def _record(text: TextSettings, common: CommonSettings) -> EncoderRecord:
    return EncoderRecord(text, common.seed, read_lexicon(text), user_count=0, rows=None)


def _key(fingerprint: str | None, record: EncoderRecord, titles: list[str] | None) -> str:
    """Name an encoder by all that decides it. Posts without a fingerprint always get a new name."""
    settings = record.settings.model_dump(exclude={"dictionary", "stop_words", "ambiguous_titles"})
    posts = fingerprint or uuid.uuid4().hex
    code = [FORMAT, _METHOD, get_code_versions()]
    causes = [code, posts, titles, settings, asdict(record.lexicon), record.seed]
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:16]


def _report_reuse(record: EncoderRecord, log: RunLog) -> None:
    log.say("The posts and text settings are unchanged, so their text factors are reused.")
    if rows := record.rows:
        dropped = dict(rows.dropped)
        rows = RowCounts(rows.read, rows.kept + dropped.pop(OFF_TOPIC, 0), dropped)
        record_rows(log, "posts", rows, record.bad_rows_file)
    if record.account_rows:
        log.rows["accounts"] = record.account_rows


def _count(posts: DataFrame, record: EncoderRecord, log: RunLog, folder: Path) -> CountedPosts:
    needs_order = record.settings.encoder != "sdae"
    with log.stage("tokenize", "Counting words"):
        return CountedPosts(count_posts(posts, record.lexicon, folder, needs_order))


def _count_table(
    spark: SparkSession,
    inputs: InputSettings,
    titles: list[str] | None,
    record: EncoderRecord,
    log: RunLog,
    folder: Path,
) -> CountedPosts:
    with log.stage("read", "Reading posts"):
        posts = read_posts(spark, inputs, with_ids=True)
    frame = posts.frame if titles is None else posts_naming(posts.frame, titles)
    shards = _count(frame, record, log, folder).shards
    with log.stage("read", "Checking posts"):
        posts.record(log)
    rows = posts.counts()
    if titles is not None:
        # A post of an account that two users share is counted for both.
        rows = rows.keeping(min(sum(shard.posts for shard in shards), rows.kept), OFF_TOPIC)
    return CountedPosts(shards, rows, posts.bad_rows_file)


def _embed(
    spark: SparkSession,
    count: Callable[[Path], CountedPosts],
    record: EncoderRecord,
    encoder: StoredEncoder,
    log: RunLog,
) -> None:
    """`count` may keep its counts in the temporary folder that it is given."""
    with whole_folder(encoder.path) as folder, counts_folder(folder) as scratch:
        counted = count(scratch)
        listing = str(counted.bad_rows_file.absolute()) if counted.bad_rows_file else None
        accounts = log.rows.get("accounts") if counted.rows else None
        record = replace(record, rows=counted.rows, bad_rows_file=listing, account_rows=accounts)
        with log.stage("encode", "Encoding users"):
            draft = StoredEncoder(encoder.key, folder)
            draft.write_record(record)
            device = record.settings.device
            user_count = train_and_encode(spark, counted.shards, draft, scratch, device)
            store_post_digests(spark, counted.shards, draft)
            draft.write_record(replace(record, user_count=user_count))
