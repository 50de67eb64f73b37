"""The default model on a split, whole or with one ingredient taken out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from benchmarks.accuracy.sets import Split
from xmf_spark.evaluation.lists import LENGTH
from xmf_spark.models import solver
from xmf_spark.models.bayes import chain, fit, likings, selection
from xmf_spark.models.data import DomainData
from xmf_spark.models.features import Features
from xmf_spark.models.fitted import Fit
from xmf_spark.models.fitting import fit as fit_all
from xmf_spark.models.fitting import fit_ratings
from xmf_spark.models.lists import picks, ranking
from xmf_spark.models.outside import Outside
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import row_counts
from xmf_spark.settings.model import ModelSettings


@dataclass(frozen=True)
class Variant:
    change: Callable[[DomainData], DomainData] = lambda data: data
    patched: Callable[[], AbstractContextManager[object]] = nullcontext


def _without_selection(*arguments: Any) -> selection.Selection:
    found = selection.Selection(*arguments)
    found.effects[:] = 0
    return found


def _middles(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    """In place of `draw_likings`: each band's median."""
    _, _, starts, columns, bands, edges, means, _, column_weights = arguments
    shares = ndtr(edges.astype(np.float64))
    middles = ndtri((shares[:-1] + shares[1:]) / 2).astype(np.float32)[bands]
    errors = csr_array(
        ((middles - means) ** 2, columns, starts), (len(starts) - 1, len(column_weights))
    )
    return middles, errors @ column_weights


def _replacing(owner: object, name: str, value: object) -> Variant:
    return Variant(patched=partial(patch.object, owner, name, value))


VARIANTS = {
    "whole": Variant(),
    "posts": Variant(DomainData.without_text),
    "shuffled": Variant(lambda data: data.with_shuffled_text(0)),
    "who rated what": _replacing(
        fit,
        "activity_rows",
        lambda ratings: csr_array((ratings.shape[0], ratings.shape[1] + 1), dtype=np.float32),
    ),
    "drawn likings": _replacing(likings, "draw_likings", _middles),
    "each row's own noise": Variant(
        patched=partial(patch.multiple, chain, USER_BELIEF=1e12, ITEM_BELIEF=1e12)
    ),
    "overrelaxation": _replacing(solver, "OVERSHOOT", 0.0),
    "other domains": Variant(lambda data: replace(data, elsewhere=None)),
    "D": Variant(lambda data: replace(data, text_factors=data.text_factors[:, :0])),
    "words": Variant(lambda data: replace(data, word_counts=None)),
    "reviews": Variant(lambda data: replace(data, reviews=None)),
    "selection": _replacing(fit, "Selection", _without_selection),
    "popularity and hunches": _replacing(ranking.Blend, "rows", lambda _, rows, *__: rows),
    "lower targets for the unliked": _replacing(picks, "UNLIKED_TARGET", 1.0),
    "a penalty that grows": _replacing(picks, "PENALTY_GROWTH", 0.0),
}


@dataclass(frozen=True)
class Result:
    errors: np.ndarray
    standardised: np.ndarray
    ndcgs: np.ndarray


def ours(
    split: Split, variant: str = "whole", lists: bool = False, sweeps: int | None = None
) -> Result:
    data, settings = VARIANTS[variant].change(split.data), ModelSettings(sweeps=sweeps)
    with VARIANTS[variant].patched():
        if lists:
            fitted = fit_all(data, settings, 0, Solver())
        else:
            fitted = fit_ratings(data, Outside.of(data), settings, 0, Solver())
    predictions, sd = fitted.predict(*split.pairs)
    errors = split.errors(predictions)
    return Result(errors, errors / sd, _ndcgs(split, fitted) if lists else np.zeros(0))


def told_the_tastes(split: Split, tastes: np.ndarray) -> np.ndarray:
    """The errors if every author's planted tastes stood in for both their D and their words."""
    told = tastes * split.data.has_posts[:, None]
    features = Features.of(
        told,
        split.data.has_posts,
        [np.eye(told.shape[1], dtype=np.float32)],
        row_counts(split.data.ratings),
    )
    outside = replace(Outside.of(split.data), words=features)
    fitted = fit_ratings(
        replace(split.data, text_factors=told), outside, ModelSettings(), 0, Solver()
    )
    return split.errors(fitted.predict(*split.pairs)[0])


def _ndcgs(split: Split, fitted: Fit) -> np.ndarray:
    users, items = map(pa.nulls, split.data.ratings.shape)
    model = Recommender.of(users, items, items, split.data.ratings, split.data, fitted)
    return split.ndcgs(lambda rows: model.best_items(rows, LENGTH)[0])
