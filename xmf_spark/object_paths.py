"""Paths on object stores, for which `mkdir` sends no request.

The drivers' own `mkdir` looks the bucket up and then tries to create it. A role that is limited to
a prefix may do neither, and an object store needs no directories.
"""

from typing import Any

from upath import UPath
from upath.implementations.cloud import AzurePath, GCSPath, S3Path


class _WithoutDirectories:
    __slots__ = ()

    def __new__(cls, *_: Any, **__: Any) -> Any:
        # UPath's own accepts only the class that is registered for the whole process.
        return object.__new__(cls)

    def mkdir(self, *_: Any, **__: Any) -> None:
        pass


class _S3Path(_WithoutDirectories, S3Path):
    __slots__ = ()


class _GCSPath(_WithoutDirectories, GCSPath):
    __slots__ = ()


class _AzurePath(_WithoutDirectories, AzurePath):
    __slots__ = ()


def get_path_class(scheme: str) -> type[UPath]:
    classes: dict[str, type[UPath]] = {
        **dict.fromkeys(("s3", "s3a"), _S3Path),
        **dict.fromkeys(("gs", "gcs"), _GCSPath),
        **dict.fromkeys(("abfs", "abfss", "az"), _AzurePath),
    }
    return classes.get(scheme, UPath)
