"""Stages and results, drawn live on a terminal or logged as plain lines."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from xmf_spark.escaping import escape_line
from xmf_spark.runlog import Display

_TITLE_WIDTH = 44
_BAR_WIDTH = 16


class PlainDisplay(Display):
    """A line when a stage starts, so that a log shows where a job is, and one when it ends."""

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        started = time.perf_counter()
        self.say(f"{title} ...")
        yield
        self.say(f"  done in {time.perf_counter() - started:.1f} s")

    def say(self, message: str) -> None:
        print(escape_line(message), flush=True)


class LiveDisplay(Display):
    """One moving line for the current stage. `task_counts` gives Spark's (done, total)."""

    def __init__(self, console: Console, task_counts: Callable[[], tuple[int, int]]) -> None:
        self._console = console
        self._task_counts = task_counts

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        started = time.perf_counter()
        spinner = Spinner("dots", style="cyan")

        def running() -> RenderableType:
            return _line(spinner, title, time.perf_counter() - started, *self._bar())

        with Live(console=self._console, get_renderable=running, transient=True):
            yield
        self._console.print(_line(Text("✓", "green"), title, time.perf_counter() - started))

    def say(self, message: str) -> None:
        # Unwrapped, so that a command can be copied whole.
        self._console.print(Text(escape_line(message)), soft_wrap=True)

    def _bar(self) -> list[RenderableType]:
        # A Spark that has died is the job's to report, not the drawing thread's.
        with suppress(Exception):
            done, total = self._task_counts()
            if total > 1:
                return [ProgressBar(total, done, _BAR_WIDTH), Text(f"{done}/{total}", "dim")]
        return []


def _line(mark: RenderableType, title: str, seconds: float, *more: RenderableType) -> Table:
    line, title = Table.grid(padding=(0, 1)), escape_line(title)
    line.add_row(mark, Text(title.ljust(_TITLE_WIDTH)), Text(f"{seconds:5.1f} s", "dim"), *more)
    return line
