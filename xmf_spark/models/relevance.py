"""Which ratings count as relevant, in training, in tuning and in every reported ranking metric."""

from xmf_spark.models.histogram import Histogram

RELEVANT_QUANTILE = 0.75


def compute_relevance_threshold(ratings: Histogram, scale: tuple[float, float]) -> float:
    """Return the lowest relevant rating.

    The top quarter of `scale` is relevant, and so is the top quarter of `ratings`, which covers
    counts and other skewed values.
    """
    on_scale = scale[0] + RELEVANT_QUANTILE * (scale[1] - scale[0])
    # Where most ratings are a thumb down, the quartile is one too, and must not be relevant.
    second_lowest = float(ratings.values[:2][-1])
    return min(on_scale, max(ratings.quantile(RELEVANT_QUANTILE), second_lowest))
