"""The store's promises, kept by the real jobs on Spark."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version as package_version
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest

from tests.workflows.jobs import run
from xmf_spark.models.fitting import Tuning
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.files import read_json
from xmf_spark.workflows import train as training

pytestmark = pytest.mark.usefixtures("spark")
USERS = [f"member{number:02}" for number in range(20)]
WORDS = ["rocket", "garden", "violin", "harbour", "winter"]
TRAIN = "train --domain movie --ratings ratings.parquet --model mf --rank 4 --sweeps 3"


def write_tables(folder, users):
    ratings = [
        (user, f"film{item}", 1 + (number + item * item) % 5)
        for number, user in enumerate(users)
        for item in range(12)
        if (number + item) % 4
    ]
    pd.DataFrame(ratings, columns=["user_id", "item_id", "rating"]).to_parquet(
        folder / "ratings.parquet"
    )
    posts = {"user_id": users, "text": [" ".join(WORDS[n % 4 :]) for n in range(len(users))]}
    pd.DataFrame(posts).to_parquet(folder / "posts.parquet")


@pytest.fixture(scope="module")
def first_night(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-night")
    write_tables(folder, USERS)
    options = {"store": folder / "xmf-store", "domain": "movie"}
    run("train", folder, ratings=folder / "ratings.parquet", model="mf", rank=4, **options)
    run("score", folder, output=folder / "xmf-scores", **options)
    return folder


@pytest.fixture
def before(first_night, tmp_path, store):
    """The current versions, in a copy of the first night's folder."""
    shutil.copytree(first_night, tmp_path, dirs_exist_ok=True)
    return store.current()


def test_a_cut_export_is_held_with_status_3_and_a_summary(xmf, store, before):
    write_tables(Path(), USERS[:5])
    status, printed = xmf(f"{TRAIN} --summary run.json")
    summary = read_json(Path("run.json"))
    assert (status, summary["exit_status"], store.current()) == (3, 3, before)
    assert f"models publish {summary['version']}" in printed and "Next:" not in printed
    assert summary["rows"]["ratings"]["kept"] == 45
    assert "45 ratings, and the current model has 180" in printed

    old, new = (
        json.loads(xmf(f"models show {v}")[1]) for v in (before["movie"], summary["version"])
    )
    assert old["fingerprints"]["ratings"] != new["fingerprints"]["ratings"]
    assert (new["settings"]["sweeps"], new["rows"]["ratings"]["read"]) == (3, 45)
    assert new["packages"]["pyspark"] == package_version("pyspark")

    assert xmf(f"{TRAIN} --force")[0] == 0
    assert store.current()["movie"] > summary["version"]


def test_a_domain_that_the_export_has_lost_is_named(xmf, store, before):
    ratings = pd.read_parquet("ratings.parquet")
    train = TRAIN.replace("--domain movie", "--domain all")
    ratings.assign(domain="book").to_parquet("ratings.parquet")
    # The movies came from another path.
    assert "Warning" not in xmf(train)[1]
    ratings.assign(domain="movie").to_parquet("ratings.parquet")
    status, printed = xmf(train)
    assert status == 0
    assert "Warning: book: ratings.parquet no longer has its ratings" in printed


@pytest.mark.parametrize(
    ("choice", "status"), [("", 3), ("--model bayes", 3), ("--preset paper", 0)]
)
def test_a_bad_model_is_held_unless_it_is_one_of_the_papers(
    xmf, before, monkeypatch, choice, status
):
    def solve_badly(spark, sources, tunings, model, seed, draft, placement):
        # No input is known to make a tuned model fail, so its measured error is replaced.
        (stored,) = training.Store.at("xmf-store").open(())
        shutil.copytree(stored.path, draft / stored.record.folder)
        metrics = stored.record.metrics | {"validation_rmse": 9.0}
        return {"movie": replace(stored.record, metrics=metrics)}

    monkeypatch.setattr(training, "tune_domains", lambda *_: [Tuning()])
    monkeypatch.setattr(training, "solve_domains", solve_badly)
    result, printed = xmf(f"train --domain movie --ratings ratings.parquet {choice}")
    assert result == status
    assert "movie: its validation RMSE is 9.0000" in printed


