import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.evaluation import town
from tests.workflows.jobs import arguments, refusal, run, saved
from xmf_spark.settings.layers import Layers
from xmf_spark.settings.model import ModelSettings


def halved(ratings):
    """Two folds of each kind, for speed."""
    return ratings.assign(fold=ratings.index % 2, user_fold=ratings.index // 20 % 2)


@pytest.fixture
def options(tmp_path):
    return {
        "ratings": saved(halved(town.ratings()), tmp_path / "ratings.parquet"),
        "store": tmp_path / "store",
        "output": tmp_path / "report",
        "model": "mf",
        "sweeps": 2,
    }


def results(options):
    return json.loads((options["output"] / "results.json").read_text("utf-8"))


def test_every_study_runs_and_planted_posts_are_found_to_help(spark, options, tmp_path):
    ratings = halved(town.ratings()).assign(review="garden picnic")
    titles = ["Paper Lanterns Rising", *(f"{town.HOSTILE_TITLE} {n}" for n in range(29))]
    items = pd.DataFrame({"item_id": sorted(set(ratings.item_id)), "title": titles})
    options |= {
        "ratings": saved(ratings, tmp_path / "ratings.parquet"),
        "posts": saved(town.posts(), tmp_path / "posts.parquet"),
        "items": saved(items, tmp_path / "items.parquet"),
    }
    summary = run("evaluate", tmp_path, study="all", sdae_layers=8, alpha=2, **options)
    report = results(options)
    tables = {name: pd.DataFrame(rows) for name, rows in report["tables"].items()}

    # On each fold: 8 for the verdict; 3 models with 6 texts and 4 sparse ones, less the 3 that
    # the verdict has fitted; 2 tight; M1 to M4.
    assert summary["metrics"]["fits"] == {"run": 2 * (8 + 3 * 10 - 3 + 2 + 4), "reused": 0}
    assert tables["datasets"].loc[0, ["users", "items", "ratings"]].tolist() == [120, 30, 1200]
    assert len(tables["main"]) == 15
    gains = tables["main"].set_index("model").gain_over_shuffled_posts
    assert all(gains[f"{model} + SDAE"]["low"] > 0 for model in ("MF", "PMF", "HFT"))
    assert set(tables["main"].ratings) == {1200}
    assert set(tables["sparse"].ratings) < set(range(540, 660))
    assert tables["tight"].model.tolist()[:2] == ["MF + SDAE", "MF + SDAE, tight"]
    assert len(tables["new-users"]) == 5
    skipped, on_topic = report["notes"]
    assert skipped.startswith("film: skipped TrustMF, because") and "--follows" in skipped
    assert on_topic == "film: 40 of 360 posts are on topic."
    assert (report["settings"]["rank"], report["settings"]["min_posts"]) == (5, 0)

    effects = {finding["users"]: finding["effect"] for finding in report["verdict"]["findings"]}
    assert effects["new users"] == "help"
    assert {finding["model"] for finding in report["verdict"]["findings"]} == {"MF + SDAE"}
    page = (options["output"] / "report.html").read_text("utf-8")
    assert "<h1>Posts help" in page and "肖申克的救赎" in page and "<script" not in page
    for pair in tables["case"].itertuples():
        assert int(pair.user_id[1:]) % 2 == int(pair.nearest_user_id[1:]) % 2
        assert set(pair.shared_words.split(", ")) & {*town.KIND_WORDS, *town.HARSH_WORDS}
    nearest, random = (gap["value"] for gap in tables["case-agreement"].rating_gap)
    assert nearest < 0.8 * random
    for name in tables:
        assert len(pd.read_csv(options["output"] / f"{name}.csv")) == len(tables[name])
        assert (options["output"] / f"{name}.tex").exists()


def test_the_default_model_is_judged_in_the_domains_whose_users_post(spark, options, tmp_path):
    books = town.ratings(users=40, domain="book").assign(user_id=lambda own: "b" + own.user_id)
    saved(pd.concat([halved(town.ratings()), halved(books)]), options["ratings"])
    del options["model"], options["sweeps"]
    run("evaluate", tmp_path, posts=saved(town.posts(), tmp_path / "posts.parquet"), **options)
    report = results(options)
    accuracy = pd.DataFrame(report["tables"]["accuracy"])
    assert accuracy.domain.value_counts().to_dict() == {"film": 8, "book": 4}
    (note,) = report["notes"]
    assert note.startswith("book: skipped the models with posts")
    effects = {
        (one["domain"], one["users"]): one["effect"] for one in report["verdict"]["findings"]
    }
    assert effects["film", "new users"] == "help"
    assert {domain for domain, _ in effects} == {"film"}


def test_a_killed_run_resumes_and_changed_data_starts_afresh(spark, options, tmp_path):
    def finished():
        return list(options["store"].glob("evaluations/*/*.safetensors"))

    command = [sys.executable, str(Path(__file__).parents[2] / "jobs/evaluate.py")]
    command += arguments("evaluate", **options)[1:]
    one_core = os.environ | {"PYSPARK_SUBMIT_ARGS": "--master local[1] pyspark-shell"}
    with subprocess.Popen(command, env=one_core, cwd=tmp_path, start_new_session=True) as job:
        while not finished():
            assert job.poll() is None
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGKILL)
    assert not options["output"].exists()
    first = finished()[0]
    written = first.stat().st_mtime_ns

    fits = run("evaluate", tmp_path, **options)["metrics"]["fits"]
    assert fits["reused"] and fits["run"] and fits["reused"] + fits["run"] == 8
    assert first.stat().st_mtime_ns == written
    resumed = results(options)
    assert resumed["verdict"]["posts_help"] is None
    run("evaluate", tmp_path, **options | {"store": tmp_path / "fresh"})
    assert results(options) == resumed

    ratings = pd.read_parquet(options["ratings"])
    ratings.loc[0, "rating"] = 2.5
    saved(ratings, options["ratings"])
    assert run("evaluate", tmp_path, **options)["metrics"]["fits"] == {"run": 8, "reused": 0}
    assert results(options)["data"] != resumed["data"]


def test_a_split_by_time_tells_known_from_new_users(spark, options, tmp_path):
    ratings = town.ratings()
    is_late = (ratings.user_id >= "u110") | ((ratings.index % 10 < 2) & (ratings.user_id < "u070"))
    ratings["timestamp"] = np.where(is_late, "2024-06-01", "2023-01-01")
    saved(ratings, options["ratings"])
    metrics = run("evaluate", tmp_path, split="time", **options)["metrics"]
    assert metrics["fits"]["run"] == 2
    tested = {(row["users"], row["ratings"]) for row in metrics["accuracy"]}
    assert tested == {("known users", 140), ("new users", 100)}
    assert "2024-06-01 00:00:00" in results(options)["data"]["film"]["splits"]


def test_a_folder_that_xmf_did_not_write_is_left_alone(spark, options, capsys):
    options["output"].mkdir()
    (options["output"] / "report.html").write_text("mine")
    assert "xmf did not write" in refusal("evaluate", capsys, **options)
    assert (options["output"] / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, ("mf", 5, 0)),
        ({"preset": "paper"}, ("mf", 5, 5)),
        ({"min_posts": "2", "rank": "8", "model": "hft"}, ("mf", 8, 2)),
    ],
)
def test_studies_take_the_papers_settings_and_its_filter_only_on_request(flags, expected):
    model = Layers(flags).for_studies().resolve(ModelSettings)
    assert (model.model, model.rank, model.min_posts) == expected
