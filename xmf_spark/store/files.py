"""All-or-nothing writes, and reads that name what is damaged.

A folder at a URI can't be renamed in one step. While it is being filled or emptied it holds a
flag, and a folder with that flag counts as absent.
"""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from xmf_spark import leases, remote
from xmf_spark.disk import (
    explain_read_only,
    file_names,
    is_directory,
    is_remote,
    path_at,
    path_exists,
    remove_tree,
    sync,
)
from xmf_spark.errors import InputError, NewerFormatError
from xmf_spark.locks import Lock

_FLAG = "_unfinished-folder"
_LAST_USED = "_last-used"
_MISSING_FILE_ERRORS = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


def _unfinished(path: Path) -> Path:
    if not is_remote(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Spark and pandas both pass over names that start with an underscore.
    return path.with_name(f"_unfinished-{uuid.uuid4().hex}")


def is_unfinished(name: str) -> bool:
    return re.fullmatch("_unfinished-[0-9a-f]{32}", name) is not None


def content_names(folder: Path) -> list[str]:
    """The files at any depth in a folder, without drafts, leases and marks."""
    marks = (_FLAG, _LAST_USED, remote.LEASES)
    return [
        name
        for name in file_names(folder)
        if not any(part in marks or is_unfinished(part) for part in name.split("/"))
    ]


@contextmanager
def whole_file(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a path on a mounted disk to write; it replaces `path` once the block ends well.

    That is enough against a killed process. A `durable` file also outlasts a power cut.
    """
    draft = _unfinished(path)
    if is_remote(path):
        with tempfile.TemporaryDirectory(prefix="xmf-upload-") as folder:
            yield Path(folder) / draft.name
            leases.confirm_leases()
            remote.upload(Path(folder) / draft.name, path, aside=draft)
        return
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path` once the block ends well.

    If a twin (a retried task, a second run) has made `path` first, the twin's copy stays.
    """
    draft = _unfinished(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        try:
            move_folder(draft, path)
        except OSError:
            if not is_whole(path):
                raise
    finally:
        remove_tree(draft)


def move_folder(source: Path, path: Path) -> Path:
    """Rename a folder, all or nothing. Raises OSError if `path` is taken."""
    if not is_remote(path):
        return source.rename(path)
    with Lock(path):
        found = remote.listing(path)
        if found and _FLAG not in found:
            raise FileExistsError(f"{path} exists")
        _empty_but_for_flag(path)
        remote.carry(source, path, content_names(source))
        leases.confirm_leases()
        remote.remove_file(path / _FLAG)
    remove_tree(source)
    return path


def is_whole(folder: Path) -> bool:
    """Whether a folder exists, and is not on its way in or out."""
    if not is_remote(folder):
        return is_directory(folder)
    found = remote.listing(folder)
    return bool(found) and _FLAG not in found


def is_half(folder: Path) -> bool:
    return is_remote(folder) and _FLAG in remote.listing(folder)


def discard(path: Path) -> None:
    """Remove a file or folder. A kill leaves no half of it that would count as whole."""
    if not is_remote(path):
        if path.is_symlink() or not is_directory(path):
            path.unlink(missing_ok=True)
        else:
            remove_tree(path.rename(_unfinished(path)))
    elif is_unfinished(path.name) or not remote.listing(path):
        leases.confirm_leases()
        remote.remove(path)
    else:
        with Lock(path):
            _empty_but_for_flag(path)
            remote.remove(path)


def _empty_but_for_flag(folder: Path) -> None:
    leases.confirm_leases()
    remote.put_bytes(folder / _FLAG)
    for name in file_names(folder):
        if name != _FLAG:
            remote.remove_file(folder / name)


def mark_used(folder: Path) -> None:
    """Pruning goes by a folder's time of last use."""
    with suppress(OSError):
        if not is_remote(folder):
            os.utime(folder)
        elif is_whole(folder):
            remote.put_bytes(folder / _LAST_USED)


def last_used(folder: Path) -> float:
    """A folder's time of change. At a URI, where it may have none, that of its newest file."""
    if is_remote(folder):
        return max((stat.st_mtime for stat in remote.listing(folder).values()), default=0.0)
    return folder.stat().st_mtime


def write_json(path: Path, content: Any, durable: bool = False) -> None:
    with explain_read_only(path.parent), whole_file(path, durable) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    return json.loads(remote.get_bytes(path) if is_remote(path) else path.read_text("utf-8"))


def raise_if_storage_failure(error: Exception, path: Path) -> None:
    """Raise `error` if it says nothing about the content of `path`, as EIO or a timeout."""
    if not isinstance(error, OSError) or isinstance(error, _MISSING_FILE_ERRORS):
        return
    # Arrow reports corrupt content as an OSError without errno. safetensors has errno in its text.
    if is_remote(path) or error.errno is not None or "(os error " in str(error):
        raise error


@contextmanager
def reading(path: Path, *more_errors: type[Exception]) -> Iterator[None]:
    """Turn a failure to read something stored into a message that names it."""
    errors: tuple[type[Exception], ...] = (OSError, ValueError, KeyError, *more_errors)
    try:
        yield
    except errors as error:
        raise_if_storage_failure(error, path)
        raise damaged(path, str(error).partition("\n")[0]) from error


def damaged(path: Path, how: str) -> InputError:
    return InputError(
        f"{path} is damaged ({how}). Train again, or go back to another version with "
        "`models rollback`."
    )


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise NewerFormatError(
            f"{path} has format {found}, and this release reads up to {known}. Upgrade xmf-spark."
        )


def store_root(location: str | Path) -> Path:
    root = path_at(location)
    if not is_remote(root) and path_exists(root) and not is_directory(root):
        raise InputError(f"--store {location}: this is a file, and a store is a folder.")
    return root
