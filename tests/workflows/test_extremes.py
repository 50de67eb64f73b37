"""Lopsided data that is ordinary, and data that is past a limit."""

import numpy as np
import pandas as pd
import pytest

from tests.workflows.jobs import refusal, run, saved
from xmf_spark.store.recommenders import load_recommender
from xmf_spark.store.versions import Store

pytestmark = pytest.mark.usefixtures("spark")
USERS = [f"member{number}" for number in range(30)]
WORDS = ["rocket", "garden", "violin", "harbour", "winter"]


def test_one_user_with_500_000_posts_and_one_item_that_everyone_rated(tmp_path):
    authors = USERS + USERS[:1] * 499_999
    posts = pd.DataFrame({"user_id": authors, "text": np.resize(WORDS, len(authors))})
    rows = [(u, f"film{i}", 1 + (n + i) % 5) for n, u in enumerate(USERS) for i in (0, 1 + n % 7)]
    ratings = pd.DataFrame(rows, columns=["user_id", "item_id", "rating"])
    summary = run(
        "train",
        tmp_path,
        domain="movie",
        store=tmp_path / "store",
        posts=saved(posts, tmp_path / "posts.parquet"),
        ratings=saved(ratings, tmp_path / "ratings.parquet"),
    )
    assert summary["rows"]["posts"]["kept"] == 500_029
    assert summary["metrics"]["movie"]["raters_with_posts"] == 30
    (stored,) = Store(tmp_path / "store").open(())
    factors = load_recommender(stored.path).fit.factors
    assert np.isfinite(factors.users).all() and np.isfinite(factors.items).all()


def test_a_post_past_the_limit_is_refused_with_its_row(tmp_path, capsys):
    posts = pd.DataFrame({"user_id": USERS[:2], "text": ["好" * 1_000_000, "好" * 1_000_001]})
    path = saved(posts, tmp_path / "posts.parquet")
    printed = refusal("prepare", capsys, posts=path, output=tmp_path / "clean")
    assert "row 2: the post is over the limit of 1,000,000 characters. Fix" in printed
