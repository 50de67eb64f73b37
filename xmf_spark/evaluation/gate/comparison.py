"""One domain's new ratings and model, compared with its current version."""

from dataclasses import dataclass

import numpy as np

from xmf_spark.evaluation.gate.alignment import align_ratings
from xmf_spark.evaluation.gate.id_drift import (
    find_missing_ids,
    find_moved_ratings,
    find_shuffled_ids,
)
from xmf_spark.evaluation.gate.value_drift import (
    find_changed_scale,
    find_changed_values,
    find_degenerate_values,
)
from xmf_spark.models.estimates import estimate_mean
from xmf_spark.models.histogram import Histogram
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.sparse import entry_rows, lookup_ratings
from xmf_spark.models.validation_sample import RANKING_DEPTH, ValidationSample

# A few edits change a large fraction of fewer stored ratings.
MIN_STORED_RATINGS = 100


@dataclass(frozen=True)
class PairedMetric:
    """A metric of both models, on ratings that neither was trained on."""

    new: float
    current: float
    standard_error: float | None
    """Of the difference."""

    count: int
    """Ratings for RMSE, and users for NDCG."""


@dataclass(frozen=True)
class Comparison:
    version: str
    ratings_drift: str | None = None
    posts_drift: str | None = None
    rmse: PairedMetric | None = None
    ndcg: PairedMetric | None = None


def compare_with_current(
    new: IndexedRatings, samples: list[ValidationSample], current: Recommender, version: str
) -> Comparison:
    """Compare the ratings and, unless they have drifted, the models."""
    drift = find_ratings_drift(new, current)
    if drift or not samples:
        return Comparison(version, drift)
    errors, ndcgs = zip(*(_score_models(new, sample, current) for sample in samples), strict=True)
    rmse, ndcg = _compare_rmse(*np.hstack(errors)), _compare_ndcg(*np.hstack(ndcgs))
    return Comparison(version, rmse=rmse, ndcg=ndcg)


def find_ratings_drift(new: IndexedRatings, current: Recommender) -> str | None:
    """Describe how `new` contradicts the ratings that `current` stores, if it does."""
    aligned = align_ratings(new, current)
    if aligned.stored.nnz < MIN_STORED_RATINGS:
        return None
    # Training clips outliers, so they say nothing about the scale.
    stored_values = Histogram.of(aligned.stored).drop_outliers()
    new_values = Histogram.of(new.ratings)
    # Wrong ids also change the rating of each pair that still occurs by chance, so values go last.
    return (
        find_degenerate_values(stored_values, new_values)
        or find_moved_ratings(aligned, new, current)
        or find_missing_ids(aligned, new)
        or find_changed_scale(aligned, stored_values, new_values.drop_outliers())
        or find_shuffled_ids(aligned)
        or find_changed_values(aligned, stored_values)
    )


def _score_models(
    new: IndexedRatings, sample: ValidationSample, current: Recommender
) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors and the NDCGs, each as three rows: user, new model, current model.

    The current model was trained on most held-out ratings, so only those that it does not store
    count. Both models rank the same candidates: the items that neither has seen the user rate.
    """
    held_out, rows = sample.held_out, entry_rows(sample.held_out)
    users = rows_of(new.user_ids.take(sample.users), current.user_ids)
    # The last element maps the padding of a ranking, -1.
    to_stored = np.append(rows_of(new.item_ids, current.item_ids), -1)
    to_new = np.append(rows_of(current.item_ids, new.item_ids), -1)
    stored, items = current.ratings_of(users), to_stored[held_out.indices]
    # New users and items would hide a regression, since the current model can't know them.
    is_target = (users[rows] < len(current.user_ids)) & (items < len(current.item_ids))
    is_target &= np.isnan(lookup_ratings(stored, rows, items))
    if not is_target.any():
        return np.zeros((3, 0)), np.zeros((3, 0))
    predictions, _ = current.fit.predict(users[rows][is_target], items[is_target])
    current_errors = predictions - held_out.data[is_target]
    errors = np.array([sample.users[rows][is_target], sample.errors[is_target], current_errors])

    owners = np.repeat(np.arange(len(users)), RANKING_DEPTH)
    ranked = to_stored[sample.rankings.ravel()]
    is_excluded = ~np.isnan(lookup_ratings(stored, owners, ranked))
    new_rankings = _drop_items(sample.rankings, is_excluded | (ranked == len(current.item_ids)))
    ranked = to_new[current.best_items(users, RANKING_DEPTH)[0].ravel()]
    is_excluded = ~np.isnan(lookup_ratings(new.ratings[sample.users], owners, ranked))
    is_excluded &= np.isnan(lookup_ratings(held_out, owners, ranked))
    current_rankings = _drop_items(
        ranked.reshape(sample.rankings.shape), is_excluded | (ranked == len(new.item_ids))
    )
    ndcgs = [sample.compute_ndcg(each, is_target) for each in (new_rankings, current_rankings)]
    return errors, np.array([sample.users, *ndcgs])[:, ~np.isnan(ndcgs[0])]


def _drop_items(rankings: np.ndarray, is_excluded: np.ndarray) -> np.ndarray:
    is_excluded = is_excluded.reshape(rankings.shape)
    order = np.argsort(is_excluded, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_excluded, -1, rankings), order, axis=1)


def _compare_rmse(users: np.ndarray, new: np.ndarray, current: np.ndarray) -> PairedMetric | None:
    if not len(users):
        return None
    new_rmse, current_rmse = (float(np.sqrt(np.mean(errors**2))) for errors in (new, current))
    # The difference of two roots is that of their squares, divided by their sum.
    differences = (new**2 - current**2) / (new_rmse + current_rmse or 1.0)
    error = estimate_mean(differences, users).standard_error
    return PairedMetric(new_rmse, current_rmse, error, len(users))


def _compare_ndcg(users: np.ndarray, new: np.ndarray, current: np.ndarray) -> PairedMetric | None:
    if not len(users):
        return None
    error = estimate_mean(new - current, users).standard_error
    return PairedMetric(float(new.mean()), float(current.mean()), error, len(np.unique(users)))
