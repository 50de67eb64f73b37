"""The public sets and the sample, loaded by the jobs' own code, and their splits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from scipy.sparse import csr_array

from xmf_spark.evaluation.lists import relevant
from xmf_spark.evaluation.splits import DETAILS, Fold, SplitKind
from xmf_spark.models.data import DomainData
from xmf_spark.models.domain import Domain
from xmf_spark.models.lists.quality import ndcg_and_recall
from xmf_spark.models.sparse import entry_rows, keep_entries, row_counts
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.synthetic.world import World
from xmf_spark.workflows.gather import Needs, gather_domains

FOLDERS = ("douban", "filmtrust", "movielens-100k", "amazon-instruments")
TABLES = ("ratings", "posts", "accounts")


@dataclass(frozen=True)
class Split:
    data: DomainData
    held_out: csr_array

    @classmethod
    def of(cls, domain: Domain, kind: SplitKind, number: int, here_only: bool = False) -> Split:
        """With `here_only`, held-out users keep their ratings in other domains."""
        fold, target = Fold(kind, number, seed=0), domain.indexed
        choose = fold.training(target)
        data = domain.training(lambda each: choose(each) | (here_only and each is not target))
        return cls(data, keep_entries(target.ratings, fold.testing(target)))

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        return entry_rows(self.held_out), self.held_out.indices

    def errors(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, *self.data.scale) - self.held_out.data

    def ndcgs(self, lists_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """One for each user who has a relevant held-out rating."""
        wanted = relevant(self.held_out, self.data.scale, self.data.histogram)
        users = np.flatnonzero(row_counts(wanted))
        return ndcg_and_recall(lists_of(users), wanted[users])[0]


def rmse(errors: Iterable[np.ndarray]) -> float:
    return float(np.sqrt(np.mean(np.concatenate(list(errors)) ** 2)))


def load_public(spark: SparkSession, data: Path, scratch: Path) -> dict[str, Domain]:
    sets = {}
    for name in FOLDERS:
        domains = _load(spark, data / name, scratch / name)
        for domain in sorted(domains):
            sets[f"{name} {domain}" if len(domains) > 1 else name] = domains[domain]
    return sets


def load_sample(spark: SparkSession, world: World, scratch: Path) -> Domain:
    for table in TABLES:
        pq.write_table(world.table(table), scratch / f"{table}.parquet")
    return _load(spark, scratch, scratch / "sample")["movie"]


def _load(spark: SparkSession, folder: Path, scratch: Path) -> dict[str, Domain]:
    paths = {table: folder / f"{table}.parquet" for table in TABLES}
    inputs = InputSettings(**{table: str(path) for table, path in paths.items() if path.exists()})
    model, common = ModelSettings(), CommonSettings(store=str(scratch / "store"))
    needs = replace(Needs.of(model), details=DETAILS, may_use_blocks=False)
    sources = gather_domains(spark, inputs, TextSettings(), model, common, needs, scratch, RunLog())
    return {source.name: source.load(model) for source in sources}
