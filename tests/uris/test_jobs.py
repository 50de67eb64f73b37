"""The jobs, with everything that they read and write in a bucket."""

import gc
import json
import os
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.api.conftest import site  # noqa: F401
from tests.workflows.jobs import arguments
from xmf_spark.cli.main import main
from xmf_spark.disk import file_names, local_copy
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.runlog import RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.store import bulk
from xmf_spark.store.seals import damage, seal


def test_train_and_score_with_inputs_store_and_output_in_a_bucket(site, on_s3):  # noqa: F811
    ratings = site.rows.rename(columns={"user": "user_id", "item": "item_id"})
    (on_s3 / "ratings.csv").write_text(ratings.to_csv(index=False) + "1,2,oops\n")
    posts = site.post_rows.rename(columns={"user": "user_id"})
    (on_s3 / "posts.csv").write_text(posts.to_csv(index=False))
    common = {"store": on_s3 / "store", "domain": "movie", "summary": on_s3 / "summary.json"}
    inputs = {name: on_s3 / f"{name}.csv" for name in ("ratings", "posts")}
    inputs |= {"max_bad_rows": 1, "bad_rows_dir": on_s3 / "bad"}
    assert main(arguments("train", model="mf", rank=5, sweeps=6, **inputs, **common)) == 0
    assert main(arguments("score", top_k=1, output=on_s3 / "lists", **common)) == 0

    lists = pd.read_parquet((on_s3 / "lists").path, filesystem=on_s3.fs)
    assert len(lists) == json.loads(common["summary"].read_text())["metrics"]["rows"] == 44
    # Those who only post get an item of their topic.
    posters = lists[lists.basis == "posts"].astype({"user_id": int, "item_id": int})
    assert list((posters.user_id + posters.item_id) % 2) == [0] * 4
    (listed,) = (on_s3 / "bad").iterdir()
    assert "oops" in listed.read_text()
    # A version is held until nothing refers to it.
    gc.collect()
    assert not [name for name in file_names(on_s3) if "_unfinished" in name or "_scratch" in name]


def test_tasks_copy_and_check_a_large_folder(spark, on_s3, tmp_path, monkeypatch):
    for name in "abc":
        (tmp_path / name).write_text(name * 10)
    seal(tmp_path, lambda *_: pytest.fail("a small folder needs no Spark job"))
    monkeypatch.setattr(bulk, "TASK_BYTES", 20)
    shares = []

    def spread(function, tasks):
        shares.append(tasks)
        return run_tasks(spark, function, tasks)

    bulk.copy_folder(tmp_path, on_s3, spread)
    assert damage(on_s3) is None
    (on_s3 / "c").write_text("x" * 10)
    assert damage(on_s3, spread=spread) == "c has changed since it was written"
    assert shares == [[["a", "b"], ["c"], ["checksums.json"]], [["a", "b"], ["c"]]]


def test_an_executor_downloads_a_file_once_and_drops_it_when_idle(spark, with_folders):
    def read(path, _):
        with local_copy(path) as copy:
            mapped = np.memmap(copy, np.uint8, "r")
        return mapped.tobytes()

    def read_much_later(_):
        def downloads():
            folders = os.environ["SPARK_LOCAL_DIRS"].split(",")
            return [entry for each in folders for entry in os.scandir(each) if "xmf-" in entry.name]

        for entry in downloads():
            os.utime(entry, (0, 0))
        read(with_folders / "next", None)
        return [entry.stat().st_size for entry in downloads()]

    with_folders.mkdir()
    (with_folders / "first").write_bytes(b"first")
    (with_folders / "next").write_bytes(b"next")
    assert run_tasks(spark, partial(read, with_folders / "first"), range(2)) == [b"first"] * 2
    (with_folders / "first").unlink()
    assert run_tasks(spark, partial(read, with_folders / "first"), [0]) == [b"first"]
    (sizes,) = run_tasks(spark, read_much_later, [0])
    assert list(filter(None, sizes)) == [len("next")]


@pytest.mark.parametrize("uri", ["ftp://me:hunter2@host/a.csv", "https://host/a.csv?Sig=hunter2"])
def test_the_secret_of_an_input_reaches_no_record_or_message(uri):
    log = RunLog()
    log.warn(f"{uri}: no rows.")
    for shown in (InputSettings(ratings=uri).model_dump(mode="json")["ratings"], *log.warnings):
        assert "host/a.csv" in shown
        assert "hunter2" not in shown
