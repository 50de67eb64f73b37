"""Jobs on a real standalone cluster. application.py runs them."""

import pandas as pd
import pytest


def lists(folder, name):
    frame = pd.read_parquet(folder / name / "lists")
    return frame.sort_values(["user_id", "rank"], ignore_index=True)


def test_both_executors_run_the_drivers_code_and_not_their_own_copy(report):
    assert report["cores"] == 2
    assert len({task["daemon"] for task in report["tasks"]}) == 2
    assert all(".zip/xmf_spark/" in task["code"] for task in report["tasks"])


def test_train_and_score_run_on_a_cluster(report, folder):
    ratings = pd.read_parquet(folder / "ratings.parquet").query("domain == 'movie'")
    train, scored = report["calm"]["train"], lists(folder, "calm")
    assert train["rows"]["ratings"]["kept"] == len(ratings)
    assert train["rows"]["posts"]["read"] == len(pd.read_parquet(folder / "posts.parquet"))
    assert train["metrics"]["movie"]["solver"] == "blocked"
    assert train["metrics"]["movie"]["raters_with_posts"] > 0
    assert train["metrics"]["movie"]["validation_rmse"] < ratings.rating.std()
    assert set(ratings.user_id) <= set(scored.user_id)
    assert (scored.groupby("user_id").size() == 5).all()
    assert scored.merge(ratings, on=["user_id", "item_id"]).empty


@pytest.mark.parametrize("stage", ["tokenize", "solve", "score"])
def test_a_killed_executor_loses_a_running_task_and_leaves_no_worker(report, stage):
    assert any(report["kills"][stage]["lost_tasks"])
    assert report["kills"][stage]["survivors"] == []


def test_losing_executors_changes_neither_the_result_nor_the_counts(report, folder):
    calm, disturbed = report["calm"], report["disturbed"]
    pd.testing.assert_frame_equal(
        lists(folder, "disturbed"), lists(folder, "calm"), check_exact=True
    )
    assert disturbed["train"]["rows"] == calm["train"]["rows"]
    assert disturbed["train"]["metrics"] == calm["train"]["metrics"]
    assert disturbed["score"]["metrics"]["rows"] == len(lists(folder, "calm"))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("bare python", "these packages are missing: ahocorasick-rs, "),
        ("no python", "They have no Python at ./nowhere/python."),
        ("another numpy", "and here it is 1.0."),
    ],
)
def test_what_the_executors_lack_is_said_plainly(report, fault, words):
    assert words in report[fault]
    assert "Traceback" not in report[fault]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("own store", "no is not the folder that the driver has"),
        ("own input", "ratings.parquet can't be read"),
        ("no executor", "No executor started"),
    ],
)
def test_a_job_that_cannot_run_exits_with_2_and_leaves_nothing(report, folder, fault, words):
    assert report[fault]["status"] == 2
    assert words in report[fault]["message"]
    assert not (folder / "no").exists()
