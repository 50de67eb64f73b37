"""The peers and their grids of settings. The best is picked on the test folds, in their favour."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial

import numpy as np
import pandas as pd
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from scipy import sparse

from benchmarks.accuracy.sets import Split
from xmf_spark.evaluation.lists import LENGTH
from xmf_spark.models.sparse import column_counts, entry_rows, with_values

Peer = Callable[[Split], np.ndarray]


def item_biases(penalty: float, split: Split) -> np.ndarray:
    ratings, mean = split.data.ratings, split.data.mean
    totals = np.bincount(ratings.indices, ratings.data - mean, ratings.shape[1])
    return split.errors(mean + (totals / (column_counts(ratings) + penalty))[split.pairs[1]])


def cmfrec(bias_penalty: float, penalty: float, split: Split) -> np.ndarray:
    from cmfrec import CMF

    model = CMF(
        k=20,
        lambda_=np.array([bias_penalty] * 2 + [penalty] * 4, float),
        add_implicit_features=True,
        nthreads=1,
        verbose=False,
    )
    model.fit(sparse.coo_matrix(split.data.ratings))
    return split.errors(np.nan_to_num(model.predict(*split.pairs), nan=split.data.mean))


def myfm(split: Split) -> np.ndarray:
    from myfm import MyFMRegressor

    ratings, sweeps = split.data.ratings, 200

    def one_hot(*ids: np.ndarray) -> sparse.csr_matrix:
        tables = (sparse.identity(count, format="csr") for count in ratings.shape)
        return sparse.hstack([table[rows] for table, rows in zip(tables, ids, strict=True)], "csr")

    model = MyFMRegressor(rank=12)
    training = one_hot(entry_rows(ratings), ratings.indices), ratings.data.astype(np.float64)
    # It has no switch for its progress bar.
    with redirect_stderr(io.StringIO()):
        model.fit(
            *training,
            n_iter=sweeps,
            group_shapes=list(ratings.shape),
            callback=lambda *_: (False, None),
        )
    return split.errors(model.predict(one_hot(*split.pairs)))


def spark_als(spark: SparkSession, penalty: float, split: Split) -> np.ndarray:
    ratings, (users, items) = split.data.ratings, split.pairs
    rows = pd.DataFrame(
        {"user": entry_rows(ratings), "item": ratings.indices, "rating": ratings.data}
    )
    als = ALS(rank=5, maxIter=10, regParam=penalty, numUserBlocks=1, numItemBlocks=1, seed=0)
    model = als.fit(spark.createDataFrame(rows).coalesce(1))
    pairs = pd.DataFrame({"user": users, "item": items})
    predicted = pairs.merge(model.transform(spark.createDataFrame(pairs)).toPandas(), how="left")
    return split.errors(predicted.prediction.fillna(split.data.mean).to_numpy())


def implicit_als(rank: int, weight: float, penalty: float, split: Split) -> np.ndarray:
    from implicit.als import AlternatingLeastSquares

    rated = sparse.csr_matrix(with_values(split.data.ratings, np.ones(split.data.ratings.nnz)))
    model = AlternatingLeastSquares(rank, penalty, weight, num_threads=1, random_state=0)
    model.fit(rated, show_progress=False)
    return split.ndcgs(lambda users: model.recommend(users, rated[users], N=LENGTH)[0])


ITEM_BIASES: list[Peer] = [partial(item_biases, penalty) for penalty in (2, 5, 10, 20)]
CMFREC: list[Peer] = [
    partial(cmfrec, bias, penalty) for bias in (2, 5, 10) for penalty in (9, 13, 20)
]
ALS_PENALTIES = (0.1, 0.2)
IMPLICIT: list[Peer] = [
    partial(implicit_als, rank, weight, penalty)
    for rank in (16, 64)
    for weight in (2, 10)
    for penalty in (10, 30, 100)
]
