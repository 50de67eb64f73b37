"""Compiled kernels, kept between runs under the content of their source.

Numba's own cache goes by the source's path, which on a cluster is new for each run. It also fails
where it can't write, and misses a change in another file that a kernel calls into.
"""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import caching


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(cache=True, **options)`, with this cache."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(**options)(function)
        if cache_folder():
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


@cache
def cache_folder() -> Path | None:
    """The first usable place. With none, each process compiles for itself."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    parents = [os.environ.get("NUMBA_CACHE_DIR"), home, os.environ.get("TMPDIR"), "/tmp"]
    for parent in filter(None, parents):
        folder = Path(parent, f"xmf-kernels-{os.getuid()}")
        if folder.is_absolute() and _claim(folder):
            return folder
    return None


def _claim(folder: Path) -> bool:
    """What is in the folder gets executed, so it must be this user's alone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        status = folder.lstat()
    except OSError:
        return False
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o022
    return is_private and stat.S_ISDIR(status.st_mode)


@cache
def _source_digest(module: str) -> str:
    """Of the module, and of the kernels that it may call."""
    package, _, name = module.rpartition(".")
    sources = [file for file in files(__package__).iterdir() if file.name.endswith(".py")]
    sources = [*sorted(sources, key=lambda file: file.name), files(package) / f"{name}.py"]
    digest = hashlib.sha256(f"{numba.__version__} {sys.version}".encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any], path: str) -> None:
        self._function, self._py_file = function, path

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> _Locator:
        return cls(function, path)

    def get_cache_path(self) -> str:
        return f"{cache_folder()}/{self.get_source_stamp()}"

    def get_source_stamp(self) -> str:
        return _source_digest(self._function.__module__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


class _Results(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)  # type: ignore[assignment]


class _Cache(caching.FunctionCache):
    _impl_class = _Results

    def save_overload(self, signature: Any, result: Any) -> None:
        # Unlocked, two processes can give one file's name to different signatures. A cache that
        # can't be written, as on a full disk, only costs time.
        with suppress(OSError), FileLock(f"{self.cache_path}.lock"):
            super().save_overload(signature, result)
