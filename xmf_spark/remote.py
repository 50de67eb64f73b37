"""Files at a URI, by the few operations that every fsspec file system does in the same way."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from fsspec import AbstractFileSystem
from fsspec.implementations.arrow import HadoopFileSystem

from xmf_spark.errors import InputError, StorageAccessError, TransientStorageError
from xmf_spark.redaction import without_secrets
from xmf_spark.retries import describe_error, is_transient
from xmf_spark.system_files import is_system_file
from xmf_spark.uris import require_driver

LEASES = "_unfinished-leases"

# UPath calls this on the class, and fsspec's for HDFS needs an instance. Tasks need it mended too.
HadoopFileSystem._parent = vars(AbstractFileSystem)["_parent"]


def path_of(uri: str) -> Path:
    """Contacts nothing."""
    from xmf_spark.object_paths import get_path_class

    scheme = uri.partition("://")[0]
    if (shown := without_secrets(uri)) != uri or "?" in uri:
        raise InputError(
            f"{shown.partition('?')[0]}: a place to write can't have a password or a query in its "
            "URI. Give credentials through the environment."
        )
    if re.search(r"[*\[]", uri):
        # fsspec would take it for a pattern, also when deleting.
        raise InputError(f"{uri}: a place to write can't have * or [ in its URI.")
    if scheme == "memory" or "::" in scheme:
        raise InputError(f"{uri}: other processes would not see what is written there.")
    require_driver(uri)
    try:
        # Other processes write here too, so a listing must never come from a cache.
        path = get_path_class(scheme)(uri.rstrip("/"), use_listings_cache=False)
    except ValueError as error:
        raise InputError(f"{uri} can't be opened: {error}") from None
    return cast(Path, path)


def check_access(folder: Any) -> None:
    """Raise StorageAccessError unless the folder, which need not exist, can be looked at.

    The bucket itself is never requested, since a role may be limited to a prefix.
    """
    try:
        try:
            if folder.fs.info(folder.path)["type"] == "file":
                raise NotADirectoryError("it is a file, and a folder is needed")
        except FileNotFoundError as error:
            if "bucket does not exist" in str(error):
                raise FileNotFoundError("there is no such bucket") from None
        except PermissionError:
            # A policy for prefix/* does not cover the key prefix itself.
            listing(folder)
    except Exception as error:  # Each driver has errors of its own.
        raise _no_access(folder, error) from None


def check_writable(folder: Path) -> None:
    check_access(folder)
    # Among the leases, so that one which a kill leaves behind is cleared with them.
    probe = folder / LEASES / f"probe.{uuid.uuid4().hex}"
    try:
        put_bytes(probe)
        remove_file(probe)
    except PermissionError as error:
        raise create_read_only_error(folder, error) from None
    except Exception as error:
        raise _no_access(folder, error) from None


def create_read_only_error(directory: Path, error: OSError) -> StorageAccessError:
    return StorageAccessError(
        f"{directory} is read-only for this user ({error.strerror or describe_error(error)}), and "
        "this job has to write there. Get write access, or use a writable copy."
    )


def _no_access(path: Path, error: Exception) -> OSError:
    message = f"{path} can't be used: {describe_error(error)}."
    if is_transient(error):
        return TransientStorageError(f"{message} Check the URI, or run the job again.")
    return StorageAccessError(f"{message} Check the URI and your credentials.")


def is_object_store(path: Path) -> bool:
    """There, a file appears whole or not at all, and is copied without being downloaded."""
    from upath.implementations.cloud import CloudPath

    return isinstance(path, CloudPath)


def listing(folder: Any) -> dict[str, Any]:
    """Each entry's `stat`, in one request. Unlike `glob`, it never takes a failure for nothing."""
    from upath._stat import UPathStatResult

    try:
        entries = folder.fs.ls(folder.path, detail=True)
    except FileNotFoundError, NotADirectoryError:
        return {}
    return {
        name.rpartition("/")[2]: UPathStatResult.from_info(entry)
        for entry in entries
        if (name := entry["name"].rstrip("/")).strip("/") != folder.path.strip("/")
        and not is_system_file(name.rpartition("/")[2])
    }


def get_bytes(path: Any) -> bytes:
    """In one request, since an open file fails if it is replaced while it is read."""
    return path.fs.cat_file(path.path)


def put_bytes(path: Any, content: bytes = b"") -> None:
    _make_parent(path)
    path.fs.pipe_file(path.path, content)


def upload(source: Path, path: Any, aside: Any) -> None:
    """The file appears whole. Where that takes a rename, it is first written at `aside`."""
    if is_object_store(path):
        path.fs.put_file(str(source), path.path)
        return
    _make_parent(path)
    try:
        path.fs.put_file(str(source), aside.path)
        path.fs.mv(aside.path, path.path)
    finally:
        aside.unlink(missing_ok=True)


def carry(source: Any, target: Any, names: Sequence[str]) -> None:
    """Give `target` these files of `source`, which may lose them. No bytes pass through here."""
    if not names:
        return
    sources, targets = ([(folder / name).path for name in names] for folder in (source, target))
    if is_object_store(target):
        target.fs.copy(sources, targets, on_error="raise")
        return
    for name, old, new in zip(names, sources, targets, strict=True):
        _make_parent(target / name)
        target.fs.mv(old, new)


def remove(path: Any) -> None:
    """Remove a file or a folder, if it is there."""
    with suppress(FileNotFoundError):
        path.fs.rm(path.path, recursive=True)


def remove_file(path: Any) -> None:
    with suppress(FileNotFoundError):
        path.fs.rm_file(path.path)


def _make_parent(path: Path) -> None:
    if not is_object_store(path):
        path.parent.mkdir(parents=True, exist_ok=True)
