"""Checksums of a finished folder. They show damage, and which of its files xmf wrote."""

import hashlib
from pathlib import Path
from typing import Any

from xmf_spark.disk import is_remote, path_exists, sync
from xmf_spark.store.bulk import Spread, for_each_file
from xmf_spark.store.files import content_names, raise_if_storage_failure, read_json, write_json
from xmf_spark.system_files import is_system_file

SEAL = "checksums.json"


def seal(folder: Path, spread: Spread | None = None) -> None:
    """Record every file, and see that all of it is on the disk, should the power fail."""
    sizes = {name: (folder / name).stat().st_size for name in _file_names(folder)}
    digests = for_each_file(lambda name: _sha256(folder / name), sizes, spread)
    files = {name: {"bytes": size, "sha256": digests[name]} for name, size in sizes.items()}
    if not is_remote(folder):
        for path in folder.rglob("*"):
            sync(path)
    write_json(folder / SEAL, {"files": files}, durable=True)


def is_sealed(folder: Path) -> bool:
    return path_exists(folder / SEAL)


def damage(
    folder: Path, within: str = "", thoroughly: bool = True, spread: Spread | None = None
) -> str | None:
    """What is wrong with the sealed files whose names start with `within`, if anything.

    Unless `thoroughly`, they are not read, and only a wrong size shows.
    """
    files = {name: file for name, file in _sealed_files(folder).items() if name.startswith(within)}
    if not files:
        return f"{SEAL} is missing or unreadable"

    def fault(name: str) -> str | None:
        size, sha256 = files[name]
        try:
            if (found := (folder / name).stat().st_size) != size:
                return f"{name} has {found:,} bytes, and had {size:,}"
            if thoroughly and _sha256(folder / name) != sha256:
                return f"{name} has changed since it was written"
        except OSError as error:
            raise_if_storage_failure(error, folder)
            return f"{name}: {error.strerror or 'No such file'}"
        return None

    sizes = {name: size for name, (size, _) in files.items()}
    faults = for_each_file(fault, sizes, spread if thoroughly else None)
    return next(filter(None, faults.values()), None)


def foreign_files(folder: Path) -> list[str]:
    """The files that the seal does not list: all of them, if it is lost."""
    own = _sealed_files(folder)
    return [name for name in _file_names(folder) if name not in own]


def _file_names(folder: Path) -> list[str]:
    return [name for name in content_names(folder) if name != SEAL]


def _sealed_files(folder: Path) -> dict[str, tuple[int, str]]:
    try:
        files: dict[str, Any] = read_json(folder / SEAL)["files"]
        return {
            name: (int(file["bytes"]), file["sha256"])
            for name, file in files.items()
            # An earlier release recorded such files too, and their owners rewrite them.
            if not any(map(is_system_file, name.split("/")))
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise_if_storage_failure(error, folder)
        return {}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
