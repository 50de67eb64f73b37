"""Quick starts for Python processes that Spark launches. Run as a module, it is the daemon that
forks the workers. It travels to a cluster alone, so it imports nothing of ours."""

import gc
import os
import sys
import zipfile
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from socket import socket

_VERSION = "pyspark/version.py"


def prefer_installed_pyspark() -> None:
    """Take Spark's archives off `sys.path`. Call this before importing pyspark.

    Spark puts zipped copies ahead of the installed package. They hold no bytecode, so every process
    compiles them again. Those of another version stay, since only they are sure to match its JVM.
    """
    for archive in [Path(entry) for entry in sys.path if entry.endswith("/python/lib/pyspark.zip")]:
        if _is_installed(archive):
            # Not all of Spark's home: a standalone worker keeps the jobs' own files there.
            folders = archive.parent, archive.parents[2] / "jars"
            for entry in list(sys.path):
                if Path(entry).parent in folders:
                    _forget(entry)


def _is_installed(archive: Path) -> bool:
    with suppress(OSError, PackageNotFoundError), zipfile.ZipFile(archive) as zipped:
        installed = Path(str(distribution("pyspark").locate_file(_VERSION)))
        return zipped.read(_VERSION) == installed.read_bytes()
    return False


def _forget(entry: str) -> None:
    sys.path.remove(entry)
    sys.path_importer_cache.pop(entry, None)


def _serve() -> None:
    from pyspark import daemon

    # Workers would apply spark.executor.pyspark.memory to their address space, of which torch maps
    # gigabytes that it never touches. The setting still sizes the container and the solver's plan.
    os.environ.pop("PYSPARK_EXECUTOR_MEMORY_MB", None)

    run_task = daemon.worker

    def run_task_and_tidy(connection: socket, authenticated: bool) -> int:
        modules = len(sys.modules)
        status = run_task(connection, authenticated)
        # Spark collects garbage after every task, and walking through the objects of pandas, numba
        # and torch takes longer than many a task.
        if len(sys.modules) > modules:
            gc.collect()
            gc.freeze()
        # Arrow keeps what it has freed, which the NumPy arrays of a later task can't use.
        if arrow := sys.modules.get("pyarrow"):
            arrow.default_memory_pool().release_unused()
        return status

    daemon.worker = run_task_and_tidy  # type: ignore[assignment]
    daemon.manager()


if __name__ == "__main__":
    prefer_installed_pyspark()
    _serve()
