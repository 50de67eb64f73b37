"""Which domains are solved whole, and which in blocks."""

from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from pyspark.sql import SparkSession

from xmf_spark.cores import core_count, is_local, threads_per_task
from xmf_spark.distributed.blocks.loading import cut_into_blocks, links_in_blocks, users_in_blocks
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.distributed.memory import Size, check_driver, fits_a_task
from xmf_spark.distributed.sources import DomainSource, Loader
from xmf_spark.models.data import DomainData
from xmf_spark.models.domain import Domain
from xmf_spark.settings.model import ModelSettings

# From this many ratings on, a half-step outlasts the start of a Spark job, so idle cores pay.
WORTH_SPREADING = 10_000_000


@dataclass(frozen=True)
class Placement:
    """By default, every domain is whole."""

    tuned_in_blocks: frozenset[str] = frozenset()
    solved_in_blocks: frozenset[str] = frozenset()
    workers: Workers | None = None
    loaded: dict[str, tuple[Domain, DomainData]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, spark: SparkSession, sources: list[DomainSource], settings: ModelSettings, folder: Path
    ) -> Placement:
        large = large_domains(spark, sources, settings)
        # Validation is hundreds of short fits. In one task it makes the same choices far sooner.
        solved = {source.name for source in sources} if settings.solver == "blocked" else large
        return cls(frozenset(large), frozenset(solved), Workers(spark, folder) if solved else None)

    def load(self, sources: list[DomainSource], settings: ModelSettings) -> None:
        """Put the domains that are solved in blocks there. What they share is loaded once."""
        if self.workers:
            loader = blocked_loader(self.workers)
            for source in sources:
                if source.name in self.solved_in_blocks:
                    domain = source.load(settings, loader)
                    self.loaded[source.name] = domain, domain.training()


def large_domains(
    spark: SparkSession, sources: list[DomainSource], settings: ModelSettings
) -> set[str]:
    """Those that one task can't hold, or would be slow on. Refuses what the driver can't hold."""
    if settings.solver == "whole":
        return set()
    sizes = {source.name: size_of(source, settings) for source in sources}
    has_idle_cores = not is_local(spark) and core_count(spark) > threads_per_task(spark, 1)
    large = {
        source.name
        for source in sources
        if any(domain.blocks for domain in (source.ratings, *source.others))
        or not fits_a_task(spark, sizes[source.name].whole_bytes(settings), len(sources))
        or (has_idle_cores and source.ratings.rating_count >= WORTH_SPREADING)
    }
    blocked = sizes.keys() if settings.solver == "blocked" else large
    check_driver(spark, {name: sizes[name] for name in blocked}, settings)
    return large


def blocked_loader(workers: Workers) -> Loader:
    return Loader(
        ratings=cache(lambda own: own.blocks or cut_into_blocks(workers, own.name, own.folder)),
        users=cache(partial(users_in_blocks, workers)),
        links=partial(links_in_blocks, workers),
    )


def size_of(source: DomainSource, settings: ModelSettings) -> Size:
    own, encoder = source.ratings, source.encoder
    # Most of those who post, or rate elsewhere, are the same people.
    users = [domain.user_count for domain in (own, *source.others)]
    users.append(encoder.record().user_count if encoder else 0)
    return Size(
        max(users),
        own.item_count,
        own.rating_count,
        sum(other.rating_count for other in source.others),
        own.review_word_counts
        + (encoder.word_count_total() if encoder and settings.reads_words else 0),
        source.follows.row_count() if source.follows and settings.model == "trustmf" else 0,
    )
