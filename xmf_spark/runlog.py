"""What a job did: its stages, row counts and results, for the terminal and for `--summary`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from xmf_spark.redaction import without_secrets


@dataclass(frozen=True)
class RowCounts:
    """The fate of a table's rows: `read` is `kept` plus everything in `dropped`, by reason."""

    read: int
    kept: int
    dropped: dict[str, int] = field(default_factory=dict)

    def keeping(self, kept: int, reason: str) -> RowCounts:
        """These counts after a later step has cut the rows down to `kept`."""
        if kept == self.kept:
            return self
        return RowCounts(self.read, kept, self.dropped | {reason: self.kept - kept})


class Display:
    """Where progress goes. This one is silent; the command line brings its own."""

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        """Show that the work called `title` is under way."""
        yield

    def say(self, message: str) -> None:
        """Show a line of plain text."""


@dataclass
class RunLog:
    """Collects a job's summary while the job runs."""

    display: Display = field(default_factory=Display)
    rows: dict[str, RowCounts] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)
    version: str | None = None
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def stage(self, name: str, title: str) -> Iterator[None]:
        """Time a piece of work under `name` in the summary. Stages do not nest."""
        started = time.perf_counter()
        with self.display.stage(title):
            yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - started

    def say(self, message: str) -> None:
        self.display.say(without_secrets(message))

    def warn(self, message: str) -> None:
        self.warnings.append(without_secrets(message))
        self.say(f"Warning: {message}")

    def summary(self) -> dict[str, Any]:
        return {
            "rows": {table: asdict(counts) for table, counts in self.rows.items()},
            "seconds": {name: round(seconds, 3) for name, seconds in self.seconds.items()},
            "version": self.version,
            "metrics": self.metrics,
        }
