"""Checks that a path means the same on the executors as on the driver."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession

from xmf_spark import remote
from xmf_spark.cores import is_local
from xmf_spark.disk import (
    entries,
    is_remote,
    path_at,
    path_exists,
    remove_if_empty,
)
from xmf_spark.distributed.executors import ask_executors, prepare_executors
from xmf_spark.distributed.s3_settings import (
    check_s3_settings,
    get_s3_buckets,
    has_s3_endpoint,
    read_session_settings,
)
from xmf_spark.errors import InputError, SetupError, TransientStorageError
from xmf_spark.redaction import without_secrets
from xmf_spark.tables.directory_tree import DirectoryTree
from xmf_spark.tables.listing import CATALOG_PREFIX, SourceFile, list_files
from xmf_spark.uris import open_file_system

Check = Callable[[], None]

_FILES_PER_INPUT, _BYTES_PER_FILE = 8, 4096


def require_shared(
    spark: SparkSession,
    inputs: Iterable[str | None] = (),
    reads: str | None = None,
    writes: str | None = None,
    output: str | None = None,
) -> None:
    """Raise InputError unless the executors see these tables and folders as the driver does.

    A path that is wrong on the driver too is left to the job, which has a better message for it.
    """
    inputs = list(inputs)
    locations = [*inputs, reads, writes, output]
    check_s3_settings(locations, partial(read_session_settings, spark))
    if is_local(spark):
        return
    prepare_executors(spark)
    if get_s3_buckets(locations) and has_s3_endpoint():
        _require_s3_endpoint(spark)
    with ExitStack() as markers:
        plans = [partial(_input_check, source) for source in inputs if source]
        plans += [partial(_reading_check, reads)] if reads else []
        plans += [partial(_writing_check, writes, markers, False)] if writes else []
        plans += [partial(_writing_check, output, markers, True)] if output else []
        checks = []
        for plan in plans:
            with suppress(InputError, OSError):
                checks.append(plan())
        problems = checks and ask_executors(spark, partial(_complaints, checks))
    if problems:
        raise SetupError(
            f"The executors don't share this machine's files.\n{without_secrets(problems)}\n"
            "On a cluster, inputs, the store and the output must be URIs, such as "
            "s3://bucket/path, or lie on a file system that every executor has mounted at the "
            "same path."
        )


def _require_s3_endpoint(spark: SparkSession) -> None:
    """Without the driver's endpoint, an executor would send its requests to Amazon."""
    problem = "AWS_ENDPOINT_URL is not set."
    if problems := ask_executors(spark, lambda: [] if has_s3_endpoint() else [problem]):
        raise InputError(
            f"The executors lack the driver's S3 endpoint.\n{problems}\n"
            "Set spark.executorEnv.AWS_ENDPOINT_URL."
        )


def _complaints(checks: list[Check]) -> list[str]:
    found = []
    for check in checks:
        try:
            check()
        except TransientStorageError:
            # This says nothing about sharing. If it lasts, the job fails with exit status 1.
            continue
        except (InputError, OSError) as error:
            found.append(str(error))
    return found


def _input_check(source: str) -> Check:
    files = [] if source.startswith(CATALOG_PREFIX) else list_files(source)
    heads = {file: _head(file) for file in files[:: len(files) // _FILES_PER_INPUT + 1]}

    def check() -> None:
        for file, head in heads.items():
            system, path = open_file_system(file.path)
            if not (info := DirectoryTree(system, file.path).get_info(path)):
                raise InputError(f"{file.path} can't be read: no such file.")
            # It may be larger, since a crawler may have added to it meanwhile.
            current = SourceFile.from_info(file.path, info)
            if current.size < file.size or not _head(current).startswith(head):
                raise InputError(f"{file.path} is not the file that the driver has.")

    return check


def _head(file: SourceFile) -> bytes:
    with file.open() as stream:
        return stream.read(min(file.size, _BYTES_PER_FILE))


def _reading_check(location: str) -> Check:
    folder = path_at(location)
    name = location if is_remote(folder) else str(folder)

    def check() -> None:
        if is_remote(folder := path_at(name)):
            remote.check_access(folder)
        if not entries(folder):
            raise InputError(f"{name} is missing or empty.")

    check()
    return check


def _writing_check(location: str, markers: ExitStack, is_output: bool) -> Check:
    folder = path_at(location)
    if is_remote(folder):
        remote.check_writable(folder)
        return lambda: remote.check_writable(path_at(location))
    # An output is written beside its place, and must hold nothing foreign.
    marker = markers.enter_context(_marker_in(folder.parent if is_output else folder))

    def check() -> None:
        if not path_exists(marker):
            raise InputError(f"{folder} is not the folder that the driver has.")
        own = marker.with_name(f"{marker.name}-{uuid.uuid4().hex}")
        try:
            own.touch()
            own.unlink()
        except OSError as error:
            raise InputError(f"{folder} can't be written: {error.strerror}.") from None

    return check


@contextmanager
def _marker_in(folder: Path) -> Iterator[Path]:
    """A new file, which only a machine that shares the folder can see."""
    made = [each for each in (folder, *folder.parents) if not path_exists(each)]
    marker = folder / f".xmf-check-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
        yield marker
    finally:
        with suppress(OSError):
            marker.unlink()
        for each in made:
            remove_if_empty(each)
