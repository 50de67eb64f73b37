"""Record what a release stores, and what it then predicts, on a small synthetic data set.

Run it in the release's own environment, from an empty directory that becomes the fixture:

    python record_fixtures.py

It uses only documented names, so that it runs unchanged on any release.
"""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.ml import Pipeline
from pyspark.ml.feature import SQLTransformer
from pyspark.sql import SparkSession

from xmf_spark.cli.main import main
from xmf_spark.ml import XMF

USER_COUNT, ITEM_COUNT = 48, 14
TOPICS = (
    ["robot", "planet", "rocket", "galaxy", "laser", "宇宙", "飞船", "机器人"],
    ["garden", "letter", "wedding", "summer", "piano", "爱情", "婚礼", "花园"],
)
TITLES = ["Rocket Summer", "流浪地球", *(f"Title Number {n}" for n in range(2, ITEM_COUNT))]
MODELS = ("bayes", "mf", "pmf", "hft", "trustmf")
ENCODERS = ("sdae", "word2vec", "doc2vec", "none")
SMALL_MODEL = ["--rank", "5", "--vocabulary-size", "16", "--sdae-layers", "6"]

# Each variant is a domain of its own, so that one `score` covers all of them.
VARIANTS = {
    **{f"{m}-{e}": ["--model", m, "--encoder", e] for m, e in product(MODELS, ENCODERS)},
    **{f"{m}-tight": ["--model", m, "--coupling", "tight"] for m in ("mf", "pmf", "trustmf")},
    "pmf-linear": ["--model", "pmf", "--pmf-link", "linear"],
    "mf-cosine": ["--model", "mf", "--cold-start", "cosine"],
    "bayes-euclidean": ["--cold-start", "euclidean"],
    "bayes-blocked": ["--solver", "blocked", "--sweeps", "10"],
    "bayes-jieba": ["--segmenter", "jieba"],
    "paper-preset": ["--preset", "paper"],
}


def generate_tables():
    generator = np.random.default_rng(0)

    def generate_text(topic):
        return " ".join(generator.choice(TOPICS[topic] * 4 + TOPICS[1 - topic], 7))

    def generate_ratings(users):
        return pd.DataFrame(
            {
                "user_id": f"u{user}",
                "item_id": f"i{item}",
                "rating": generator.integers(1, 4) + 2 * (user % 2 == item % 2),
                "review": generate_text(item % 2),
            }
            for user in users
            for item in range(ITEM_COUNT)
            if generator.random() < (0.7 if user % 2 == item % 2 else 0.3)
        )

    # u0 to u3 have no posts, u40 to u43 only posts, and u44 on only ratings in another domain.
    posts = pd.DataFrame(
        {"user_id": f"u{user}", "text": f"{generate_text(user % 2)} {TITLES[user % 2] * (n < 2)}"}
        for user in range(4, 44)
        for n in range(6)
    )
    follows = pd.DataFrame(
        {"follower_id": f"u{user}", "followee_id": f"u{(user + step) % 44}"}
        for user in range(44)
        for step in (2, 6)
    )
    items = pd.DataFrame({"item_id": [f"i{n}" for n in range(ITEM_COUNT)], "title": TITLES})
    other_users = [*range(20), *range(44, USER_COUNT)]
    return generate_ratings(range(40)), generate_ratings(other_users), posts, follows, items


def run_job(*arguments):
    assert main(list(arguments)) == 0


def record_scores(name, *options):
    run_job("score", "--output", "inputs/scores", *options)
    scores = pd.read_parquet("inputs/scores")
    keys = [key for key in ("domain", "user_id", "rank", "item_id") if key in scores]
    scores.sort_values(keys).to_csv(f"expected/{name}.csv", index=False, float_format="%.6g")


