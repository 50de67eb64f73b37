"""A cell is one variant of a model on one fold: fitted, measured, and kept as sums by user."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from xmf_spark.disk import (
    is_remote,
    local_copy,
    path_exists,
)
from xmf_spark.errors import InputError
from xmf_spark.evaluation.lists import LENGTH, most_popular, relevant
from xmf_spark.evaluation.splits import Fold
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import fit, fit_biases
from xmf_spark.models.lists.quality import ndcg_and_recall
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import clip_values, entry_rows, keep_entries, row_counts
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.files import whole_file


@dataclass(frozen=True)
class Posts:
    """Which text factors a model gets."""

    encoder: str
    on_topic: bool = False


@dataclass(frozen=True)
class Variant:
    model: ModelSettings | None
    """None is the baseline: biases for ratings, and the most popular items for lists."""

    posts: Posts | None = None
    is_shuffled: bool = False


@dataclass(frozen=True)
class Outcome:
    """One row for each user who has held-out ratings."""

    users: np.ndarray
    trained: np.ndarray
    """How many of the user's ratings were in training."""

    tested: np.ndarray
    """How many were held out. The next three are sums over those."""

    squared: np.ndarray
    absolute: np.ndarray
    standardised: np.ndarray
    """(error / sd)², or NaN for the baseline."""

    lists: np.ndarray
    ndcg: np.ndarray
    recall: np.ndarray

    def where(self, keep: np.ndarray) -> Outcome:
        return Outcome(**{name: values[keep] for name, values in vars(self).items()})

    @staticmethod
    def pooled(parts: Sequence[Outcome]) -> Outcome:
        names = [field.name for field in fields(Outcome)]
        return Outcome(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def save(self, path: Path) -> None:
        with whole_file(path) as draft:
            draft.write_bytes(save(vars(self)))

    @staticmethod
    def load(path: Path) -> Outcome:
        with local_copy(path) as file:
            return Outcome(**load_file(file))


def is_finished(path: Path) -> bool:
    """A cell that a crash of the machine has cut short counts as never begun."""
    if is_remote(path):
        return path_exists(path)
    try:
        with safe_open(path, "numpy"):
            return True
    except FileNotFoundError, SafetensorError:
        return False


def measure(domain: Domain, variant: Variant, fold: Fold, solver: Solver) -> Outcome:
    """Tune and fit on the fold's training ratings alone, then predict the others."""
    data = domain.training(fold.training(domain.indexed))
    if not data.ratings.nnz:
        raise InputError(
            f"{domain.indexed.domain} has too few ratings or users to evaluate: holding out one "
            "fold leaves none to train on."
        )
    if variant.posts is None:
        data = data.without_text()
    elif variant.is_shuffled:
        data = data.with_shuffled_text(fold.seed + abs(fold.number))

    held_out = keep_entries(domain.indexed.ratings, fold.testing(domain.indexed) & domain.eligible)
    if bounds := domain.inlier_range:
        # One outlier's error would outweigh every difference between the variants.
        held_out = clip_values(held_out, bounds)
    owners, items = entry_rows(held_out), held_out.indices
    users = np.unique(owners)
    if variant.model is None:
        predictions = fit_biases(data, fold.seed, solver).predict(owners, items)
        sd = np.full(len(owners), np.nan)
        lists = most_popular(data.ratings, users)
    else:
        fitted = fit(data, variant.model, fold.seed, solver)
        predictions, sd = fitted.predict(owners, items)
        titles = pa.nulls(len(domain.item_ids), pa.string())
        recommender = Recommender.of(
            domain.user_ids, domain.item_ids, titles, data.ratings, data, fitted
        )
        lists, _ = recommender.best_items(users, LENGTH)

    errors = predictions - held_out.data
    squared, absolute, standardised = (
        np.bincount(owners, values)[users]
        for values in (errors**2, np.abs(errors), (errors / sd) ** 2)
    )
    return Outcome(
        users,
        row_counts(data.ratings)[users],
        row_counts(held_out)[users],
        squared,
        absolute,
        standardised,
        lists,
        *ndcg_and_recall(lists, relevant(held_out, data.scale, data.histogram)[users]),
    )
