import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from tests.store import toy
from tests.uris import nights
from xmf_spark import leases, remote
from xmf_spark.disk import entries, file_names, path_at
from xmf_spark.errors import InputError, XmfError
from xmf_spark.locks import Lock
from xmf_spark.store.bulk import copy_folder
from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.files import whole_folder, write_json
from xmf_spark.store.pruning import prune
from xmf_spark.store.versions import Store
from xmf_spark.store.workspace import workspace
from xmf_spark.tables.remote_swap import NOTICE
from xmf_spark.tables.swap import replacing


def test_a_death_leaves_a_whole_version_and_scores_that_are_whole_or_say_so(with_folders):
    seen = []
    for step in itertools.count(0, 7):
        seen.append(nights.state_after_death(with_folders / str(step), step))
        if seen[-1] == ("new", "new"):
            break
    phases = [state for state, _ in itertools.groupby(seen)]
    assert phases == [("old", "old"), ("new", "old"), ("new", None), ("new", "new")]


@pytest.mark.parametrize(
    ("start_pattern", "expected"),
    [
        ("copy_object.*store/versions/", ("old", "old")),
        ("delete_object.*store/versions/[^_].*parquet", ("new", "old")),
        (f"put_object.*{NOTICE}", ("new", None)),
    ],
    ids=["adding a version", "pruning", "replacing an output"],
)
def test_a_crash_on_s3_leaves_a_complete_version(on_s3, start_pattern, expected):
    """S3 is too slow for a crash at every step, so each multi-request change gets one."""
    assert nights.state_after_death(on_s3, 1, start_pattern) == expected


def test_an_output_that_is_half_replaced_cannot_be_read(spark, tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / NOTICE).write_text("{}")
    with pytest.raises(ValueError, match="INCOMPLETE"):
        pd.read_parquet(tmp_path)
    with pytest.raises(Exception, match="INCOMPLETE"):
        spark.read.text(str(tmp_path)).collect()


def test_runs_at_once_lose_nothing(with_folders):
    def train_twice(domain):
        return [toy.train(Store(with_folders), domain).version for _ in range(2)]

    with ThreadPoolExecutor() as pool:
        one, other, books = pool.map(train_twice, ["movie", "movie", "book"])
    assert Store(with_folders).history() == {"movie": sorted(one + other), "book": books}


def test_pruning_spares_what_is_in_use_and_what_xmf_did_not_write(on_s3):
    store = Store(on_s3)
    old = toy.train(store, "movie", encoder="a").version
    scoring = store.open(())
    toy.train(store, "movie")
    assert "running job" in prune(store, 0, keep=0).spared[0]
    del scoring
    (store.encoders_folder / toy.key("a") / "notes.txt").write_text("mine")
    pruned = prune(store, 0, keep=0)
    assert (pruned.versions, pruned.encoders) == ([old], [])
    assert "notes.txt" in pruned.spared[0]
    assert not (store.versions_folder / old).exists()


def test_a_store_can_be_copied_between_a_disk_and_a_uri(with_folders, tmp_path):
    there, here = Store(with_folders), Store(tmp_path / "here")
    toy.train(here, "movie", content="1", encoder="a")
    copy_folder(here.root, there.root)
    toy.train(there, "book", content="2")
    assert toy.contents(Store(tmp_path / "far")) == {"movie": {"1"}, "book": {"2"}}


def test_of_twins_the_first_folder_stays_unmixed(place):
    with whole_folder(place / "made") as late:
        (late / "late").write_text("late")
        with whole_folder(place / "made") as first:
            (first / "first").write_text("first")
    assert file_names(place) == ["made/first"]


def test_an_output_with_a_foreign_file_is_left_alone(place):
    nights.publish(place / "out", "old")
    with pytest.raises(InputError, match="holds notes"), replacing(place / "out") as draft:
        draft.mkdir()
        (place / "out" / "notes").write_text("mine")
    (place / "out" / "notes").unlink()
    assert nights.scores(place / "out") == "old"


def test_a_live_run_keeps_its_scratch_and_a_dead_one_loses_it(with_folders, monkeypatch):
    monkeypatch.setattr(leases, "LAPSE_SECONDS", 1.0)
    dead = with_folders / f"xmf-run-{'0' * 32}"
    remote.put_bytes(dead / "data")
    remote.put_bytes(with_folders / remote.LEASES / f"{dead.name}.lock.sole.0")
    with workspace(with_folders) as live:
        assert dead.exists()
        time.sleep(1.1)
        with workspace(with_folders):
            assert (live.exists(), dead.exists()) == (True, False)


def test_a_run_that_was_taken_for_dead_changes_nothing_more(with_folders, monkeypatch):
    with Lock(with_folders / "lock"):
        entries(with_folders / remote.LEASES)[0].unlink()
        monkeypatch.setattr(leases, "LAPSE_SECONDS", 0.0)
        with pytest.raises(XmfError, match="took it for dead"):
            write_json(with_folders / "xmf-store.json", {})
    assert file_names(with_folders) == []


def test_what_another_process_writes_is_seen_at_once(on_s3):
    (on_s3 / "one").write_bytes(b"")
    assert file_names(on_s3) == ["one"]
    type(on_s3.fs)(skip_instance_cache=True).pipe_file((on_s3 / "two").path, b"")
    assert file_names(on_s3) == ["one", "two"]


@pytest.mark.parametrize(
    ("store", "message"),
    [
        ("s3://no-such-bucket/store", "no such bucket"),
        ("s3://key:a/hunter2@bucket/store", "through the environment"),
        ("s3://bucket/st*re", "can't have *"),
        ("nonesuch://bucket/store", "can't be opened"),
        ("memory://store", "other processes"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_plainly(xmf, bucket, store, message):
    status, printed = xmf(f"models --store {store}")
    assert (status, printed.count("\n")) == (2, 1)
    assert message in printed
    assert "hunter2" not in printed
    assert not path_at(bucket).fs.exists("no-such-bucket")


def test_a_failed_request_does_not_call_an_encoder_damaged(with_folders):
    encoder = StoredEncoder("key", with_folders)
    with pytest.raises(InputError, match="missing or damaged"):
        encoder.record()
    # A symbolic link to itself fails with an I/O error, and not as a missing file.
    with_folders.mkdir(parents=True, exist_ok=True)
    Path(with_folders.path, "encoder.json").symlink_to("encoder.json")
    with pytest.raises(OSError, match="symbolic links"):
        encoder.record()


def test_a_path_on_hdfs_can_be_taken_apart():
    store = path_at("hdfs:///xmf/store")
    assert (store.name, store.parent.path, store.with_suffix(".lock").name) == (
        "store",
        "/xmf",
        "store.lock",
    )
