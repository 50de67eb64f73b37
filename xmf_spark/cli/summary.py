"""The file that `--summary` names."""

import os
from contextlib import suppress
from pathlib import Path

from xmf_spark import remote
from xmf_spark.disk import is_directory, is_regular_file, is_remote, path_at, path_exists
from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.store.files import read_json, write_json


def claim_summary(name: str) -> Path:
    """Check, before any work is done, that the summary can be written and replaces nothing else.

    An earlier summary goes at once: if this run is killed, it would pass for this run's.
    """
    path = path_at(name)
    if is_remote(path):
        remote.check_writable(path.parent)
    if path_exists(path) and not _is_replaceable(path):
        raise InputError(f"--summary {name} exists and is not a summary. Name another file.")
    if not is_remote(path):
        folder = next(parent for parent in path.parents if path_exists(parent))
        if not (is_directory(folder) and os.access(folder, os.W_OK)):
            raise InputError(f"--summary {name}: cannot write in {folder}. Name another file.")
    path.unlink(missing_ok=True)
    return path


def write_summary(path: Path, log: RunLog, exit_status: int) -> None:
    write_json(path, {**log.summary(), "warnings": log.warnings, "exit_status": exit_status})


def _is_replaceable(path: Path) -> bool:
    if not is_regular_file(path):
        return False
    with suppress(OSError, ValueError, TypeError):
        return path.stat().st_size == 0 or set(RunLog().summary()) <= set(read_json(path))
    return False
