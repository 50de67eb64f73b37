"""Nights of training with the store's real code, and a few bytes in place of each model."""

import os
import time
from functools import partial

from xmf_spark.runlog import RunLog
from xmf_spark.store.files import whole_folder
from xmf_spark.store.pruning import prune
from xmf_spark.store.version_record import DomainRecord
from xmf_spark.store.versions import Store
from xmf_spark.workflows.publish import Fitted, publish_if_sound, tidy

METRICS = {
    "ratings": 100_000,
    "rating_sd": 1.0,
    "posts": None,
    "raters_with_posts": 0,
    "validation_rmse": 0.85,
    "biases_rmse": 0.9,
}
PARTS = ("users.parquet", "factors.safetensors")


def train(store, *domains, content="x", encoder=None, model="bayes", force=False, **metrics):
    """Add a version, publish it if it is sound, and prune as the job does. Return its log."""
    log, records = RunLog(), {}
    with store.workspace() as workspace:
        if encoder:
            embed(store, encoder)
        for number, name in enumerate(domains):
            own = METRICS | metrics if number == 0 else METRICS
            records[name] = DomainRecord(f"domain-{number}", encoder and key(encoder), False, own)
            with whole_folder(workspace / "version" / records[name].folder) as draft:
                for part in PARTS:
                    (draft / part).write_text(content)
        fitted = Fitted(workspace / "version", records, ())
        origin = {"settings": {"model": model, "on_topic": False}}
        log.refusal = publish_if_sound(store, fitted, {}, origin, force, log)
    tidy(partial(prune, store, 30, domains=domains), log)
    return log


def key(letter):
    return letter * 16


def embed(store, letter):
    folder = store.encoders_folder / key(letter)
    if not folder.exists():
        with whole_folder(folder) as draft:
            (draft / "encoder.json").write_text("{}")
            (draft / "sdae.safetensors").write_text(letter)
    # The file system's clock is coarse, and which encoder came last must be plain.
    time.sleep(0.01)
    return folder


def contents(store):
    """What each domain's current model holds. Opening it checks every byte."""
    return {
        model.name: {(model.path / part).read_text() for part in PARTS}
        for model in Store(store.root).open(())
    }


def names(store):
    return [version.name for version in store.versions()]


def encoders(store):
    return "".join(sorted(path.name[0] for path in store.encoders_folder.iterdir()))


def age(store, days):
    """Let `days` pass."""
    for path in store.root.rglob("*"):
        then = path.stat().st_mtime_ns - days * 86_400 * 10**9
        os.utime(path, ns=(then, then))
