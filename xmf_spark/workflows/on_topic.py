"""Text factors from only those posts that name one of a domain's titles."""

from contextlib import suppress

from pyspark.sql import SparkSession

from xmf_spark.distributed.encoding import NoWordsError
from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.tables.reader import read_items
from xmf_spark.text.lexicon import read_lexicon, read_lines
from xmf_spark.text.titles import telling_titles
from xmf_spark.workflows.embed import OFF_TOPIC, embed_users


def check_on_topic(inputs: InputSettings, text: TextSettings) -> None:
    if inputs.posts is None or text.encoder == "none":
        raise InputError("--on-topic chooses among posts, so it needs --posts and an encoder.")
    if inputs.items is None:
        raise InputError("--on-topic looks for titles in the posts. Name the titles with --items.")


def embed_on_topic(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    common: CommonSettings,
    domain: str,
    log: RunLog,
) -> StoredEncoder | None:
    """The domain's own encoder, or None if its on-topic posts give nothing to learn from."""
    check_on_topic(inputs, text)
    with log.stage("read", "Reading titles"):
        titles = read_topic_titles(spark, inputs, text, domain)
    encoder = None
    if titles:
        with suppress(NoWordsError):
            encoder = embed_users(spark, inputs, text, common, log, titles)
    if encoder is None:
        log.say(f"{domain}: no on-topic posts to learn from, so it has no text factors.")
    else:
        log.say(on_topic_count(domain, encoder))
    return encoder


def on_topic_count(domain: str, encoder: StoredEncoder) -> str:
    rows = encoder.record().rows
    assert rows is not None
    return format_on_topic_count(domain, rows.kept, rows.kept + rows.dropped.get(OFF_TOPIC, 0))


def format_on_topic_count(domain: str, on_topic: int, total: int) -> str:
    return f"{domain}: {on_topic:,} of {total:,} posts are on topic."


def read_topic_titles(
    spark: SparkSession, inputs: InputSettings, text: TextSettings, domain: str
) -> list[str]:
    ambiguous = read_lines(text.ambiguous_titles, "--ambiguous-titles")
    items = read_items(spark, inputs, (domain,))
    table = items.collect("title", "domain")
    items.counts()
    rows = zip(table["title"].to_pylist(), table["domain"].to_pylist(), strict=True)
    titles = (title for title, owner in rows if owner in (domain, None))
    return telling_titles(titles, ambiguous, read_lexicon(text))
