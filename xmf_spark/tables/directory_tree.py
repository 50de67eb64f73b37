"""Directory listings that never report a failed request as an absent file.

fsspec's `exists`, `isdir` and `glob` do, which would drop input files silently.
"""

import os
from contextlib import suppress
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from xmf_spark.errors import StorageAccessError
from xmf_spark.retries import call_with_retries

# What fsspec's `info` returns: name, type, size, and the driver's own keys.
FileInfo = dict[str, Any]


class DirectoryTree:
    """Lists each directory of `system` at most once. Messages name `source`."""

    def __init__(self, system: Any, source: str) -> None:
        self.system, self.source = system, source
        self._failure_prefix = f"{source} can't be listed"
        self._listings: dict[str, dict[str, FileInfo]] = {}

    def get_info(self, path: str) -> FileInfo | None:
        """None if `path` does not exist. Symbolic links are followed."""
        with suppress(FileNotFoundError):
            return call_with_retries(lambda: self.system.info(path), self._failure_prefix)
        return None

    def list_directory(self, directory: str) -> dict[str, FileInfo]:
        """The entries by name. Raises FileNotFoundError if `directory` does not exist."""
        key = directory.rstrip("/")
        if key not in self._listings:
            entries = call_with_retries(
                lambda: self.system.ls(directory, detail=True), self._failure_prefix
            )
            self._listings[key] = {
                get_name(entry): self._follow_link(entry)
                for entry in entries
                # A placeholder object makes a directory appear in its own listing.
                if entry["name"].strip("/") != key.strip("/")
            }
        return self._listings[key]

    def list_if_exists(self, directory: str) -> dict[str, FileInfo]:
        with suppress(FileNotFoundError):
            return self.list_directory(directory)
        return {}

    def is_listed(self, directory: str) -> bool:
        return directory in self._listings

    def has_entry(self, directory: str, name: str) -> bool:
        """Lists nothing, since `directory` may be large or forbidden."""
        if self.is_listed(directory):
            return name in self._listings[directory]
        return self.get_info(f"{directory}/{name}") is not None

    def read_bytes(self, path: str) -> bytes:
        return call_with_retries(lambda: self.system.cat_file(path), self._failure_prefix)

    def resolve_links(self, path: str) -> str:
        return os.path.realpath(path) if isinstance(self.system, LocalFileSystem) else path

    def _follow_link(self, entry: FileInfo) -> FileInfo:
        # A broken link keeps the type "other". It is an error only if it is selected.
        if entry.get("islink"):
            with suppress(StorageAccessError):
                return self.get_info(entry["name"]) or entry
        return entry


def get_name(info: FileInfo) -> str:
    return info["name"].rstrip("/").rpartition("/")[2]


def is_directory_info(info: FileInfo) -> bool:
    return info["type"] == "directory"
