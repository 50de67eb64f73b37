"""A validation model's predictions and recommendations for a bounded sample of users."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from xmf_spark.kernels.products import as_panels, largest_products
from xmf_spark.models.estimates import estimate_mean
from xmf_spark.models.fitted import Fit
from xmf_spark.models.lists.quality import ndcg_and_recall
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.sparse import column_counts, entry_rows, from_entries, keep_entries
from xmf_spark.models.validation import Holdout

NDCG_CUTOFF = 10
# The comparison with the current model removes that model's training items from these rankings.
RANKING_DEPTH = 5 * NDCG_CUTOFF
MAX_SAMPLED_USERS = 8192
SAMPLE_WINDOWS = 64


def sample_users(users: np.ndarray, max_count: int = MAX_SAMPLED_USERS) -> np.ndarray:
    """Return at most `max_count` of `users`, in evenly spaced windows of consecutive ones.

    Stored ratings are read by row group, so windows bound the I/O where a uniform sample would not.
    """
    if len(users) <= max_count:
        return users
    width = max_count // SAMPLE_WINDOWS
    starts = np.arange(SAMPLE_WINDOWS) * len(users) // SAMPLE_WINDOWS
    return users[(starts[:, None] + np.arange(width)).ravel()]


@dataclass(frozen=True)
class ValidationSample:
    """The results on one holdout. Row n of each matrix belongs to the user `users[n]`."""

    users: np.ndarray
    held_out: csr_array
    errors: np.ndarray
    """Prediction minus rating, for each entry of `held_out`."""

    relevance_threshold: float
    rankings: np.ndarray
    """The RANKING_DEPTH best items outside the training data, padded with -1."""

    popular_rankings: np.ndarray

    def compute_ndcg(self, rankings: np.ndarray, is_target: np.ndarray | bool = True) -> np.ndarray:
        """Return each user's NDCG@10, or NaN for a user without a relevant held-out rating.

        Only the entries of `held_out` for which `is_target` is true count.
        """
        is_relevant = (self.held_out.data >= self.relevance_threshold) & is_target
        relevant = keep_entries(self.held_out, is_relevant)
        return ndcg_and_recall(rankings[:, :NDCG_CUTOFF], relevant)[0]


def build_validation_sample(
    holdout: Holdout, fit: Fit, relevance_threshold: float
) -> ValidationSample:
    """Apply `fit`, which was trained on `holdout.train`, to users who were not held out whole."""
    train = holdout.train
    user_count, item_count = train.ratings.shape
    users = sample_users(np.unique(holdout.users[~holdout.is_new_user]))
    is_sampled = np.isin(holdout.users, users)
    held_out = from_entries(
        np.searchsorted(users, holdout.users[is_sampled]),
        holdout.items[is_sampled],
        holdout.ratings[is_sampled],
        (len(users), item_count),
    )
    errors = fit.predict(users[entry_rows(held_out)], held_out.indices)[0] - held_out.data
    no_items = pa.nulls(item_count)
    model = Recommender.of(pa.nulls(user_count), no_items, no_items, train.ratings, train, fit)
    rated = model.ratings_of(users)
    popular_rankings, _ = largest_products(
        as_panels(np.ones((len(users), 1), np.float32)),
        as_panels(column_counts(train.ratings).astype(np.float32)[:, None]),
        rated.indptr,
        rated.indices,
        NDCG_CUTOFF,
    )
    rankings, _ = model.best_items(users, RANKING_DEPTH)
    return ValidationSample(
        users, held_out, errors, relevance_threshold, rankings, popular_rankings
    )


def compute_validation_metrics(samples: list[ValidationSample]) -> dict[str, float | None]:
    """Return NDCG@10 of the model and of most-popular, and the standard errors of the metrics."""
    metrics: dict[str, float | None] = dict.fromkeys(("validation_ndcg", "popular_ndcg"))
    if not samples:
        return metrics
    users = np.concatenate([sample.users for sample in samples])
    model = np.concatenate([sample.compute_ndcg(sample.rankings) for sample in samples])
    popular = np.concatenate([sample.compute_ndcg(sample.popular_rankings) for sample in samples])
    if (has_target := ~np.isnan(model)).any():
        users, model, popular = users[has_target], model[has_target], popular[has_target]
        metrics = {
            "validation_ndcg": float(model.mean()),
            "popular_ndcg": float(popular.mean()),
            "validation_ndcg_se": estimate_mean(model, users).standard_error,
            "ndcg_gain_se": estimate_mean(model - popular, users).standard_error,
        }
    mse = estimate_mean(
        np.concatenate([sample.errors for sample in samples]) ** 2,
        np.concatenate([sample.users[entry_rows(sample.held_out)] for sample in samples]),
    )
    if mse.standard_error:
        # The delta method, for the square root.
        metrics["validation_rmse_se"] = mse.standard_error / (2 * mse.mean**0.5)
    return metrics
