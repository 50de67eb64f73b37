from types import SimpleNamespace

import pandas as pd
import pytest

from xmf_spark.ml import XMF

TOPICS = ["rocket robot galaxy laser", "garden roses teapot picnic"]


@pytest.fixture(scope="session")
def site(spark):
    """Even users post about space and love even items, odd ones the reverse. Four only post."""
    ratings = pd.DataFrame(
        [
            (user, 100 + item, 4.5 - 3 * ((user + item) % 2) + user * item % 3 / 4)
            for user in range(40)
            for item in range(12)
            if (user + item) % 5
        ],
        columns=["user", "item", "rating"],
    )
    posts = pd.DataFrame({"user": range(44), "text": TOPICS * 22})
    return SimpleNamespace(
        conf_before_any_fit=spark.conf.getAll,
        rows=ratings,
        post_rows=posts,
        ratings=spark.createDataFrame(ratings, "user int, item long, rating double").coalesce(1),
        posts=spark.createDataFrame(posts).coalesce(1),
    )


@pytest.fixture(scope="session")
def model(site):
    return XMF(model="mf", rank=5, maxIter=6, seed=4, posts=site.posts).fit(site.ratings)
