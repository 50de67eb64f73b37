"""Reading, indexing and embedding: all that comes before a model can be solved."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from xmf_spark.distributed.indexing import index_domains
from xmf_spark.distributed.item_matching import require_matching_items
from xmf_spark.distributed.placement import large_domains
from xmf_spark.distributed.sources import DomainSource, FilterSource
from xmf_spark.distributed.staging import StagedTable, stage, stage_ratings
from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.tables.reader import read_follows, read_items, read_ratings
from xmf_spark.tables.table import Table
from xmf_spark.text.extras import require_encoder_packages
from xmf_spark.text.lexicon import read_lexicon
from xmf_spark.workflows.embed import embed_users
from xmf_spark.workflows.on_topic import check_on_topic, embed_on_topic

TONE_REVIEWS = 100_000


@dataclass(frozen=True)
class Needs:
    """What to read besides ratings and titles. Each is read only if the inputs have it."""

    reviews: bool = False
    tone: bool = False
    """Enough of the reviews to learn the tone of posts from, if there are posts."""

    follows: bool = False
    other_domains: bool = False
    details: tuple[str, ...] = ()
    """More columns of the ratings."""

    may_use_blocks: bool = False
    """Whether the caller can work on a domain that is too large for one task."""

    @classmethod
    def of(cls, model: ModelSettings) -> Needs:
        return cls(
            reviews=model.model == "hft",
            tone=model.model == "bayes",
            follows=model.model == "trustmf",
            other_domains=model.model == "bayes" or model.min_ratings > 0,
            may_use_blocks=model.solver != "whole",
        )


@dataclass(frozen=True)
class Given:
    """What a caller brings in place of paths. `inputs` then only names the tables in messages."""

    ratings: DataFrame | None = None
    items: DataFrame | None = None
    follows: DataFrame | None = None
    accounts: DataFrame | None = None
    embed: Callable[[], StoredEncoder | None] | None = None


_NOTHING = Given()


def check_settings(inputs: InputSettings, text: TextSettings, model: ModelSettings) -> None:
    """Refuse settings that contradict each other, before any work is done."""
    has_text = inputs.posts is not None and text.encoder != "none"
    if has_text:
        require_encoder_packages(text.encoder)
    if has_text and model.rank < text.text_dims:
        raise InputError(
            f"--rank {model.rank} has no room for --text-dims {text.text_dims}, which are part of "
            "it. Raise the first or lower the second."
        )
    if text.on_topic:
        check_on_topic(inputs, text)
    if model.coupling == "tight":
        if not has_text or text.encoder != "sdae":
            raise InputError(
                "--coupling tight trains the SDAE, so it needs --posts and that encoder."
            )
        if model.model not in ("mf", "pmf", "trustmf"):
            raise InputError("--coupling tight works with --model mf, pmf or trustmf.")


def gather_domains(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    model: ModelSettings,
    common: CommonSettings,
    needs: Needs,
    workspace: Path,
    log: RunLog,
    given: Given = _NOTHING,
) -> list[DomainSource]:
    # The small tables come first, so that a fault in one is found before hours of text work.
    sources = gather_ratings(spark, inputs, text, common, needs, workspace, log, given)
    for source in sources:
        if missing := source.lacks(model):
            raise InputError(missing)
    # Likewise if the driver can't hold the users and items.
    large_domains(spark, sources, model)
    is_filtered = model.min_posts > 0 or model.min_ratings > 0
    encoder, user_filter = None, None
    # The filter counts all of a user's posts, whichever of them make D.
    if is_filtered or not text.on_topic:
        encoder = given.embed() if given.embed else embed_users(spark, inputs, text, common, log)
    if encoder and is_filtered:
        user_filter = FilterSource(model.min_posts, model.min_ratings, encoder)
    sources = [replace(source, encoder=encoder, user_filter=user_filter) for source in sources]
    if text.on_topic:
        embed = partial(embed_on_topic, spark, inputs, text, common, log=log)
        sources = [replace(source, encoder=embed(source.name)) for source in sources]
        if not any(source.encoder for source in sources):
            raise InputError(
                f"No post in {inputs.posts} gives words to learn from and contains an unambiguous "
                f"title from {inputs.items}. Check the titles, or leave out --on-topic."
            )
    return sources


def gather_ratings(
    spark: SparkSession,
    inputs: InputSettings,
    text: TextSettings,
    common: CommonSettings,
    needs: Needs,
    workspace: Path,
    log: RunLog,
    given: Given = _NOTHING,
) -> list[DomainSource]:
    """The requested domains, largest first, with everything but their posts."""

    def staged(name: str, table: Table) -> StagedTable:
        result = stage(table, workspace / name)
        table.record(log)
        return result

    named = common.named_domains
    wants_tone = needs.tone and inputs.posts is not None and text.encoder != "none"
    lexicon = read_lexicon(text) if needs.reviews or wants_tone else None
    with log.stage("read", "Reading ratings"):
        table = read_ratings(spark, inputs, named, given.ratings)
        details = (*needs.details, "review") if lexicon else needs.details
        ratings = stage_ratings(table, details, workspace / "ratings")
        table.record(log)
        items, follows = None, None
        if inputs.items:
            items = staged("items", read_items(spark, inputs, named, given.items))
            # --on-topic uses the titles of unrated items too.
            if not text.on_topic:
                require_matching_items(items, ratings, named, inputs.items)
        if needs.follows and inputs.follows:
            follows = staged("follows", read_follows(spark, inputs, given.follows, given.accounts))
    present = list(ratings.counts)
    wanted = named or present
    with log.stage("index", "Indexing users and items"):
        lexicons = {
            name: lexicon if name in wanted else None
            for name in (present if needs.other_domains else wanted)
        }
        most_reviews = None if needs.reviews else TONE_REVIEWS
        indexed = index_domains(
            spark, ratings, lexicons, workspace / "indexed", most_reviews, needs.may_use_blocks
        )
    sources = [
        DomainSource(
            ratings=domain,
            others=tuple(other for other in indexed if needs.other_domains and other != domain),
            items=items,
            follows=follows,
            scale=inputs.rating_scale,
            staged_ratings=ratings,
            vocabulary_ranking=text.vocabulary_ranking,
        )
        for domain in indexed
        if domain.name in wanted
    ]
    used = sum(source.ratings.rating_count for source in sources)
    log.rows["ratings"] = log.rows["ratings"].keeping(used, "other domain")
    return sources
