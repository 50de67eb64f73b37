"""Marks that something is in use, which end when their process dies.

On a mounted disk they are the system's locks. At a URI they are leases.
"""

import fcntl
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from xmf_spark.disk import explain_read_only, is_remote
from xmf_spark.leases import Lease


class Lock:
    """Keeps all others out. Its owner may take it twice."""

    def __init__(self, path: Path, wait: bool = True) -> None:
        """Without `wait`, entering a lock that another has raises `filelock.Timeout`."""
        self._path, self._wait, self._depth = path, wait, 0
        self._release: Callable[[], object] = lambda: None

    def acquire(self, blocking: bool = True) -> None:
        if not self._depth:
            with explain_read_only(self._path.parent):
                self._release = self._take(blocking)
        self._depth += 1

    def release(self) -> None:
        self._depth -= 1
        if not self._depth:
            self._release()

    def __enter__(self) -> None:
        self.acquire(self._wait)

    def __exit__(self, *_: object) -> None:
        self.release()

    def _take(self, wait: bool) -> Callable[[], object]:
        if not is_remote(self._path):
            lock = FileLock(self._path, thread_local=False)
            lock.acquire(blocking=wait)
            return lock.release
        lease = Lease(self._path, is_shared=False)
        if not lease.take(wait):
            raise Timeout(str(self._path))
        return lease.end


class Hold:
    """A shared lock on a file, until `release` is called or nothing refers to it any more.

    It needs no right to write, so a read-only store can still be scored from. At a URI it then
    holds nothing.
    """

    def __init__(self, path: Path) -> None:
        self.release: Callable[[], object]
        if is_remote(path):
            lease = Lease(path, is_shared=True)
            with suppress(OSError):
                lease.take(wait=True)
            self.release = weakref.finalize(self, lease.end)
            return
        descriptor = os.open(path, os.O_RDONLY)
        self.release = weakref.finalize(self, os.close, descriptor)
        # Where the file system has no locks, `unheld` is never true, and so nothing is removed.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A task gets None: the driver holds on its behalf.
        return type(None), ()


@contextmanager
def unheld(path: Path) -> Iterator[bool]:
    """Yield whether nobody holds the file. If so, nobody can until the block ends."""
    if is_remote(path):
        lease = Lease(path, is_shared=False)
        try:
            yield lease.take(wait=False)
        finally:
            lease.end()
        return
    # NFS gives an exclusive lock only on a file that is open for writing.
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except OSError:
            is_free = False
        yield is_free
