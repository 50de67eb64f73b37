"""Staged ratings, with their ids replaced by row numbers."""

from dataclasses import dataclass, field
from pathlib import Path

from pyspark.sql import SparkSession

from xmf_spark.distributed.blocks.loading import index_in_blocks
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.distributed.memory import INDEXING_RATING, fits_a_task
from xmf_spark.distributed.staging import StagedTable
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.store.workspace import load_indexed, save_indexed
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.users import Reviews

# How much larger reviews are in memory, with their copies, than in a staged file.
_REVIEW_GROWTH = 6


@dataclass(frozen=True)
class IndexedDomain:
    name: str
    folder: Path
    rating_count: int
    user_count: int
    item_count: int
    has_reviews: bool
    review_word_counts: int = 0

    blocks: IndexedRatings | None = field(default=None, compare=False)
    """The ratings, if they were too many for one task. `folder` then holds nothing."""

    def load(self) -> IndexedRatings:
        return load_indexed(self.name, self.folder)


def index_domains(
    spark: SparkSession,
    ratings: StagedTable,
    domains: dict[str, Lexicon | None],
    folder: Path,
    most_reviews: int | None = None,
    may_use_blocks: bool = False,
) -> list[IndexedDomain]:
    """Replace ids by row numbers, in one task for a domain or in blocks. The largest comes first.

    The reviews of a domain are counted with its lexicon, if it has one.
    """
    folders = {domain: folder / f"domain-{number}" for number, domain in enumerate(domains)}

    def whole(domain: str) -> IndexedDomain:
        lexicon = domains[domain]
        table = ratings.read(
            domain, ("domain", "user_id", "item_id"), () if lexicon else ("review",)
        )
        indexed = IndexedRatings.of(domain, table, lexicon, most_reviews)
        save_indexed(indexed, folders[domain])
        words = indexed.reviews.counts.nnz if isinstance(indexed.reviews, Reviews) else 0
        return IndexedDomain(domain, folders[domain], *_sizes(indexed), words > 0, words)

    def blocked(domain: str) -> IndexedDomain:
        indexed, has_reviews = index_in_blocks(
            Workers(spark, folder), ratings, domain, domains[domain], most_reviews
        )
        return IndexedDomain(domain, folders[domain], *_sizes(indexed), has_reviews, blocks=indexed)

    large = []
    if may_use_blocks:
        row_bytes = float(INDEXING_RATING)
        if any(domains.values()):
            stored = sum(part.stat().st_size for part in ratings.parts())
            row_bytes += _REVIEW_GROWTH * stored / sum(ratings.counts.values())
        sizes = {domain: int(row_bytes * ratings.counts[domain]) for domain in domains}
        large = [name for name in domains if not fits_a_task(spark, sizes[name], len(domains))]
    indexed = run_tasks(spark, whole, [domain for domain in domains if domain not in large])
    return sorted([*indexed, *map(blocked, large)], key=lambda domain: -domain.rating_count)


def _sizes(indexed: IndexedRatings) -> tuple[int, int, int]:
    return indexed.ratings.nnz, len(indexed.user_ids), len(indexed.item_ids)
