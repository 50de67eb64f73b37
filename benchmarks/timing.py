"""Timing rivals side by side, and watching their memory."""

import os
import statistics
import threading
import time
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil

Rivals = dict[str, Callable[[], object]]

THREADS = os.cpu_count() or 1
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_bytes: int


def family(root: psutil.Process) -> set[psutil.Process]:
    return {root, *root.children(recursive=True)}


def resident_bytes(root: psutil.Process, without: Set[psutil.Process] = frozenset()) -> int:
    """Of a process and all that it started. Shared libraries count once for each that uses them."""
    total = 0
    for process in family(root) - without:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


class Peak:
    """The highest value of `reading` during a `with` block. By default, this program's memory."""

    def __init__(
        self,
        reading: Callable[[], int] = lambda: resident_bytes(psutil.Process()),
        every: float = _SAMPLE_SECONDS,
    ) -> None:
        self.value, self._reading, self._done = 0, reading, threading.Event()
        self._every = every
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while True:
            with suppress(psutil.Error):
                self.value = max(self.value, self._reading())
            if self._done.wait(self._every):
                return


def measured(run: Callable[[], object], without: Set[psutil.Process] = frozenset()) -> Measure:
    with Peak(lambda: resident_bytes(psutil.Process(), without)) as peak:
        started = time.perf_counter()
        run()
        seconds = time.perf_counter() - started
    return Measure(seconds, peak.value)


def race(rivals: Rivals, repeats: int, warm_up: Rivals | None = None) -> dict[str, Measure]:
    """Run the rivals in turn, after one untimed round that warms the JVM and the workers."""
    for run in (rivals if warm_up is None else warm_up).values():
        run()
    rounds = [{name: measured(run) for name, run in rivals.items()} for _ in range(repeats)]
    return {
        name: Measure(
            statistics.median(each[name].seconds for each in rounds),
            max(each[name].peak_bytes for each in rounds),
        )
        for name in rivals
    }


def report(work: str, measures: dict[str, Measure], peer: str) -> None:
    """A line for each rival, with how many times as fast as `peer` it was."""
    print(work)
    for name, own in measures.items():
        ratio = "" if name == peer else f"  {measures[peer].seconds / own.seconds:.1f}x"
        print(f"  {name:<32}{own.seconds:9.2f} s {own.peak_bytes / 1e9:6.2f} GB{ratio}", flush=True)
