"""Paths on a mounted disk or at a URI, and what has to be done differently for each.

A path at a URI is a `upath.UPath`, which has the methods of `Path` and is annotated as one. It
can't be given to `os` or to a library. It has no `replace`, its `rename` copies, and its `rmdir`
removes what the folder holds. On an object store a folder exists only while it holds a file.
"""

import atexit
import errno
import hashlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from filelock import FileLock

from xmf_spark import remote
from xmf_spark.system_files import is_system_file
from xmf_spark.uris import normalize_location

_CHUNK_BYTES = 8 << 20
# How long an executor keeps an unused copy: one that is reused, and one that is not.
_IDLE_SECONDS = {True: 3600, False: 10}


def path_at(location: str | Path) -> Path:
    """An absolute path, which executors need since they start in other folders."""
    if not isinstance(location, str | os.PathLike):
        # As text, a path at a URI has lost its host.
        return location
    name = normalize_location(str(location))
    return remote.path_of(name) if "://" in name else Path(name).expanduser().resolve()


def is_remote(path: object) -> bool:
    return not isinstance(path, Path)


def path_exists(path: Path) -> bool:
    """Unlike `Path.exists`, this raises an I/O error instead of reporting it as absence."""
    return _get_mode(path) is not None


def is_directory(path: Path) -> bool:
    return S_ISDIR(_get_mode(path) or 0)


def is_regular_file(path: Path) -> bool:
    return S_ISREG(_get_mode(path) or 0)


def _get_mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except FileNotFoundError, NotADirectoryError:
        return None


@contextmanager
def explain_read_only(directory: Path) -> Iterator[None]:
    """Turn the refusal of a write in `directory` into a StorageAccessError."""
    try:
        yield
    except OSError as error:
        if not (isinstance(error, PermissionError) or error.errno == errno.EROFS):
            raise
        raise remote.create_read_only_error(directory, error) from None


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    if is_remote(path):
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems can't do this for a folder.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order of name, without files such as .DS_Store. It need not exist."""
    if is_remote(folder):
        return [folder / name for name in sorted(remote.listing(folder))]
    # Not `glob`, which reports an I/O error as an empty directory.
    try:
        return sorted(path for path in folder.iterdir() if not is_system_file(path.name))
    except FileNotFoundError, NotADirectoryError:
        return []


def file_names(folder: Path) -> list[str]:
    """The files at any depth in a folder, by their paths from it. A link counts as a file."""
    if is_remote(folder):
        children = {name: S_ISDIR(stat.st_mode) for name, stat in remote.listing(folder).items()}
    else:
        children = {path.name: S_ISDIR(path.lstat().st_mode) for path in entries(folder)}
    names = []
    for name, has_children in children.items():
        names += [f"{name}/{own}" for own in file_names(folder / name)] if has_children else [name]
    return sorted(names)


def move_files(source: Path, target: Path, names: Sequence[str]) -> None:
    """Give `target` these files of `source`, a folder that is about to be removed."""
    if is_remote(target):
        remote.carry(source, target, names)
        return
    for name in names:
        (source / name).rename(target / name)


def remove_tree(folder: Path) -> None:
    """Remove as much of a folder as can be removed. It need not exist."""
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    # Each driver has errors of its own.
    with suppress(Exception):
        remote.remove(folder)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        if not (is_remote(folder) and (remote.is_object_store(folder) or entries(folder))):
            folder.rmdir()


@contextmanager
def temporary_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a new folder in `parent`, and remove it afterwards."""
    folder = parent / f"{prefix}{uuid.uuid4().hex}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    finally:
        remove_tree(folder)


def folder_until_exit(prefix: str) -> Path:
    """A new folder on this machine, which is removed when the process ends."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, _CHUNK_BYTES)


@contextmanager
def local_copy(path: Path, reused: bool = False) -> Iterator[Path]:
    """Yield a file on this machine with the bytes of `path`, which must never change.

    What is opened or mapped in the block stays valid after it. An executor's workers share one
    download, which goes after seconds without use, or after an hour if it is to be `reused`.
    """
    if not is_remote(path):
        yield path
        return
    name = hashlib.sha256(str(path).encode()).hexdigest()
    shared = _executor_folder(name)
    with tempfile.TemporaryDirectory(prefix="xmf-copy-", dir=shared) as private:
        own = Path(private) / path.name
        if shared is None:
            copy_file(path, own)
        else:
            _link_to_download(path, own, shared / f"xmf-{_IDLE_SECONDS[reused]}-{name}")
        yield own


def _executor_folder(name: str) -> Path | None:
    # Spark gives a worker its executor's own folders, and removes them when the executor ends.
    folders = [Path(each) for each in os.environ.get("SPARK_LOCAL_DIRS", "").split(",")]
    folders = [folder for folder in folders if folder.name.startswith("blockmgr-")]
    return folders[int(name, 16) % len(folders)] if folders else None


def _link_to_download(path: Path, own: Path, shared: Path) -> None:
    """A worker has a link of its own, so the shared name may be removed at any time."""
    with FileLock(shared.with_suffix(".lock")):
        try:
            own.hardlink_to(shared)
            os.utime(own)
        except FileNotFoundError:
            _remove_idle_downloads(shared.parent)
            copy_file(path, own)
            with suppress(FileExistsError):
                shared.hardlink_to(own)


def _remove_idle_downloads(folder: Path) -> None:
    for seconds in _IDLE_SECONDS.values():
        for download in folder.glob(f"xmf-{seconds}-*[0-9a-f]"):
            with suppress(FileNotFoundError):
                if time.time() - download.stat().st_mtime > seconds:
                    download.unlink()
                    download.with_suffix(".lock").unlink()
