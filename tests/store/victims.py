"""What the processes do that the tests kill, starve of disk or run at once."""

import itertools
import os
import resource
import signal
import sys

from tests.store import toy
from xmf_spark.store.pruning import prune
from xmf_spark.store.versions import Store
from xmf_spark.tables.swap import replacing

_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.utime", "fcntl.flock"}


def night(folder, content, encoder="a"):
    """Train two domains, prune all else, and write scores from the current models."""
    store = Store(folder / "store")
    toy.train(store, "movie", "book", content=content, encoder=encoder)
    prune(store, 0, keep=0)
    with replacing(folder / "scores") as draft:
        draft.mkdir()
        for model in store.open(()):
            (draft / model.name).write_text((model.path / toy.PARTS[0]).read_text())


def night_killed_at(step, folder):
    """Die just before the night's `step`th change to the file system."""
    steps = itertools.count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.dont_write_bytecode = True
    sys.addaudithook(watch)
    night(folder, "new", encoder="b")


def nights_without_end(folder, started):
    started.send(True)
    for number in itertools.count():
        night(folder, f"{number:8}" * 20_000, encoder=f"{number % 16:x}")


def night_with_little_room(size, folder):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        night(folder, "new" * 50, encoder="b")
    except OSError as error:
        sys.exit(error.errno)


def train_often(root, domain, name, start):
    start.wait()
    for number in range(6):
        assert not toy.train(Store(root), domain, content=f"{name} {number}").warnings


def score_often(root, start, stop):
    start.wait()
    while not stop.is_set():
        assert len(toy.contents(Store(root))["movie"]) == 1
