"""New users with a few short posts, or with unrelated ones, through `train` and `score`."""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from xmf_spark.cli.main import main
from xmf_spark.evaluation.lists import LENGTH
from xmf_spark.models.histogram import Histogram
from xmf_spark.models.relevance import compute_relevance_threshold

POST_COUNTS = (1, 3, 10)
POST_LENGTH = 140
# Each set's unrelated posts come from the other.
UNRELATED_SETS = {"imdb": "congress", "congress": "imdb"}


def measure_short_posts(data: Path, scratch: Path) -> Iterator[dict[str, object]]:
    for name, unrelated in UNRELATED_SETS.items():
        ratings = pd.read_parquet(data / name / "ratings.parquet")
        has_ratings = "rating" in ratings
        ratings = ratings.assign(rating=ratings.get("rating", 1.0), domain=name)
        training, test = ratings[ratings.user_fold != 0], ratings[ratings.user_fold == 0]
        posts, users = _read_shuffled_posts(data / name), test.user_id.unique()
        variants = {
            "no posts": posts[:0],
            **_truncate_histories(posts[posts.user_id.isin(users)], ""),
            **_truncate_histories(_reassign_posts(data / unrelated, users), " unrelated"),
        }
        # Each variant of a user has an id of its own, so that one run folds in all of them.
        tables = {
            "ratings": training,
            "posts": posts[~posts.user_id.isin(users)],
            "new-posts": _stack_variants(variants),
            "pairs": _stack_variants(dict.fromkeys(variants, test)),
        }
        recommendations, predictions = _run_jobs(tables, scratch / f"short-{name}")
        values = training.rating.to_numpy()
        scale = values.min(), values.max()
        threshold = compute_relevance_threshold(Histogram.of_values(values), scale)
        pairs = tables["pairs"]
        ndcgs = _compute_ndcgs(recommendations, pairs[pairs.rating >= threshold])
        yield {"set": name, "measure": "NDCG@10", **ndcgs[list(variants)]}
        if has_ratings:
            rows = pairs.merge(predictions, on=["user_id", "item_id"])
            squares = (rows.prediction - rows.rating) ** 2
            for measure, means in {
                "RMSE": squares.groupby(rows.variant).mean() ** 0.5,
                "(error/sd)²": (squares / rows.sd**2).groupby(rows.variant).mean(),
            }.items():
                yield {"set": name, "measure": measure, **means[list(variants)]}


def _read_shuffled_posts(directory: Path) -> pd.DataFrame:
    posts = pd.read_parquet(directory / "posts.parquet", columns=["user_id", "text"])
    return posts.sample(frac=1, random_state=0)


def _reassign_posts(directory: Path, users: np.ndarray) -> pd.DataFrame:
    """Give each user the history of one author of another set."""
    posts = _read_shuffled_posts(directory)
    authors = np.random.default_rng(0).choice(posts.user_id.unique(), len(users))
    owners = pd.DataFrame({"user_id": users, "author": authors})
    return owners.merge(posts.rename(columns={"user_id": "author"}))[["user_id", "text"]]


def _truncate_histories(posts: pd.DataFrame, suffix: str) -> dict[str, pd.DataFrame]:
    short = posts.assign(text=posts.text.str[:POST_LENGTH]).groupby("user_id")
    variants = {f"{count}{suffix}": short.head(count) for count in POST_COUNTS}
    return variants | {f"all{suffix}": posts}


def _stack_variants(variants: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(
        table.assign(user_id=table.user_id + f"/{name}", variant=name)
        for name, table in variants.items()
    )


def _run_jobs(tables: dict[str, pd.DataFrame], directory: Path) -> list[pd.DataFrame]:
    directory.mkdir()
    paths = {name: str(directory / f"{name}.parquet") for name in tables}
    for name, table in tables.items():
        table.to_parquet(paths[name], index=False)

    def run_job(*arguments: str) -> None:
        with redirect_stdout(io.StringIO()):
            assert main([*arguments, "--store", str(directory / "store")]) == 0

    run_job("train", "--ratings", paths["ratings"], "--posts", paths["posts"])
    outputs, output = [], str(directory / "output")
    for option in ("--users", "--pairs"):
        run_job("score", option, paths["pairs"], "--posts", paths["new-posts"], "--output", output)
        outputs.append(pd.read_parquet(output))
    return outputs


def _compute_ndcgs(recommendations: pd.DataFrame, relevant: pd.DataFrame) -> pd.Series:
    discounts = 1 / np.log2(np.arange(LENGTH) + 2)
    rows = relevant.merge(recommendations, how="left", on=["user_id", "item_id"])
    gains = (1 / np.log2(rows["rank"] + 1)).groupby([rows.variant, rows.user_id])
    ideal = discounts.cumsum()[np.minimum(gains.size(), LENGTH) - 1]
    return (gains.sum() / ideal).groupby("variant").mean()