def record_stores(ratings, other_ratings):
    names = ("ratings", "posts", "follows", "items")
    tables = [word for name in names for word in (f"--{name}", f"inputs/{name}.csv")]

    def train_variant(store, domain, *options):
        domains = [ratings.assign(domain=domain), other_ratings.assign(domain="other")]
        pd.concat(domains).to_csv("inputs/ratings.csv", index=False)
        options = [*tables, *SMALL_MODEL, *options, "--force"]
        run_job("train", "--store", store, "--domain", domain, *options)

    for domain, options in VARIANTS.items():
        train_variant("store", domain, *options)
    # Posts cannot be folded into this variant, so it has its own store.
    train_variant("on-topic-store", "bayes-on-topic", "--on-topic")

    users = ["u0", "u5", "u41", "u45", "late", "unknown"]
    pd.DataFrame({"user_id": users}).to_csv("queries/users.csv", index=False)
    pairs = pd.DataFrame(product(users, ["i0", "i3", "unknown"]), columns=["user_id", "item_id"])
    pairs.to_csv("queries/pairs.csv", index=False)
    pairs.merge(pd.Series(list(VARIANTS), name="domain"), how="cross").to_csv(
        "queries/domain-pairs.csv", index=False
    )
    pd.DataFrame({"user_id": ["late", "u5"], "text": ["robot 飞船 rocket", "婚礼 piano"]}).to_csv(
        "queries/posts.csv", index=False
    )
    pd.DataFrame(
        {"domain": domain, "user_id": user, "item_id": "i2", "rating": 5}
        for domain, user in product(VARIANTS, ["u0", "u41"])
    ).to_csv("queries/ratings.csv", index=False)

    predict = ["--store", "store", "--pairs", "queries/domain-pairs.csv"]
    recommend = ["--top-k", "3", "--users", "queries/users.csv"]
    fold_in = ["--posts", "queries/posts.csv", "--ratings", "queries/ratings.csv"]
    record_scores("predictions", *predict)
    record_scores("recommendations", "--store", "store", *recommend)
    record_scores("fold-in-predictions", *predict, *fold_in)
    record_scores("fold-in-recommendations", "--store", "store", *recommend, *fold_in)
    explain = ["--store", "store", "--domain", "bayes-sdae", "--explain"]
    record_scores("explanations", *explain, *recommend)
    record_scores("on-topic-recommendations", "--store", "on-topic-store", *recommend)


def record_pipelines(spark, ratings, posts, items):
    ratings, posts, items = map(spark.createDataFrame, (ratings, posts, items))
    pairs = spark.read.csv("queries/pairs.csv", header=True)
    estimator = XMF(posts=posts, items=items, rank=5, vocabularySize=16, sdCol="sd")
    estimator.save("estimator")
    model = estimator.fit(ratings)
    model.save("model")
    model.transform(pairs).toPandas().to_csv("expected/model-predictions.csv", index=False)
    recommendations = model.recommendForUserSubset(pairs, 3)
    recommendations.selectExpr("user_id", "inline(recommendations)").toPandas().to_csv(
        "expected/model-recommendations.csv", index=False
    )

    # Integer ids, under column names of the user's choice.
    to_integers = SQLTransformer(
        statement="SELECT *, try_cast(substr(user_id, 2) AS int) AS member, "
        "try_cast(substr(item_id, 2) AS bigint) AS film FROM __THIS__"
    )
    stage = XMF(userCol="member", itemCol="film", model="mf", rank=3, basisCol="basis")
    pipeline = Pipeline(stages=[to_integers, stage]).fit(ratings)
    pipeline.save("pipeline-model")
    known_pairs = pairs.where("user_id LIKE 'u%' AND 'unknown' NOT IN (user_id, item_id)")
    pipeline.transform(known_pairs).toPandas().to_csv(
        "expected/pipeline-predictions.csv", index=False
    )


def record_fixtures():
    spark = SparkSession.builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
    for directory in ("inputs", "queries", "expected"):
        Path(directory).mkdir()
    ratings, other_ratings, posts, follows, items = generate_tables()
    for name, table in {"posts": posts, "follows": follows, "items": items}.items():
        table.to_csv(f"inputs/{name}.csv", index=False)
    record_stores(ratings, other_ratings)
    record_pipelines(spark, ratings, posts, items)
    # The token cache is no part of the format, and it records absolute paths.
    for path in [Path("inputs"), *Path().glob("*store/post-cache")]:
        shutil.rmtree(path)


if __name__ == "__main__":
    record_fixtures()
