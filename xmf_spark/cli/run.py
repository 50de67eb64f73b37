"""One run of a job: its settings, its log, and Spark once the job asks for it."""

import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from rich.console import Console

from xmf_spark.cli.display import LiveDisplay, PlainDisplay
from xmf_spark.cli.launcher import Launcher
from xmf_spark.cli.library_output import filter_library_output
from xmf_spark.distributed.startup import prefer_installed_pyspark
from xmf_spark.runlog import Display, RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.layers import TABLES, Layers

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Run(ExitStack):
    """Leaving the `with` block stops Spark, if this run started it."""

    def __init__(self, job: str, launcher: Launcher, verbose: bool) -> None:
        super().__init__()
        self.job = job
        self.layers = Layers()
        self.launcher = launcher
        self.log = RunLog()
        self._verbose = verbose
        self._spark: SparkSession | None = None

    def __enter__(self) -> Run:
        prefer_installed_pyspark()
        self.enter_context(filter_library_output(self._verbose))
        self.log.display = self._open_display()
        return self

    def spark(
        self, inputs: InputSettings | None = None, *tables: str | None, **folders: str
    ) -> SparkSession:
        """Spark takes seconds to start, so a job asks for it after checking its settings.

        Executors must share its `inputs`, other `tables`, and the `folders` of `require_shared`.
        """
        from pyspark.sql import SparkSession

        from xmf_spark.distributed.session import start_session
        from xmf_spark.distributed.sharing import require_shared

        self._spark = self._spark or SparkSession.getActiveSession()
        if self._spark is None:
            with self.log.stage("start", "Starting Spark"):
                self._spark = start_session(f"xmf {self.job}", self._verbose)
            self.callback(_stop, self._spark)
            # PySpark's handler calls the JVM, which Ctrl-C may have ended already.
            signal.signal(signal.SIGINT, signal.default_int_handler)
        named = [*(inputs.model_dump(include=set(TABLES)).values() if inputs else ()), *tables]
        require_shared(self._spark, named, **folders)
        return self._spark

    def suggest(self, job: str, *arguments: str) -> None:
        """Tell the user what to run next, with the config that this run was given."""
        if self.layers.config_path not in (None, self.launcher.default_config):
            arguments = (*arguments, "--config", str(self.layers.config_path))
        self.log.say(f"Next: {self.launcher.command(job, *arguments)}")

    def _open_display(self) -> Display:
        terminal = None if self._verbose else self._open_terminal()
        if terminal is None:
            return PlainDisplay()
        console = Console(file=terminal)
        return LiveDisplay(console, self._task_counts) if console.is_interactive else PlainDisplay()

    def _open_terminal(self) -> TextIO | None:
        from xmf_spark.distributed.session import is_submitted, submitter_has_terminal

        if sys.stdout.isatty():
            return sys.stdout
        if is_submitted() and submitter_has_terminal():
            return self.enter_context(Path("/dev/tty").open("w", encoding="utf-8"))
        return None

    def _task_counts(self) -> tuple[int, int]:
        from xmf_spark.distributed.session import task_counts

        return task_counts(self._spark) if self._spark else (0, 0)


def _stop(spark: SparkSession) -> None:
    # If the JVM is gone, the job has already said why.
    with suppress(Exception):
        spark.stop()
