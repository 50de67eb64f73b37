"""Toy nights at a URI, and their sudden end."""

import itertools
import re
from contextlib import contextmanager, suppress

import pytest

from tests.store import toy
from xmf_spark import leases, remote
from xmf_spark.disk import entries, file_names
from xmf_spark.errors import InputError, TransientStorageError
from xmf_spark.store.pruning import prune
from xmf_spark.store.seals import damage
from xmf_spark.store.versions import Store
from xmf_spark.tables.remote_swap import NOTICE
from xmf_spark.tables.swap import replacing


class Dead(Exception):
    pass


def night(folder, content, encoder):
    store = Store(folder / "store")
    toy.train(store, "movie", content=content, encoder=encoder)
    prune(store, 0, keep=0)
    publish(folder / "scores", content)


def publish(target, content):
    with replacing(target) as draft:
        draft.mkdir()
        for name in ("same", f"own-{content}"):
            (draft / name).write_text(content)


def scores(target):
    """What an output holds, once it is seen to be whole; or None if it says that it is not."""
    names = {path.name for path in entries(target)}
    if NOTICE in names:
        return None
    content = (target / "same").read_text()
    assert names == {"same", f"own-{content}", "_xmf-output.json"}
    assert (target / f"own-{content}").read_text() == content
    return content


@contextmanager
def dying_at(step, folder, start_pattern=""):
    """From its `step`th change on, nothing that the block does reaches the storage.

    Changes are counted from the first one whose arguments match `start_pattern`.
    """
    steps = itertools.count()
    is_counting = False
    kind = type(folder.fs)

    def mortal(method, is_change):
        def call(self, *arguments, **options):
            nonlocal is_counting
            if is_change(*arguments):
                is_counting = is_counting or bool(re.search(start_pattern, f"{arguments}{options}"))
                if is_counting and next(steps) >= step:
                    raise Dead
            return method(self, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Dead, InputError, TransientStorageError):
        if remote.is_object_store(folder):
            reads = ("get", "head", "list")
            # Open files write through `call_s3`, which wraps the original `_call_s3`.
            for name in ("_call_s3", "call_s3"):
                call = mortal(getattr(kind, name), lambda verb, *_: not verb.startswith(reads))
                patch.setattr(kind, name, call)
        else:
            for name in ("pipe_file", "put_file", "mv", "rm", "rm_file", "mkdir"):
                patch.setattr(kind, name, mortal(getattr(kind, name), lambda *_: True))
        yield
    # Time passes, and the dead run's leases lapse.
    for name in file_names(folder):
        if remote.LEASES in name:
            remote.remove_file(folder / name)
    assert not leases._HELD


def state_after_death(folder, step, start_pattern=""):
    """What the model and the scores hold. The next night must then succeed and clear up."""
    night(folder, "old", "a")
    with dying_at(step, folder, start_pattern):
        night(folder, "new", "b")
    store = Store(folder / "store")
    (model,) = toy.contents(store)["movie"]
    for version in store.versions():
        encoder = store.open((), version.name)[0].record.encoder
        assert damage(store.encoders_folder / encoder) is None
    state = model, scores(folder / "scores")
    with pytest.raises(Dead), replacing(folder / "scores"):
        raise Dead
    # Even a run that fails completes the swap that the dead one began.
    assert scores(folder / "scores") == (state[1] or "new")
    night(folder, "rerun", "b")
    assert (toy.contents(store), scores(folder / "scores")) == ({"movie": {"rerun"}}, "rerun")
    names = file_names(folder)
    assert not [name for name in names if (folder / name).read_text() in ("old", "new", "a")]
    assert not [name for name in names if name.startswith("store/_scratch")]
    return state
