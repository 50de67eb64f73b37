"""The model: `score`, for DataFrames."""

import operator
import os
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pyspark.ml import Model
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from xmf_spark.cores import core_count
from xmf_spark.distributed.columns import predicted
from xmf_spark.distributed.scoring import lists_for, lists_for_all
from xmf_spark.distributed.sharing import require_shared
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.ml.frames import Matched, id_from_text, normalize_user_ids
from xmf_spark.ml.params import ColumnParams, errors_in_param_names
from xmf_spark.ml.saving import Saveable
from xmf_spark.ml.scratch import scratch_of
from xmf_spark.settings.common import DEFAULT_DOMAIN, DEFAULT_STORE, CommonSettings
from xmf_spark.settings.layers import Layers
from xmf_spark.settings.score import MAX_LIST_LENGTH
from xmf_spark.store.bulk import copy_folder
from xmf_spark.store.seals import seal
from xmf_spark.store.version_record import DomainRecord, StoredDomain
from xmf_spark.store.versions import Store
from xmf_spark.tables.flow import Flow


@dataclass(frozen=True)
class Contents:
    folder: Path
    domains: dict[str, DomainRecord]
    summary: dict[str, Any]
    user_type: T.DataType = field(default_factory=T.StringType)
    item_type: T.DataType = field(default_factory=T.StringType)

    @property
    def models(self) -> list[StoredDomain]:
        return [
            StoredDomain(name, self.folder.name, self.folder / record.folder, record)
            for name, record in sorted(self.domains.items())
        ]


class XMFModel(Model, ColumnParams, Saveable):
    """Comes from `XMF.fit`, `XMFModel.load` or `XMFModel.fromStore`."""

    def __init__(self, contents: Contents) -> None:
        super().__init__()
        self._contents = contents

    @classmethod
    def fromStore(
        cls,
        store: str | os.PathLike[str] = DEFAULT_STORE,
        domain: str | list[str] = "all",
        version: str | None = None,
    ) -> Self:
        """A copy of what the `train` job published. Later jobs do not change it."""
        spark = SparkSession.active()
        spread = partial(run_tasks, spark)
        with errors_in_param_names():
            common = Layers({"store": str(store), "domain": domain}).resolve(CommonSettings)
            folder, domains = scratch_of(spark).new_path(), {}
            require_shared(spark, reads=common.store)
            published = Store.at(common.store, spread).open(common.named_domains, version)
        for number, stored in enumerate(published):
            domains[stored.name] = record = replace(stored.record, folder=f"domain-{number}")
            copy_folder(stored.path, folder / record.folder, spread)
        seal(folder, spread)
        summary = {
            "version": max(stored.version for stored in published),
            "metrics": {name: record.metrics for name, record in domains.items()},
        }
        return cls(Contents(folder, domains, summary))

    @property
    def summary(self) -> dict[str, Any]:
        """What `train --summary` writes: each domain's `metrics`, and of a fit also its `rows`."""
        return self._contents.summary

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        """The best unrated items for every known user, including those who have only posted."""
        lists = lists_for_all(SparkSession.active(), self._contents.models, _length(numItems))
        return self._nested(lists.frame(), self._contents.user_type)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """The best unrated items for each distinct user in `dataset`, known or not."""
        users = Matched.of(dataset, "users", self._named_columns())
        ids = users.table().select(normalize_user_ids().alias("user_id")).dropna()
        spread = ids.repartition(core_count(dataset.sparkSession), "user_id")
        lists = lists_for(Flow.of(spread.distinct()), self._contents.models, _length(numItems))
        return self._nested(lists.frame(), users.fields["user_id"].dataType)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        pairs = Matched.of(dataset, "pairs", self._named_columns())
        parts = {part: self.getOrDefault(f"{part}Col") for part in ("prediction", "sd", "basis")}
        wanted = {part: name for part, name in parts.items() if name}
        present = {name.lower() for name in dataset.columns}
        for part, name in wanted.items():
            if name.lower() in present:
                raise InputError(f"The column {name} exists. Drop it, or set {part}Col.")
        ids = pairs.id_for_python("user_id"), pairs.id_for_python("item_id"), self._domain_of(pairs)
        result = predicted(self._contents.models, list(wanted), *ids)
        return dataset.select("*", *(result[part].alias(name) for part, name in wanted.items()))

    def _domain_of(self, pairs: Matched) -> Column | None:
        first, *others = self._contents.domains
        if "domain" in pairs.fields and (others or first != DEFAULT_DOMAIN):
            return F.coalesce(pairs.column("domain"), F.lit(None if others else first))
        if others:
            raise InputError(
                f"The model has several domains ({', '.join(sorted([first, *others]))}), so the "
                "DataFrame needs a domain column."
            )
        return None

    def _nested(self, lists: DataFrame, user_type: T.DataType) -> DataFrame:
        """ALS's shape: a row for each user, with an array of (item, rating) in the list's order."""
        names = {"user_id": "user_id", "item_id": "item_id"} | self._named_columns()
        entry = F.struct(
            id_from_text(F.col("item_id"), self._contents.item_type).alias(names["item_id"]),
            F.col("prediction").cast("float").alias("rating"),
            *(["title"] if "title" in lists.columns else []),
        )
        in_order = F.sort_array(F.collect_list(F.struct("rank", entry.alias("entry"))))
        user = id_from_text(F.col("user_id"), user_type)
        grouped = lists.groupBy("domain", "user_id").agg(in_order.alias("entries"))
        return grouped.where(user.isNotNull()).select(
            *(["domain"] if len(self._contents.domains) > 1 else []),
            user.alias(names["user_id"]),
            F.col("entries.entry").alias("recommendations"),
        )

    def _to_saved(self) -> tuple[dict[str, Any], Path]:
        contents = self._contents
        state = {
            "domains": {name: asdict(record) for name, record in contents.domains.items()},
            "summary": contents.summary,
            "ids": T.StructType()
            .add("user", contents.user_type)
            .add("item", contents.item_type)
            .jsonValue(),
        }
        return state, contents.folder

    @classmethod
    def _from_saved(cls, state: dict[str, Any], folder: Path | None) -> Self:
        assert folder is not None
        domains = {name: DomainRecord(**record) for name, record in state["domains"].items()}
        types = (own.dataType for own in T.StructType.fromJson(state["ids"]))
        return cls(Contents(folder, domains, state["summary"], *types))


def _length(numItems: int) -> int:
    if not 1 <= operator.index(numItems) <= MAX_LIST_LENGTH:
        raise InputError(f"numItems cannot be {numItems}. It is from 1 to {MAX_LIST_LENGTH:,}.")
    return int(numItems)
