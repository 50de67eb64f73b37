"""Every Python name that the manual shows, or showed in a release, can be imported."""

import pkgutil
import re

import pytest

from tests.examples import DOCS

# From the manual at commit 5c12bc2. Add to this list, and never remove from it.
RELEASED_NAMES = [
    "xmf_spark.distributed.packing",
    "xmf_spark.errors.InputError",
    "xmf_spark.evaluation.lists",
    "xmf_spark.evaluation.splits",
    "xmf_spark.evaluation.statistics",
    "xmf_spark.synthetic.world.World",
    *(f"xmf_spark.ml.XMF.{name}" for name in ["fit", "save", "load", "setParams", "explainParams"]),
    *(
        f"xmf_spark.ml.XMFModel.{name}"
        for name in [
            "transform",
            "recommendForAllUsers",
            "recommendForUserSubset",
            "fromStore",
            "summary",
            "save",
            "load",
        ]
    ),
]
RELEASED_PARAMS = [
    "userCol",
    "itemCol",
    "ratingCol",
    "predictionCol",
    "sdCol",
    "basisCol",
    "seed",
    "rank",
    "maxIter",
    "model",
    "encoder",
    "textDims",
    "ratingScale",
    "preset",
    "couplingAlpha",
    "domain",
]


def find_documented_names():
    pages = [*DOCS.glob("*.md"), DOCS.parent / "README.md"]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    names = set(re.findall(r"xmf_spark(?:\.\w+)+", text))
    for module, imported in re.findall(r"from (xmf_spark[\w.]*) import ([\w, ]+)", text):
        names |= {f"{module}.{name.strip()}" for name in imported.split(",")}
    return names


@pytest.mark.parametrize("name", sorted({*RELEASED_NAMES, *find_documented_names()}))
def test_a_documented_name_resolves(name):
    assert pkgutil.resolve_name(name) is not None


def test_the_search_of_the_manual_finds_imports_and_dotted_names():
    assert {"xmf_spark.ml.XMFModel", "xmf_spark.errors.InputError"} <= find_documented_names()


def test_the_estimator_has_the_released_params(spark):
    estimator = pkgutil.resolve_name("xmf_spark.ml.XMF")()
    assert set(RELEASED_PARAMS) <= {param.name for param in estimator.params}
