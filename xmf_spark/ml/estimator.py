"""The estimator: `train`, for DataFrames."""

import logging
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.sql import DataFrame, SparkSession

from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.ml.frames import Matched
from xmf_spark.ml.model import Contents, XMFModel
from xmf_spark.ml.params import TrainingParams, errors_in_param_names
from xmf_spark.ml.saving import Saveable
from xmf_spark.ml.scratch import scratch_of
from xmf_spark.runlog import Display, RunLog
from xmf_spark.settings.common import DEFAULT_DOMAIN, CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.files import move_folder
from xmf_spark.store.seals import seal
from xmf_spark.store.workspace import workspace
from xmf_spark.tables.checks import BAD_ROW
from xmf_spark.tables.reader import read_posts
from xmf_spark.workflows.gather import Given, Needs, check_settings, gather_domains
from xmf_spark.workflows.quality import compare_with_baselines
from xmf_spark.workflows.train import fit_domains, require_shared_users


class XMF(Estimator[XMFModel], TrainingParams, Saveable):
    """Learns from a DataFrame of ratings, and from what its users post.

    `posts`, `follows`, `items` and `accounts` take DataFrames with the columns of the jobs' tables.
    Every other keyword is a Param, which `explainParams()` lists.
    """

    def __init__(self, **values: Any) -> None:
        super().__init__()
        self._tables: dict[str, DataFrame | None] = {}
        self._unsaved: list[str] = []
        self.setParams(**values)

    def setParams(self, **values: Any) -> Self:
        """Set Params, and give tables. A table that is None is not used."""
        tables = {name: values.pop(name) for name in TABLES if name != "ratings" and name in values}
        # A new dict, since copies of the estimator share the old one.
        self._tables = self._tables | tables
        return super().setParams(**values)

    def _fit(self, dataset: DataFrame) -> XMFModel:
        if lost := [name for name in self._unsaved if name not in self._tables]:
            raise InputError(
                f"This estimator had {lost[0]}, and DataFrames are not saved with it. Give them "
                f"again with setParams({lost[0]}=...), or do without: setParams({lost[0]}=None)."
            )
        named = self._named_columns()
        ratings = Matched.of(dataset, "ratings", named)
        tables = {
            name: Matched.of(frame, name, named, insist=False).table()
            for name, frame in self._tables.items()
            if frame is not None
        }
        with errors_in_param_names():
            contents = self._train(dataset.sparkSession, ratings, tables)
        model = self._copyValues(XMFModel(contents))
        user, item = (ratings.fields[ours].name for ours in ("user_id", "item_id"))
        return model.setParams(userCol=user, itemCol=item)

    def _train(
        self, spark: SparkSession, ratings: Matched, tables: dict[str, DataFrame]
    ) -> Contents:
        layers, log = self._layers(), RunLog(_Logged())
        text, model = layers.resolve(TextSettings), layers.resolve(ModelSettings)
        names = {name: f"the {name} DataFrame" for name in ("ratings", *tables)}
        inputs = layers.resolve(InputSettings).model_copy(
            update=names | {"columns": {"ratings": self._named_columns()}}
        )
        common = layers.resolve(CommonSettings)
        if "domain" not in ratings.fields and not common.named_domains:
            common = common.model_copy(update={"domain": (DEFAULT_DOMAIN,)})
        check_settings(inputs, text, model)
        given = Given(
            ratings=ratings.cast_ids(),
            items=tables.get("items"),
            follows=tables.get("follows"),
            accounts=tables.get("accounts"),
            embed=partial(_embed, spark, tables, inputs, text, common.seed, log),
        )
        scratch = scratch_of(spark)
        with workspace(scratch.folder) as work:
            sources = gather_domains(
                spark, inputs, text, model, common, Needs.of(model), work, log, given
            )
            require_shared_users(spark, sources, inputs, log)
            fitted = fit_domains(spark, sources, model, common.seed, work / "model", log)
            folder = move_folder(fitted.draft, scratch.new_path())
        seal(folder, partial(run_tasks, spark))
        log.metrics |= {name: record.metrics for name, record in fitted.domains.items()}
        _warn(log, fitted.domains, inputs, model)
        types = (ratings.fields[ours].dataType for ours in ("user_id", "item_id"))
        return Contents(folder, fitted.domains, log.summary(), *types)

    def _to_saved(self) -> tuple[dict[str, Any], None]:
        given = {name for name, frame in self._tables.items() if frame is not None}
        return {"tables": sorted(given | (set(self._unsaved) - set(self._tables)))}, None

    @classmethod
    def _from_saved(cls, state: dict[str, Any], folder: Path | None) -> Self:
        estimator = cls()
        estimator._unsaved = state["tables"]
        return estimator


class _Logged(Display):
    def say(self, message: str) -> None:
        logging.getLogger("xmf_spark").info(message)


def _embed(
    spark: SparkSession,
    tables: dict[str, DataFrame],
    inputs: InputSettings,
    text: TextSettings,
    seed: int,
    log: RunLog,
) -> StoredEncoder | None:
    if "posts" not in tables or text.encoder == "none":
        return None
    posts = read_posts(spark, inputs, tables["posts"], tables.get("accounts"))
    return scratch_of(spark).encoder(posts, text, seed, log)


def _warn(log: RunLog, domains: Iterable[str], inputs: InputSettings, model: ModelSettings) -> None:
    for table, counts in log.rows.items():
        if bad := counts.dropped.get(BAD_ROW):
            message = f"Bad rows left out of {table}: {bad:,}, listed in {inputs.bad_rows_dir}."
            warnings.warn(message, stacklevel=5)
    for name in domains:
        if worse := compare_with_baselines(log.metrics[name], model.model):
            warnings.warn(f"The model for the domain {name} is poor: {worse}.", stacklevel=5)
