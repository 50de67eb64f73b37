import errno
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import time

import pytest

from tests.store import toy, victims
from xmf_spark.store.pruning import prune
from xmf_spark.store.seals import damage
from xmf_spark.store.version_record import DomainRecord
from xmf_spark.store.versions import Store

# Forked from a server that has done the imports, a process starts in milliseconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["pytest", "xmf_spark.workflows.publish", "tests.store.victims"])


def started(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(120)
    return process.exitcode


def whole_state(folder):
    """What the models and the scores hold, once each is seen to come from a single night."""
    store = Store(folder / "store")
    (model,) = set.union(*toy.contents(store).values())
    for version in store.versions():
        assert len(store.open((), version.name)) == 2
    assert damage(store.encoders_folder / store.open(())[0].record.encoder) is None
    (scores,) = {(folder / "scores" / name).read_text() for name in ("movie", "book")}
    return model, scores


def rerun_succeeds_and_clears_up(folder):
    victims.night(folder, "rerun", encoder="b")
    assert whole_state(folder) == ("rerun", "rerun")
    files = (path for path in folder.rglob("*") if path.is_file())
    assert not [path for path in files if path.read_text().startswith(("old", "new", " "))]


@pytest.fixture
def last_night(tmp_path):
    victims.night(tmp_path / "last", "old")
    return tmp_path / "last"


def test_a_kill_before_any_step_leaves_a_whole_version_and_whole_scores(last_night, tmp_path):
    seen = []
    for step in itertools.count():
        folder = shutil.copytree(last_night, tmp_path / str(step))
        status = status_of(started(victims.night_killed_at, step, folder))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        seen.append(whole_state(folder))
        rerun_succeeds_and_clears_up(folder)
    phases = [state for state, _ in itertools.groupby(seen)]
    assert phases == [("old", "old"), ("new", "old"), ("new", "new")]


def test_kills_at_random_moments_do_the_same(last_night):
    pauses = random.Random(0)
    for _ in range(12):
        heard, told = PROCESSES.Pipe()
        process = started(victims.nights_without_end, last_night, told)
        assert heard.poll(120)
        time.sleep(pauses.uniform(0, 0.2))
        process.kill()
        assert status_of(process) == -signal.SIGKILL
        whole_state(last_night)
    rerun_succeeds_and_clears_up(last_night)


@pytest.mark.parametrize("size", [0, 100, 200, 500])
def test_a_full_disk_leaves_the_last_version_and_scores(last_night, size):
    assert status_of(started(victims.night_with_little_room, size, last_night)) == errno.EFBIG
    assert whole_state(last_night) == ("old", "old")
    rerun_succeeds_and_clears_up(last_night)


def test_runs_at_once_on_the_same_and_on_other_domains_lose_nothing(store):
    runs = {"a": "movie", "b": "movie", "c": "book", "d": "music"}
    start = PROCESSES.Barrier(len(runs))
    processes = [started(victims.train_often, store.root, runs[n], n, start) for n in runs]
    assert [status_of(process) for process in processes] == [0] * len(runs)
    models = [store.open((), name)[0] for name in toy.names(store)]
    written = sorted((model.path / toy.PARTS[0]).read_text() for model in models)
    assert written == [f"{name} {number}" for name in runs for number in range(6)]
    assert store.history() == {
        domain: [model.version for model in models if model.name == domain]
        for domain in runs.values()
    }


def test_scoring_never_meets_a_version_that_is_being_replaced_and_pruned(store):
    toy.train(store, "movie")
    start, stop = PROCESSES.Barrier(2), PROCESSES.Event()
    scoring = started(victims.score_often, store.root, start, stop)
    start.wait(120)
    for number in range(25):
        toy.train(store, "movie", content=str(number))
        prune(store, 0, keep=0)
    stop.set()
    assert status_of(scoring) == 0


def test_a_version_is_on_the_disk_before_anything_points_to_it(store, monkeypatch):
    synced, fsync = [], os.fsync

    def record(descriptor):
        if not store.current():
            synced.append(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    toy.train(store, "movie", encoder="a")
    needed = [store.root / "xmf-store.json", store.versions_folder, store.encoders_folder]
    needed += [*store.versions_folder.rglob("*"), *store.encoders_folder.rglob("*")]
    assert [path for path in needed if path.stat().st_ino not in synced] == []


def test_what_a_killed_task_left_is_not_published(tmp_path):
    store, draft = Store(tmp_path), tmp_path / "draft"
    for name in ("domain-0", f"_unfinished-{'0' * 32}"):
        (draft / name).mkdir(parents=True)
        (draft / name / "users.parquet").write_text("x")
    version = store.add(draft, {"movie": DomainRecord("domain-0", None, False, {})}, {})
    assert [path.name for path in (store.versions_folder / version).glob("*/")] == ["domain-0"]
