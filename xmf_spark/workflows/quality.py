"""The check that a new model must pass to be published."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xmf_spark.evaluation.gate.comparison import Comparison
from xmf_spark.evaluation.gate.value_drift import describe_timestamps
from xmf_spark.models.estimates import Estimate

type Metrics = Mapping[str, Any]

# In standard deviations of the ratings, which keeps it meaningful where biases fit almost exactly.
BIASES_RMSE_TOLERANCE = 0.02
# A validation model lacks 12% of the ratings, which the current model had. That can cost up to
# the same fraction of NDCG, and half of it in RMSE, which is below the ratings' deviation.
NDCG_TOLERANCE = 0.15
RMSE_TOLERANCE = 0.05
# On fewer ratings a sound model often loses by chance.
MIN_RATINGS = 100
MIN_ROW_FRACTION = 0.5
_COUNTS = {"ratings": "ratings", "posts": "posts", "raters_with_posts": "raters with posts"}
# Changing one of these selects another model, or other users, on purpose.
_MODEL_CHOICES = ("model", "pmf_link", "encoder", "on_topic", "min_posts", "min_ratings")
# The paper's models rank by predicted rating, and some lose to biases on sound data.
_BASELINE_CHECKED_MODEL = "bayes"


@dataclass(frozen=True)
class ModelSummary:
    """What a version records of one domain's model."""

    metrics: Metrics
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Verdict:
    """Each failure holds the version. A warning does not."""

    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, finding: str | None, is_failure: bool = True) -> None:
        if finding:
            (self.failures if is_failure else self.warnings).append(finding)


def check_quality(
    new: ModelSummary, current: ModelSummary | None, comparison: Comparison | None
) -> Verdict:
    """Judge one domain. `current` and `comparison` are None without a readable current version."""
    verdict, model = Verdict(), new.settings["model"]
    is_checked = model == _BASELINE_CHECKED_MODEL
    if comparison:
        verdict.add(comparison.ratings_drift)
        verdict.add(comparison.posts_drift)
    if current is None:
        verdict.add(_check_first_ratings(new.metrics))
    else:
        same_topic = new.settings["on_topic"] == current.settings["on_topic"]
        verdict.add(_compare_row_counts(new.metrics, current.metrics, same_topic))
    # Metrics on other data than expected would only distract from the cause.
    if verdict.failures:
        return verdict
    has_diverged = math.isnan(new.metrics["validation_rmse"] or 0)
    verdict.add(compare_with_baselines(new.metrics, model), is_checked or has_diverged)
    if current is None:
        return verdict
    lost_posts = bool(current.metrics["posts"]) and new.metrics["posts"] is None
    if lost_posts:
        verdict.add("the current model uses posts, and the new one does not", is_failure=False)
    is_same_model = not lost_posts and all(
        new.settings.get(key) == current.settings.get(key) for key in _MODEL_CHOICES
    )
    verdict.add(_compare_rmse(new.metrics, current.metrics, comparison), is_same_model)
    verdict.add(
        _compare_ndcg(new.metrics, current.metrics, comparison), is_same_model and is_checked
    )
    return verdict


def compare_with_baselines(metrics: Metrics, model: str) -> str | None:
    """Describe how the model loses to biases alone or to most-popular, if it clearly does."""
    if worse := worse_than_biases(metrics):
        return worse
    ndcg, popular = metrics.get("validation_ndcg"), metrics.get("popular_ndcg")
    if model != _BASELINE_CHECKED_MODEL or ndcg is None or popular is None:
        return None
    if Estimate(popular - ndcg, metrics["ndcg_gain_se"]).exceeds(NDCG_TOLERANCE * popular):
        return f"its validation NDCG@10 is {ndcg:.4f}, and most-popular reaches {popular:.4f}"
    return None


def worse_than_biases(metrics: Metrics) -> str | None:
    """Says so, if the model is clearly worse than a bias for each user and item."""
    model, biases = metrics["validation_rmse"], metrics["biases_rmse"]
    if model is None or biases is None:
        return None
    if metrics["ratings"] < MIN_RATINGS and not math.isnan(model):
        return None
    # Small data is validated on half of its ratings, and this is the standard error of that RMSE.
    chance = 1 / math.sqrt(metrics["ratings"])
    if model - biases <= (BIASES_RMSE_TOLERANCE + chance) * metrics["rating_sd"] + 1e-6:
        return None
    return f"its validation RMSE is {model:.4f}, and biases alone reach {biases:.4f}"


def _check_first_ratings(metrics: Metrics) -> str | None:
    """Any other constant is implicit feedback, unless the current version says otherwise."""
    lowest, highest = metrics.get("rating_range", (None, None))
    if lowest is None or metrics["ratings"] < MIN_RATINGS:
        return None
    if lowest == highest == 0:
        return "every rating is 0"
    return describe_timestamps(lowest, highest)


def _compare_row_counts(new: Metrics, current: Metrics, same_topic: bool) -> str | None:
    """Describe how the model learned from much less than the current one, as after a cut export.

    Text counts only if both read posts: going without them, or keeping to those on topic, is a
    choice.
    """
    compared = ["ratings"]
    if new["posts"] is not None and current["posts"] is not None:
        compared += ["posts", "raters_with_posts"] if same_topic else ["posts"]
    for key in compared:
        if new[key] < MIN_ROW_FRACTION * current[key]:
            return f"it has {new[key]:,} {_COUNTS[key]}, and the current model has {current[key]:,}"
    return None


def _compare_rmse(new: Metrics, current: Metrics, comparison: Comparison | None) -> str | None:
    tolerance = RMSE_TOLERANCE * new["rating_sd"] + 1e-6
    if comparison and (paired := comparison.rmse):
        loss = Estimate(paired.new - paired.current, paired.standard_error)
        if loss.exceeds(tolerance):
            return (
                f"its RMSE is {paired.new:.4f} on {paired.count:,} ratings that neither model "
                f"trained on, and the current model's is {paired.current:.4f}"
            )
    rmse, before = new["validation_rmse"], current["validation_rmse"]
    if rmse is None or before is None or not current["biases_rmse"]:
        return None
    # Data that is harder for the baseline too is no regression.
    weight = max(new["biases_rmse"] / current["biases_rmse"], 1.0)
    error = new.get("validation_rmse_se")
    recorded = Estimate(before, current.get("validation_rmse_se", error))
    if Estimate(rmse, error).add(recorded, -weight).exceeds(tolerance):
        return f"its validation RMSE is {rmse:.4f}, and the current model's was {before:.4f}"
    return None


def _compare_ndcg(new: Metrics, current: Metrics, comparison: Comparison | None) -> str | None:
    if comparison and (paired := comparison.ndcg):
        loss = Estimate(paired.current - paired.new, paired.standard_error)
        if loss.exceeds(NDCG_TOLERANCE * paired.current):
            return (
                f"its NDCG@10 is {paired.new:.4f} for {paired.count:,} users on ratings that "
                f"neither model trained on, and the current model's is {paired.current:.4f}"
            )
    ndcg, before = new.get("validation_ndcg"), current.get("validation_ndcg")
    if ndcg is None or before is None:
        return None
    popular, popular_before = new["popular_ndcg"], current["popular_ndcg"]
    weight = (popular / popular_before if popular < popular_before else 1.0) * (1 - NDCG_TOLERANCE)
    recorded = Estimate(before, current["validation_ndcg_se"])
    if Estimate(ndcg, new["validation_ndcg_se"]).add(recorded, -weight).is_below(0):
        return f"its validation NDCG@10 is {ndcg:.4f}, and the current model's was {before:.4f}"
    return None
