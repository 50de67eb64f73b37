"""Spark's Params, made from the same groups of settings as the jobs' flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from pydantic.alias_generators import to_camel
from pyspark.ml.param import Param, Params

from xmf_spark.errors import InputError
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES, Layers, PresetSettings, nearest
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings

_GROUPS = (ModelSettings, TextSettings, PresetSettings, CommonSettings, InputSettings)
# These are about files. Posts on a topic are a filter away from all posts.
_FOR_JOBS_ONLY = {*TABLES, "store", "columns", "encoding", "on_topic", "ambiguous_titles"}
_SETTINGS = {
    name: info
    for group in _GROUPS
    for name, info in group.model_fields.items()
    if name not in _FOR_JOBS_ONLY
}
# ALS has the first under this name, and an alpha that means something else.
_RENAMED = {"sweeps": "maxIter", "alpha": "couplingAlpha"}
_ALS_ONLY = {
    "regParam": "the penalties are learned from the ratings",
    "coldStartStrategy": "unknown users and items get a prediction, never NaN",
    "implicitPrefs": "it learns from explicit ratings only",
    "alpha": "it learns from explicit ratings only",
    "numUserBlocks": "the solver chooses its own blocks",
    "numItemBlocks": "the solver chooses its own blocks",
}
# Spark's flags are no Params.
_OWN_FLAG = re.compile(r"(?<!\S)--(?!executor-|driver-|deploy-|master|conf\b)([a-z]+(?:-[a-z]+)*)")


def param_name(setting: str) -> str:
    return _RENAMED.get(setting) or to_camel(setting)


def _in_param_names(message: str) -> str:
    return _OWN_FLAG.sub(lambda flag: param_name(flag[1].replace("-", "_")), message)


@contextmanager
def errors_in_param_names() -> Iterator[None]:
    """The code that the jobs share words its messages with their flags."""
    try:
        yield
    except InputError as error:
        error.args = (_in_param_names(str(error)),)
        raise


def _plain(value: Any) -> Any:
    """What JSON can hold, since grids are often made with NumPy. `fit` checks the values."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


class ColumnParams(Params):
    """A subclass gets a Param, a getter and a setter for each entry of `_DECLARED`."""

    _DECLARED: ClassVar[dict[str, tuple[Any, str]]] = {
        "userCol": (None, "The users' ids. Default: a usual name, such as user or user_id."),
        "itemCol": (None, "The items' ids. Default: a usual name, such as item or item_id."),
        "predictionCol": ("prediction", "The column to add for the predicted rating."),
        "sdCol": (None, "If set, a column to add for the prediction's standard deviation."),
        "basisCol": (None, "If set, a column to add for what was known of the user."),
    }

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, (_, doc) in cls._DECLARED.items():
            setattr(cls, name, Param(Params._dummy(), name, doc, _plain))
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", lambda self, name=name: self.getOrDefault(name))
            setattr(
                cls, f"set{title}", lambda self, value, name=name: self.setParams(**{name: value})
            )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(**{name: default for name, (default, _) in self._DECLARED.items()})

    def setParams(self, **values: Any) -> Self:
        for name in values.keys() - self._DECLARED.keys():
            advice = f"The nearest is {nearest(name, self._DECLARED)}."
            if name in _ALS_ONLY:
                advice = f"Leave it out: {_ALS_ONLY[name]}."
            raise TypeError(f"{type(self).__name__} has no Param {name}. {advice}")
        return self._set(**values)

    def _named_columns(self) -> dict[str, str]:
        """The caller's names for our columns."""
        params = {"user_id": "userCol", "item_id": "itemCol", "rating": "ratingCol"}
        return {
            ours: theirs
            for ours, name in params.items()
            if self.hasParam(name) and (theirs := self.getOrDefault(name))
        }


class TrainingParams(ColumnParams):
    _DECLARED: ClassVar[dict[str, tuple[Any, str]]] = {
        **ColumnParams._DECLARED,
        "ratingCol": (None, "The ratings. Default: a usual name, such as rating."),
        **{
            param_name(name): (
                info.default,
                _in_param_names(" ".join((info.description or "").split())),
            )
            for name, info in _SETTINGS.items()
        },
    }

    def _layers(self) -> Layers:
        """Only what the caller set, since some defaults follow from the model or the preset."""
        values = {name: self._paramMap.get(self.getParam(param_name(name))) for name in _SETTINGS}
        return Layers({name: value for name, value in values.items() if value is not None})
