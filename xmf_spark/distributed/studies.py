"""Studies as Spark tasks: one for each cell, and one for each domain before and after them.

Cells are kept in `<store>/evaluations/<the data's fingerprint>/`, and only tasks read them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pyspark.sql import SparkSession

from xmf_spark.cores import threads_per_task
from xmf_spark.distributed.sources import DomainSource
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.evaluation.cells import Outcome, Posts, Variant, is_finished, measure
from xmf_spark.evaluation.describing import case_tables, dataset_table
from xmf_spark.evaluation.fingerprints import (
    digest,
    follows_fingerprint,
    ratings_fingerprint,
    reviews_fingerprint,
)
from xmf_spark.evaluation.splits import Fold, SplitKind, describe_split, find_cutoff, folds_of
from xmf_spark.evaluation.studies import Line, Study
from xmf_spark.evaluation.summary import summarise
from xmf_spark.evaluation.tables import Table
from xmf_spark.models.solver import Solver
from xmf_spark.settings.evaluate import EvaluateSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.encoders import StoredEncoder

# For loading a domain without the side data of any one model.
_PLAIN = ModelSettings(model="mf")
# Roughly what a fit costs, so that the longest tasks start first.
_COSTS = {"bayes": 3, "mf": 1, "pmf": 3, "hft": 3, "trustmf": 8}
_TIGHT_COST = 10


@dataclass(frozen=True)
class Survey:
    """What the driver needs to know of a domain's ratings."""

    fingerprint: str
    item_count: int
    folds: dict[SplitKind, list[Fold]]
    splits: str


@dataclass(frozen=True)
class Cell:
    source: DomainSource
    variant: Variant
    fold: Fold
    path: Path

    @property
    def cost(self) -> float:
        model = self.variant.model
        weight = _COSTS.get(model.model, 1) if model else 0
        if model and model.coupling == "tight":
            weight += _TIGHT_COST
        return weight * self.source.ratings.rating_count * self.fold.share


@dataclass(frozen=True)
class Subject:
    """A domain under evaluation. Variants without posts get the users of `source.encoder`."""

    source: DomainSource
    encoders: dict[Posts, StoredEncoder]
    survey: Survey
    studies: list[Study]
    share: float
    folder: Path
    code: str

    def cells(self, line: Line, variant: Variant) -> list[Cell]:
        source = self.source
        if variant.posts:
            source = replace(source, encoder=self.encoders[variant.posts])
        rule = source.user_filter
        causes = (
            self.code,
            variant,
            source.encoder and source.encoder.key,
            source.vocabulary_ranking,
            rule and (rule.min_posts, rule.min_ratings, rule.encoder.key),
        )
        share = self.share * line.share
        folds = (replace(fold, share=share) for fold in self.survey.folds[line.audience.split])
        return [
            Cell(source, variant, fold, self.folder / f"{digest(*causes, fold)}.safetensors")
            for fold in folds
        ]


def survey_domains(
    spark: SparkSession, sources: Sequence[DomainSource], kinds: Sequence[SplitKind], seed: int
) -> list[Survey]:
    def survey(source: DomainSource) -> Survey:
        indexed = source.ratings.load()
        fingerprint = digest(
            ratings_fingerprint(indexed),
            reviews_fingerprint(indexed),
            sorted(ratings_fingerprint(other.load()) for other in source.others),
            source.follows and follows_fingerprint(source.follows.read()),
            source.scale,
        )
        folds = {kind: folds_of(indexed, kind, seed) for kind in kinds}
        splits = " ".join(describe_split(indexed, kind, len(folds[kind])) for kind in kinds)
        return Survey(fingerprint, len(indexed.item_ids), folds, splits)

    return run_tasks(spark, survey, sources)


def find_cutoffs(spark: SparkSession, sources: Sequence[DomainSource]) -> dict[str, datetime]:
    """Return the cutoff of each domain's time split, by domain name."""
    cutoffs = run_tasks(spark, lambda source: find_cutoff(source.ratings.load()), sources)
    return {source.name: cutoff for source, cutoff in zip(sources, cutoffs, strict=True)}


def count_authors(spark: SparkSession, sources: Sequence[DomainSource]) -> list[int]:
    """How many of each domain's raters have text factors."""

    def count(source: DomainSource) -> int:
        return source.load(_PLAIN).training().raters_with_posts

    return run_tasks(spark, count, sources)


def distinct_cells(subjects: Sequence[Subject]) -> list[Cell]:
    cells = {
        cell.path: cell
        for subject in subjects
        for study in subject.studies
        for line in study.lines
        for variant in line.variants
        for cell in subject.cells(line, variant)
    }
    return list(cells.values())


def run_cells(spark: SparkSession, cells: Sequence[Cell]) -> None:
    threads = threads_per_task(spark, len(cells))

    def run(cell: Cell) -> None:
        # A second run on the same store may have got there first.
        if not is_finished(cell.path):
            domain = cell.source.load(cell.variant.model or _PLAIN)
            with Solver(threads) as solver:
                measure(domain, cell.variant, cell.fold, solver).save(cell.path)

    run_tasks(spark, run, sorted(cells, key=lambda cell: -cell.cost))


def tabulate(
    spark: SparkSession, subjects: Sequence[Subject], request: EvaluateSettings, seed: int
) -> list[Table]:
    def tables_of(subject: Subject) -> list[Table]:
        def outcomes(line: Line, variant: Variant) -> list[Outcome]:
            return [Outcome.load(cell.path) for cell in subject.cells(line, variant)]

        source = subject.source
        tables = list(summarise(source.name, subject.survey.item_count, subject.studies, outcomes))
        if "datasets" in request.studies:
            tables.insert(0, dataset_table(source.load(_PLAIN)))
        if "case" in request.studies and subject.encoders and (encoder := source.encoder):
            domain, text = source.load(_PLAIN), encoder.load_users(with_words=True)
            titles = source.titles(domain.item_ids)
            tables += case_tables(domain, text, encoder.vocabulary(), titles, seed)
        return tables

    return [table for tables in run_tasks(spark, tables_of, subjects) for table in tables]
