"""One listed input file, and its decompressed bytes."""

import bz2
import gzip
import io
import lzma
import re
import socket
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from xmf_spark.errors import InputError, StorageAccessError, TransientStorageError
from xmf_spark.tables.directory_tree import DirectoryTree, FileInfo
from xmf_spark.tables.retrying_reader import RetryingReader, create_change_error
from xmf_spark.uris import (
    is_uri,
    open_file_system,
    strip_query,
)

# What each file system changes on a write. Linux gives the inode's change time as "created",
# which moves even when a copy keeps the old modification time.
_STAMPS = ("mtime", "created", "LastModified", "ETag", "updated", "last_modified")
# Preferred to times, whose precision differs between an object store's listing and its `info`.
_VERSION_TAGS = ("generation", "ETag", "etag")
# S3's default is 50 MB, which the driver would fetch to see a file's first lines.
_READ_AHEAD_BYTES = 2 << 20
# `zstd --long=31` writes frames with a window of 2 GB, and the default limit is 128 MB.
_ZSTD_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/", n)]
    if len(names) != 1:
        raise zipfile.BadZipFile(f"it holds {len(names)} files; unpack it first")
    return archive.open(names[0])


_UNPACKERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": partial(zstd.open, options=_ZSTD_OPTIONS),
}
# What decompressors and Arrow raise for corrupt content.
_READ_FAILURES = (
    OSError,
    EOFError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zstd.ZstdError,
    pa.ArrowException,
)


@dataclass(frozen=True, order=True)
class SourceFile:
    path: str
    size: int
    modified: str | None
    # Columns that the path gives: Hive's `name=value` folders, and `{domain}`.
    path_values: tuple[tuple[str, str], ...] = ()
    # The keys and values of fsspec's `info` that identify the listed content.
    version: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)
    # The host that listed a local file. Another may have a copy of it, with other times.
    host: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_info(
        cls, location: str, info: FileInfo, path_values: tuple[tuple[str, str], ...] = ()
    ) -> SourceFile:
        modified = " ".join(str(info[key]) for key in _STAMPS if info.get(key)) or None
        host = None if is_uri(location) else socket.gethostname()
        return cls(location, info["size"], modified, path_values, _get_version(info), host)

    @property
    def stem(self) -> str:
        return PurePosixPath(self._name.stem).stem if self.is_compressed else self._name.stem

    @property
    def is_compressed(self) -> bool:
        return self._suffix in _UNPACKERS

    @property
    def _suffix(self) -> str:
        return self._name.suffix.lower()

    @property
    def _name(self) -> PurePosixPath:
        return PurePosixPath(strip_query(self.path))

    def has_sibling(self, name: str) -> bool:
        system, path = open_file_system(self.path)
        return DirectoryTree(system, self.path).has_entry(path.rpartition("/")[0], name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed bytes.

        Raises InputError for corrupt content, StorageAccessError or TransientStorageError for a
        storage failure, and SourceChangedError if the file is no longer as it was listed.
        """
        with RetryingReader(self._open_raw, self.size, self.path) as reader:
            stream = io.BufferedReader(reader)
            try:
                yield _UNPACKERS[self._suffix](stream) if self.is_compressed else stream
            except Exception as error:
                if reader.failure:
                    raise reader.failure from None
                # A file that is being written looks corrupt.
                self.require_unchanged()
                if isinstance(error, _READ_FAILURES) and not is_environment_error(error):
                    raise InputError(f"{self.path} can't be read: {error}") from None
                raise
            if reader.failure:
                raise reader.failure
        self.require_unchanged()

    def require_unchanged(self, info: FileInfo | None = None) -> None:
        """Raise SourceChangedError unless `info`, by default the current one, is as listed."""
        if info is None:
            system, path = open_file_system(self.path)
            info = DirectoryTree(system, self.path).get_info(path)
        if info is None or info["size"] not in (self.size, None):
            raise create_change_error(self.path)
        if self.host in (None, socket.gethostname()):
            current = dict(_get_version(info))
            if any(current.get(key, value) != value for key, value in self.version):
                raise create_change_error(self.path)

    def _open_raw(self) -> IO[bytes]:
        system, path = open_file_system(self.path)
        file = system.open(path, "rb", block_size=_READ_AHEAD_BYTES)
        try:
            # Most drivers have just requested these details.
            self.require_unchanged(getattr(file, "details", None))
        except BaseException:
            file.close()
            raise
        return file


def is_environment_error(error: BaseException) -> bool:
    """Whether `error` says nothing about a file's content, and so must never become a bad row."""
    return isinstance(error, StorageAccessError | TransientStorageError | MemoryError)


def require_local_files_unchanged(files: Iterable[SourceFile]) -> None:
    """Call on the driver after reading. The JVM checks nothing, and other hosts only sizes."""
    for file in files:
        if file.host:
            file.require_unchanged()


def _get_version(info: FileInfo) -> tuple[tuple[str, str], ...]:
    keys = [key for key in _VERSION_TAGS if info.get(key)]
    keys = keys or [key for key in (*_STAMPS, "Last-Modified") if info.get(key)]
    return tuple((key, str(info[key]).strip('"')) for key in keys)
