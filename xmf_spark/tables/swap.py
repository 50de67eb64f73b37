"""Replacing a folder as a whole, and only a folder that xmf wrote."""

import ctypes
import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xmf_spark import remote
from xmf_spark.disk import (
    entries,
    is_directory,
    is_remote,
    path_exists,
    remove_tree,
    sync,
)
from xmf_spark.errors import InputError
from xmf_spark.locks import Lock
from xmf_spark.tables import remote_swap

# Lists the files that xmf wrote. Spark and pandas pass over names that start with an underscore.
MARKER = "_xmf-output.json"
_WORK_PREFIX = "_unfinished-output-"
_CURRENT_FOLDER = -100
_EXCHANGE = 2


def check_replaceable(target: Path) -> None:
    if is_remote(target):
        if target.parent == target or not target.name:
            raise InputError(f"{target} can't be replaced. Name a folder inside it.")
        remote.check_writable(target.parent)
        remote.check_access(target)
        with Lock(target):
            _checked_names(target)
        return
    nearest = next(folder for folder in target.parents if path_exists(folder))
    if not is_directory(nearest) or not os.access(nearest, os.W_OK):
        raise InputError(
            f"{target} can't be written: {nearest} is not a folder that you may write."
        )
    if not path_exists(target):
        return
    if not is_directory(target):
        raise InputError(f"{target} is a file that xmf did not write. Choose another output path.")
    _check_own(target, _foreign_names(target))
    if target == Path.cwd() or target.is_mount():
        raise InputError(f"{target} is in use and can't be replaced. Name a folder inside it.")


def _check_own(target: Path, foreign: list[str]) -> None:
    if foreign:
        raise InputError(
            f"{target} holds {foreign[0]}, which xmf did not write. Move it, or choose another "
            "output path."
        )


def _own_names(folder: Path) -> set[str]:
    try:
        return {MARKER, *json.loads((folder / MARKER).read_text("utf-8"))["files"]}
    except OSError, ValueError, LookupError, TypeError:
        return set()


def _checked_names(folder: Path) -> list[str]:
    """The files of a folder at a URI, whose lock the caller has, if xmf wrote them all."""
    own = remote_swap.names_in_play(folder) or _own_names(folder)
    names = [path.name for path in entries(folder) if path.name != remote.LEASES]
    _check_own(folder, [name for name in names if name not in own])
    return names


def _foreign_names(folder: Path) -> list[str]:
    while True:
        before = folder.stat()
        own = _own_names(folder)
        foreign = [path.name for path in entries(folder) if path.name not in own]
        after = folder.stat()
        # Another run may have swapped its output in between the marker and the listing.
        if (before.st_ino, before.st_ctime_ns) == (after.st_ino, after.st_ctime_ns):
            return foreign


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a folder; it becomes `target` once the block ends well."""
    if is_remote(target):
        remote.check_access(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target)
    check_replaceable(target)
    work = target.with_name(f"{_WORK_PREFIX}{uuid.uuid4().hex}")
    work.mkdir()
    with Lock(work / "lock"):
        try:
            # Written under the lock: whoever finds this file and a free lock knows the run is dead.
            (work / "target").write_text(target.name, "utf-8")
            draft = work / "new"
            yield draft
            names = [path.name for path in entries(draft)]
            (draft / MARKER).write_text(json.dumps({"files": names}), "utf-8")
            _publish(draft, target)
        finally:
            _clear(work, target)


def _publish(draft: Path, target: Path) -> None:
    if is_remote(target):
        with Lock(target):
            remote_swap.swap(draft, target, _checked_names(target))
        return
    for path in (*draft.iterdir(), draft):
        sync(path)
    check_replaceable(target)
    _swap(draft, target, draft.with_name("old"))
    sync(target.parent)


def _swap(draft: Path, target: Path, aside: Path) -> None:
    try:
        draft.rename(target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if not _exchange(draft, target):
            target.rename(aside)
            draft.rename(target)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two paths atomically. False where the file system can't, as on NFS."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "renameat2"):
        here = _CURRENT_FOLDER
        return not libc.renameat2(here, bytes(one), here, bytes(other), _EXCHANGE)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(bytes(one), bytes(other), _EXCHANGE)


def _clear(work: Path, target: Path) -> None:
    if is_remote(target):
        with Lock(target):
            remote_swap.finish(work / "new", target)
    elif path_exists(work / "old") and not path_exists(target):
        (work / "old").rename(target)
    # The data goes first: after a kill, the next run knows this folder by its small files.
    for folder in (work / "new", work / "attempts", work / "old", work):
        remove_tree(folder)


def _clear_abandoned(target: Path) -> None:
    for work in target.parent.glob(f"{_WORK_PREFIX}*"):
        with suppress(OSError):
            if (work / "target").read_text("utf-8") == target.name:
                with Lock(work / "lock", wait=False):
                    _clear(work, target)
