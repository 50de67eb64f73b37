"""Locks at a URI, where nothing tells that a process has died: files that their owner renews.

A process writes its lease, and then lists the others. Of two that do so at once, at least one
sees the other and steps back. Ages go by the storage's clock, so machines' clocks may differ.
"""

import random
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from xmf_spark import remote
from xmf_spark.errors import XmfError

LAPSE_SECONDS = 180.0
_RENEWALS_PER_LAPSE = 12
_SHARED, _SOLE = "shared", "sole"
_HELD: set[Lease] = set()


class Lease:
    def __init__(self, path: Path, is_shared: bool) -> None:
        self._path, self._is_shared = path, is_shared
        kind = _SHARED if is_shared else _SOLE
        self._file = path.parent / remote.LEASES / f"{path.name}.{kind}.{uuid.uuid4().hex}"
        self._ended = threading.Event()
        self._renewed = 0.0
        self._is_lost = False

    def take(self, wait: bool) -> bool:
        pause = 0.05
        while not self._try():
            if not wait:
                return False
            time.sleep(random.uniform(0, pause))
            pause = min(2 * pause, LAPSE_SECONDS / 60)
        _HELD.add(self)
        threading.Thread(target=self._keep, daemon=True).start()
        return True

    def end(self) -> None:
        _HELD.discard(self)
        self._ended.set()
        self._withdraw()

    def _try(self) -> bool:
        self._renewed = time.time()
        remote.put_bytes(self._file)
        is_free = False
        try:
            is_free = not any(map(self._clashes, self._live_names()))
        finally:
            if not is_free:
                self._withdraw()
        return is_free

    def _live_names(self) -> list[str]:
        leases = remote.listing(self._file.parent)
        if (own := leases.pop(self._file.name, None)) is None:
            raise OSError("a file that was just written is not listed, so locks would not hold")
        for name in [n for n in leases if own.st_mtime - leases[n].st_mtime > LAPSE_SECONDS]:
            # Should its owner be alive after all, this is how it finds out.
            remote.remove_file(self._file.with_name(name))
            del leases[name]
        return list(leases)

    def _clashes(self, name: str) -> bool:
        kinds = (_SOLE,) if self._is_shared else (_SOLE, _SHARED)
        return name.rpartition(".")[0] in (f"{self._path.name}.{kind}" for kind in kinds)

    def _keep(self) -> None:
        while not self._ended.wait(LAPSE_SECONDS / _RENEWALS_PER_LAPSE):
            # The next renewal may work, and `confirm_leases` is there if none does.
            with suppress(Exception):
                self._renew()
            if self._ended.is_set():
                self._withdraw()

    def _renew(self) -> None:
        now = time.time()
        self._is_lost = self._is_lost or self._file.name not in remote.listing(self._file.parent)
        if not self._is_lost:
            remote.put_bytes(self._file)
            self._renewed = now

    def _withdraw(self) -> None:
        # If this fails, the lease lapses.
        with suppress(Exception):
            remote.remove_file(self._file)

    def confirm(self) -> None:
        if time.time() - self._renewed > LAPSE_SECONDS / 2:
            self._renew()
        if self._is_lost:
            raise XmfError(
                f"This run was out of touch with {self._path.parent} for so long that another "
                "took it for dead. Run it again."
            )


def confirm_leases() -> None:
    """Call before changing what others rely on: a run that was taken for dead must not go on."""
    for lease in list(_HELD):
        lease.confirm()
