"""The recommender as a `pyspark.ml` estimator and model."""

from xmf_spark.ml.estimator import XMF
from xmf_spark.ml.model import XMFModel

__all__ = ["XMF", "XMFModel"]