def holders(user, store):
    """The versions, encoders and caches that name the user."""
    found = set()
    for path in (path for path in store.root.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content = str(pq.read_table(path).to_pylist()).encode()
        if user.encode() in content:
            found.add("/".join(path.relative_to(store.root).parts[:2]))
    return found


def test_a_removed_user_stays_only_in_old_versions_until_they_are_pruned(xmf, store, before):
    text = "--posts posts.parquet --sdae-epochs 1"
    assert xmf(f"embed {text}")[0] == 0
    (waiting,) = store.encoders_folder.iterdir()
    assert f"encoders/{waiting.name}" in holders(USERS[-1], store)

    write_tables(Path(), USERS[:-1])
    assert xmf(f"{TRAIN} {text}")[0] == 0
    assert holders(USERS[-1], store) == {f"versions/{before['movie']}"}
    assert xmf("models prune --keep 0")[0] == 0
    assert not holders(USERS[-1], store)

    # Silent damage to an encoder must not reach the next version.
    (network,) = store.encoders_folder.glob("*/sdae.safetensors")
    sound = network.read_bytes()
    network.write_bytes(sound[:-4] + b"oops")
    assert xmf("models show")[0] == 2
    status, printed = xmf(f"{TRAIN} {text}")
    assert (status, network.read_bytes()) == (0, sound)
    assert "made again" in printed

    # Nor must damage to its description stop the job, or a repair cost a file of the user's.
    network.with_name("encoder.json").write_text("{")
    (notes := network.with_name("notes.txt")).touch()
    status, printed = xmf(f"embed {text}")
    assert (status, notes.exists(), "notes.txt" in printed) == (2, True, True)
    notes.unlink()
    assert xmf(f"embed {text}")[0] == 0
    assert xmf("models show")[0] == 0


def test_a_purge_fails_until_a_domain_that_left_the_export_is_retired(xmf, store):
    train = TRAIN.replace("--domain movie", "--domain all") + " --force"
    purge = "models prune --domain all --keep 0 --keep-days 0"

    def export_and_train(users, domains):
        write_tables(Path(), users)
        ratings = pd.read_parquet("ratings.parquet").assign(timestamp=1_700_000_000)
        pd.concat(ratings.assign(domain=name) for name in domains).to_parquet("ratings.parquet")
        # Each export's posts have their own path, and so their own cache.
        posts = Path("posts.parquet").rename(f"posts-{len(users)}.parquet")
        assert xmf(f"{train} --posts {posts}")[0] == 0

    export_and_train(USERS, ["movie", "book"])
    export_and_train(USERS[:-1], ["movie"])
    history = store.history()
    status, printed = xmf(purge)
    assert (status, store.history(), len(store.versions())) == (2, history, 2)
    assert "models retire --domain book" in printed
    assert xmf("models retire --domain book")[0] == xmf(purge)[0] == 0
    assert list(store.current()) == ["movie"]
    assert not holders(USERS[-1], store)
    directories = sorted(name.split("/")[0] for name in holders(USERS[0], store))
    assert directories == ["encoders", "post-cache", "versions"]


def test_a_killed_train_leaves_the_last_version_and_a_rerun_succeeds(xmf, store, before):
    command = [Path(sys.executable).with_name("xmf"), *TRAIN.split(), "--summary", "summary.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
        assert any(line.startswith(b"Indexing") for line in job.stdout)
        os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == -signal.SIGKILL
    assert list(store.scratch_folder.glob("*/ratings"))
    assert not Path("summary.json").exists()
    assert store.open(())[0].version == before["movie"]
    assert xmf(TRAIN)[0] == 0
    assert store.current() != before
    assert not list(store.scratch_folder.iterdir())


@contextmanager
def files_limited(spark, size):
    """Neither Spark's JVM nor its Python workers can write a file that is larger."""
    jvm = psutil.Process(spark._jvm.ProcessHandle.current().pid())
    usual = jvm.rlimit(resource.RLIMIT_FSIZE)

    def set_limits(limits):
        for process in (jvm, *jvm.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(resource.RLIMIT_FSIZE, limits)

    set_limits((size, usual[1]))
    try:
        yield
    finally:
        set_limits(usual)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("line", [TRAIN, "score --top-k 2"])
def test_out_of_disk_is_a_plain_message_and_loses_nothing(spark, xmf, store, before, line):
    lists = pd.read_parquet("xmf-scores")
    with files_limited(spark, 500):
        status, printed = xmf(line)
    assert status == 1
    assert printed.splitlines()[-1].startswith("Error: out of disk space")
    assert "Traceback" not in printed and "java" not in printed
    assert store.open(())[0].version == before["movie"]
    pd.testing.assert_frame_equal(pd.read_parquet("xmf-scores"), lists)
    assert xmf(line)[0] == 0


def test_trainings_at_once_all_reach_the_store(spark, store, before, tmp_path):
    def train(domain):
        inputs = InputSettings(ratings=str(tmp_path / "ratings.parquet"))
        common = CommonSettings(store=str(store.root), domain=(domain,))
        model = ModelSettings(model="mf", rank=4, sweeps=3)
        return training.train(spark, inputs, TextSettings(), model, common, RunLog())

    with ThreadPoolExecutor(3) as pool:
        *movies, book = pool.map(train, ["movie", "movie", "book"])
    assert store.history() == {"movie": [before["movie"], *sorted(movies)], "book": [book]}
