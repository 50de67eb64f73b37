"""Data that would reveal held-out ratings changes no result of `evaluate`."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.evaluation import town
from tests.workflows.jobs import refusal, run, saved
from xmf_spark.store.encoders import StoredEncoder

EARLY, CUTOFF = "2023-01-01 09:00", "2024-06-01 12:00"


@pytest.fixture
def options(tmp_path):
    return {"store": tmp_path / "store", "output": tmp_path / "report", "model": "mf", "sweeps": 2}


def make_dated_ratings(domain="film", cutoff=CUTOFF):
    ratings = town.ratings(domain=domain)
    is_late = (ratings.user_id >= "u110") | ((ratings.index % 10 < 2) & (ratings.user_id < "u070"))
    return ratings.assign(timestamp=np.where(is_late, cutoff, EARLY))


def save_tables(tmp_path, **tables):
    return {name: saved(table, tmp_path / f"{name}.parquet") for name, table in tables.items()}


def evaluate(tmp_path, options, **tables):
    """Return the summary's metrics and the report."""
    metrics = run("evaluate", tmp_path, **options, **save_tables(tmp_path, **tables))["metrics"]
    return metrics, json.loads((options["output"] / "results.json").read_text("utf-8"))


def read_vocabularies(store):
    keys = [path.parent.name for path in store.glob("encoders/*/encoder.json")]
    return [set(StoredEncoder.at(store, key).vocabulary()) for key in keys]


def test_each_domain_uses_only_the_posts_before_its_cutoff(spark, options, tmp_path):
    options |= {"split": "time", "min_posts": 2}
    ratings = pd.concat([make_dated_ratings(), make_dated_ratings("book", "2025-01-01 12:00")])
    posts = town.posts().assign(timestamp=EARLY)
    # Ten known users pass the filter only if their later posts count.
    early = posts[(posts.user_id >= "u010") | (posts.index % 3 == 0)]
    _, expected = evaluate(tmp_path, options, ratings=ratings, posts=early)

    # A date without a time of day may be after the cutoff on that day.
    times = np.resize([CUTOFF, "2024-06-01", "2024-08-01 10:00"], len(posts))
    late = posts.assign(text="zeppelin " + posts.text[::-1].to_numpy(), timestamp=times)
    metrics, report = evaluate(tmp_path, options, ratings=ratings, posts=pd.concat([late, early]))

    assert metrics["fits"] == {"run": 4, "reused": 4}
    assert report["data"]["film"] == expected["data"]["film"]
    tested = {(row["domain"], row["users"]): row["ratings"] for row in metrics["accuracy"]}
    assert (tested["film", "known users"], tested["book", "known users"]) == (120, 140)
    assert sorted("zeppelin" in words for words in read_vocabularies(options["store"])) == [0, 1]
    assert "film: 360 of 700 posts are not from before the cutoff" in " ".join(report["notes"])


def test_a_time_split_uses_only_earlier_follow_links(spark, options, tmp_path):
    options |= {"split": "time", "model": "trustmf"}
    ratings, users = make_dated_ratings(), [f"u{number:03}" for number in range(120)]
    early = pd.DataFrame({"follower_id": users, "followee_id": np.roll(users, 2), "date": EARLY})
    late = early.assign(followee_id=np.roll(users, 4), date=CUTOFF)
    evaluate(tmp_path, options, ratings=ratings, follows=early)
    follows = pd.concat([early, late, early.assign(date=CUTOFF)])
    assert evaluate(tmp_path, options, ratings=ratings, follows=follows)[0]["fits"]["run"] == 0
    follows = pd.concat([early, late.assign(date=EARLY)])
    assert evaluate(tmp_path, options, ratings=ratings, follows=follows)[0]["fits"]["run"] == 2


@pytest.mark.parametrize(("table", "count"), [("posts", "1 of the 360"), ("follows", "1 of the 1")])
def test_a_time_split_refuses_rows_without_a_time(spark, options, tmp_path, capsys, table, count):
    tables = {
        "posts": town.posts().assign(timestamp=["yesterday"] + [EARLY] * 359),
        "follows": pd.DataFrame({"follower_id": ["u001"], "followee_id": ["u002"]}),
    }
    options |= save_tables(tmp_path, ratings=make_dated_ratings(), **{table: tables[table]})
    options["model"] = "trustmf" if table == "follows" else "mf"
    message = refusal("evaluate", capsys, split="time", **options)
    assert count in message and f"columns.{table}.timestamp" in message


def test_copies_of_reviews_change_no_result(spark, options, tmp_path):
    ratings = town.ratings(users=40)
    opinions = np.where(ratings.rating > 3, "A superb triumph", "A dreadful bore")
    ratings = ratings.assign(
        fold=ratings.index % 2,
        user_fold=ratings.index // 20 % 2,
        review=opinions + " from the first scene to the last, number " + ratings.item_id,
    )
    posts = town.posts(users=40)
    copies = ratings[["user_id"]].assign(text="Watched ★★★ " + ratings.review.str.upper())
    _, expected = evaluate(tmp_path, options, ratings=ratings, posts=posts)
    metrics, report = evaluate(tmp_path, options, ratings=ratings, posts=pd.concat([copies, posts]))
    assert report["tables"] == expected["tables"]
    assert metrics["review_copies"] == 400
    assert report["notes"][0].startswith("400 of 520 posts copy a review")

    _, report = evaluate(tmp_path, options, ratings=ratings, posts=copies)
    assert report["verdict"]["posts_help"] is None


def test_studies_by_time_cut_on_topic_posts_and_skip_undated_links(spark, options, tmp_path):
    posts = town.posts().assign(timestamp=EARLY)
    tables = {
        "ratings": make_dated_ratings(),
        "posts": pd.concat([posts, posts.assign(timestamp=CUTOFF)]),
        "items": pd.DataFrame({"item_id": ["i00"], "title": ["Paper Lanterns Rising"]}),
        "follows": pd.DataFrame({"follower_id": ["u001"], "followee_id": ["u002"]}),
    }
    options |= {"split": "time", "study": "on-topic", "sdae_layers": 8, "sdae_epochs": 1}
    notes = evaluate(tmp_path, options, **tables)[1]["notes"]
    assert "film: 40 of 360 posts are on topic." in notes
    assert any("skipped TrustMF" in note and "no readable timestamp" in note for note in notes)
