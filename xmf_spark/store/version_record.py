"""One version of the store: its name, its manifest and its domains' models."""

import re
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import PackageNotFoundError
from importlib.metadata import version as package_version
from pathlib import Path
from typing import Any

from xmf_spark.disk import is_remote, path_exists
from xmf_spark.locks import Hold, unheld
from xmf_spark.store.bulk import Spread
from xmf_spark.store.files import (
    check_format,
    damaged,
    is_whole,
    read_json,
    reading,
)
from xmf_spark.store.seals import damage

FORMAT = 1
PACKAGES = ("xmf-spark", "pyspark", "numpy", "numba", "pyarrow", "torch", "gensim", "rjieba")
MANIFEST = "version.json"
# The time in UTC, down to a ten-thousandth of a second, so that names sort by age.
_NAME = re.compile("[0-9]{8}-[0-9]{6}-[0-9]{4}")
NAME_FORMAT = "%Y%m%d-%H%M%S-%f"


@dataclass(frozen=True)
class DomainRecord:
    folder: str
    encoder: str | None
    has_titles: bool
    metrics: dict[str, Any]


@dataclass(frozen=True)
class StoredDomain:
    name: str
    version: str
    path: Path
    record: DomainRecord
    hold: Hold | None = field(default=None, compare=False, repr=False)
    """Keeps the version and its encoders from being pruned for as long as this object lives."""

    @property
    def user_count(self) -> int:
        return self.record.metrics["users"]


@dataclass(frozen=True)
class Version:
    """Whatever reads it raises InputError if it is damaged or has a newer format."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def created(self) -> datetime:
        return datetime.strptime(self.name, NAME_FORMAT).replace(tzinfo=UTC)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        with reading(self.folder / MANIFEST, TypeError):
            content = read_json(self.folder / MANIFEST)
            check_format(self.folder, content["format"], FORMAT)
        if how := damage(self.folder, within=MANIFEST):
            raise damaged(self.folder, how)
        return content

    @property
    def domains(self) -> dict[str, StoredDomain]:
        return {
            name: StoredDomain(name, self.name, self.folder / own["folder"], DomainRecord(**own))
            for name, own in self.manifest["domains"].items()
        }

    def checked(
        self, domain: str, thoroughly: bool = True, spread: Spread | None = None
    ) -> StoredDomain:
        """The domain's model, if its files have their sizes and (`thoroughly`) their checksums."""
        stored = self.domains[domain]
        if how := damage(self.folder, f"{stored.record.folder}/", thoroughly, spread):
            raise damaged(self.folder, how)
        return stored

    def hold(self) -> Hold:
        with reading(self.folder):
            return Hold(self._held)

    def unheld(self) -> AbstractContextManager[bool]:
        return unheld(self._held) if path_exists(self.folder / MANIFEST) else nullcontext(True)

    @property
    def _held(self) -> Path:
        # A lease lies beside what it holds, and must outlast the folder.
        return self.folder.with_suffix(".use") if is_remote(self.folder) else self.folder / MANIFEST


def is_version(path: Path) -> bool:
    return is_version_name(path.name) and is_whole(path)


def is_version_name(name: str) -> bool:
    with suppress(ValueError):
        return bool(_NAME.fullmatch(name) and datetime.strptime(name, NAME_FORMAT))
    return False


def get_package_versions() -> dict[str, str]:
    versions = {}
    for name in PACKAGES:
        # gensim is optional.
        with suppress(PackageNotFoundError):
            versions[name] = package_version(name)
    return versions
