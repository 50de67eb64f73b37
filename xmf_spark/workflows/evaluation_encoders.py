"""The encoders that `evaluate` compares, trained only on posts that it may use."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from xmf_spark.distributed.encoding import NoWordsError
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.studies import count_authors
from xmf_spark.distributed.topics import posts_naming
from xmf_spark.errors import InputError
from xmf_spark.evaluation.cells import Posts
from xmf_spark.evaluation.fingerprints import digest
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.workflows.embed import embed_posts, embed_users
from xmf_spark.workflows.evaluation_inputs import FilteredPosts, open_filtered_posts
from xmf_spark.workflows.on_topic import (
    embed_on_topic,
    format_on_topic_count,
    on_topic_count,
    read_topic_titles,
)
from xmf_spark.workflows.train import no_shared_users

Encoders = dict[Posts, StoredEncoder]


@dataclass(frozen=True)
class EvaluationEncoders:
    """Both dictionaries are keyed by domain name."""

    default: dict[str, StoredEncoder | None]
    """The configured encoder, whose post counts the user filter reads."""

    usable: dict[str, Encoders]
    """The requested encoders that know some of the domain's raters."""

    notes: list[str]


def embed_for_evaluation(
    spark: SparkSession,
    sources: Sequence[DomainSource],
    variants: Sequence[Posts],
    cutoffs: Mapping[str, datetime],
    inputs: InputSettings,
    text: TextSettings,
    common: CommonSettings,
    workspace: Path,
    log: RunLog,
) -> EvaluationEncoders:
    """Embed the posts for each domain and variant. `cutoffs` is empty unless split by time."""
    if inputs.posts is None or text.encoder == "none":
        # This logs why no text is used.
        embed_users(spark, inputs, text, common, log)
        names = [source.name for source in sources]
        return EvaluationEncoders(dict.fromkeys(names), {name: {} for name in names}, [])

    domains = common.named_domains
    with open_filtered_posts(spark, inputs, domains, bool(cutoffs), workspace, log) as filtered:
        embedder = _Embedder(spark, filtered, cutoffs, inputs, text, common, log)
        copy_count = filtered.copy_count if filtered else 0
        if filtered and copy_count:
            embedder.add_note(
                f"{copy_count:,} of {filtered.post_count + copy_count:,} posts copy a review by "
                "their author and are not used, since they would reveal held-out ratings."
            )
        log.metrics["review_copies"] = copy_count
        default = {each.name: embedder.embed(Posts(text.encoder), each.name) for each in sources}
        candidates = [
            (variant, replace(source, encoder=encoder))
            for variant in variants
            for source in sources
            if default[source.name] and (encoder := embedder.embed(variant, source.name))
        ]

    embedded = [replace(each, encoder=default[each.name]) for each in sources if default[each.name]]
    with log.stage("index", "Matching posts with ratings"):
        counts = count_authors(spark, [*embedded, *(source for _, source in candidates)])
    # A copy proves that the two tables share ids.
    if embedded and not any(counts) and not copy_count:
        message = no_shared_users(inputs, list(default))
        raise InputError(message + (" Only posts before the cutoff count." if cutoffs else ""))
    usable: dict[str, Encoders] = {name: {} for name in default}
    for (variant, source), count in zip(candidates, counts[len(embedded) :], strict=True):
        if count and source.encoder:
            usable[source.name][variant] = source.encoder
    return EvaluationEncoders(default, usable, embedder.notes)


@dataclass
class _Embedder:
    """Without `filtered` it embeds the input files as `train` does, and shares its encoders."""

    spark: SparkSession
    filtered: FilteredPosts | None
    cutoffs: Mapping[str, datetime]
    inputs: InputSettings
    text: TextSettings
    common: CommonSettings
    log: RunLog
    notes: list[str] = field(default_factory=list)
    _encoders: dict[object, StoredEncoder | None] = field(default_factory=dict)

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            self.log.say(note)

    def embed(self, variant: Posts, domain: str) -> StoredEncoder | None:
        """Return the domain's encoder, or None if its posts give nothing to learn from."""
        if variant.on_topic and not self.inputs.items:
            return None
        key = variant, domain if variant.on_topic or self.cutoffs else None
        if key not in self._encoders:
            settings = self.text.model_copy(update=asdict(variant))
            self._encoders[key] = (
                self._embed_filtered(self.filtered, settings, domain)
                if self.filtered
                else self._embed_files(settings, domain)
            )
        return self._encoders[key]

    def _embed_files(self, settings: TextSettings, domain: str) -> StoredEncoder | None:
        arguments = self.spark, self.inputs, settings, self.common
        if settings.on_topic:
            if encoder := embed_on_topic(*arguments, domain, self.log):
                self.notes.append(on_topic_count(domain, encoder))
            return encoder
        try:
            return embed_users(*arguments, self.log)
        except NoWordsError:
            # word2vec may find no word frequent enough in posts that serve the SDAE.
            if settings.encoder == self.text.encoder:
                raise
            return None

    def _embed_filtered(
        self, filtered: FilteredPosts, settings: TextSettings, domain: str
    ) -> StoredEncoder | None:
        posts = filtered.select_before(self.cutoffs.get(domain))
        count, fingerprint = self._summarize_posts(posts)
        if self.cutoffs:
            self.add_note(
                f"{domain}: {filtered.post_count - count:,} of {filtered.post_count:,} posts are "
                "not from before the cutoff and are not used."
            )
        if settings.on_topic:
            with self.log.stage("read", "Reading titles"):
                titles = read_topic_titles(self.spark, self.inputs, settings, domain)
            if not titles:
                return None
            posts, total = posts_naming(posts, titles), count
            count, fingerprint = self._summarize_posts(posts)
            self.add_note(format_on_topic_count(domain, count, total))
        if count:
            with suppress(NoWordsError):
                return embed_posts(self.spark, posts, settings, self.common, self.log, fingerprint)
        return None

    def _summarize_posts(self, posts: DataFrame) -> tuple[int, str]:
        """Return the row count, and a fingerprint of the rows that ignores their order."""
        hashes = F.xxhash64("user_id", "text").cast("decimal(20)")
        with self.log.stage("read", "Selecting posts"):
            count, hash_sum = posts.agg(F.count("*"), F.sum(hashes)).collect()[0]
        return count, digest(count, hash_sum)
