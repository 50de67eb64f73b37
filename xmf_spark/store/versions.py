"""The store's versions, and which of them is current for each domain.

    xmf-store.json                     each domain's current version, and those before it
    versions/<version>/version.json    settings, inputs and results
    versions/<version>/domain-<n>/     a domain's model
    versions/<version>/checksums.json  of all the version's files
    encoders/<key>/                    an encoder and its users' text factors

A version is written aside and moved into place, and never changes afterwards. Publishing is
the replacement of `xmf-store.json`.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from xmf_spark import remote
from xmf_spark.disk import entries, is_remote, path_exists, sync
from xmf_spark.errors import InputError
from xmf_spark.locks import Hold, Lock
from xmf_spark.store.bulk import Spread
from xmf_spark.store.files import (
    check_format,
    discard,
    is_unfinished,
    is_whole,
    mark_used,
    move_folder,
    read_json,
    store_root,
    write_json,
)
from xmf_spark.store.seals import is_sealed, seal
from xmf_spark.store.version_record import (
    FORMAT,
    MANIFEST,
    NAME_FORMAT,
    DomainRecord,
    StoredDomain,
    Version,
    get_package_versions,
    is_version,
    is_version_name,
)
from xmf_spark.store.workspace import workspace


@dataclass(frozen=True)
class Store:
    root: Path
    spread: Spread | None = field(default=None, compare=False, repr=False)
    """In a job that has Spark, how large files get their checksums."""

    @classmethod
    def at(cls, location: str, spread: Spread | None = None) -> Store:
        root = store_root(location)
        if is_remote(root):
            remote.check_access(root)
        return cls(root, spread)

    @cached_property
    def lock(self) -> Lock:
        """Held by whoever adds, publishes or removes a version. It may be taken twice."""
        return Lock(self.root / "_xmf-store.lock")

    @property
    def jobs_file(self) -> Path:
        """Held by every job that has a workspace, since such a job may be using any cache."""
        return self.root / "_jobs.lock"

    @property
    def scratch_folder(self) -> Path:
        return self.root / "_scratch"

    @property
    def versions_folder(self) -> Path:
        return self.root / "versions"

    @property
    def encoders_folder(self) -> Path:
        return self.root / "encoders"

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """Yield a job's scratch folder. No encoder is pruned while a job has one."""
        with workspace(self.scratch_folder) as folder:
            if not path_exists(self.jobs_file):
                self.jobs_file.touch()
            hold = Hold(self.jobs_file)
            try:
                yield folder
            finally:
                hold.release()

    def add(
        self,
        draft: Path,
        domains: dict[str, DomainRecord],
        origin: dict[str, Any],
        encoders: Collection[str] = (),
    ) -> str:
        """Turn a folder of domains' models into a version, and return its name.

        `encoders` are those that training used, besides the ones that the domains name.
        """
        keys = {*encoders, *(record.encoder for record in domains.values() if record.encoder)}
        with self.lock:
            for folder in (self.encoders_folder / key for key in keys):
                if not is_sealed(folder):
                    seal(folder, self.spread)
                    sync(folder.parent)
                mark_used(folder)
            now = datetime.now(UTC)
            manifest = {
                "format": FORMAT,
                "created": now.isoformat(),
                "domains": {name: asdict(record) for name, record in domains.items()},
                "encoders": sorted(keys),
                **origin,
                "packages": get_package_versions(),
            }
            # What a killed task left.
            for path in entries(draft):
                if is_unfinished(path.name):
                    discard(path)
            write_json(draft / MANIFEST, manifest)
            seal(draft, self.spread)
            self.versions_folder.mkdir(exist_ok=True)
            version = move_folder(draft, self.versions_folder / now.strftime(NAME_FORMAT)[:-2])
            sync(self.versions_folder)
        return version.name

    def publish(self, version: str, domains: tuple[str, ...] = ()) -> list[str]:
        """Make a version current for the named domains (or all of its own) at once."""
        with self.lock:
            names = [stored.name for stored in self._open(domains, version)]
            history = self.history()
            self._switch(
                {
                    name: [*(v for v in history.get(name, ()) if v != version), version]
                    for name in names
                }
            )
        return names

    def roll_back(self, domains: Collection[str]) -> dict[str, str]:
        """Take each domain back to the last sound version before its current one."""
        with self.lock:
            history, shortened = self.history(), {}
            for name in domains:
                earlier = history.get(name, [])[:-1]
                while earlier and not self._is_sound(earlier[-1], name):
                    earlier.pop()
                if not earlier:
                    raise InputError(
                        f'The domain "{name}" has no earlier version that is whole, so nothing '
                        "was rolled back. Choose domains with --domain, or train again."
                    )
                shortened[name] = earlier
            self._switch(shortened)
        return {name: versions[-1] for name, versions in shortened.items()}

    def retire(self, domains: Collection[str]) -> None:
        """Leave `domains` without a current version. `publish` undoes it until they are pruned."""
        with self.lock:
            known = set(self.current())
            for version in self.versions():
                with suppress(InputError):
                    known.update(version.domains)
            if unknown := sorted(set(domains) - known - self.get_retired_domains()):
                raise InputError(
                    f'The store {self.root} has no domain "{unknown[0]}" to retire. '
                    f"It has: {', '.join(sorted(known)) or 'none'}."
                )
            self._switch({name: [] for name in domains})

    def get_retired_domains(self) -> set[str]:
        return self._read_index()[1]

    def current(self) -> dict[str, str]:
        return {name: versions[-1] for name, versions in self.history().items()}

    def history(self) -> dict[str, list[str]]:
        """For each domain, the versions that were published, ending with the current one."""
        return self._read_index()[0]

    def _read_index(self) -> tuple[dict[str, list[str]], set[str]]:
        """Return the history and the retired domains."""
        try:
            content = read_json(self._index)
            check_format(self._index, content["format"], FORMAT)
            earlier = content["earlier"]
            history = {name: [*earlier[name], last] for name, last in content["current"].items()}
            return history, set(content.get("retired", ()))
        except FileNotFoundError, NotADirectoryError:
            return {}, set()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._index} is damaged. It only says which versions are current: delete it, "
                "and choose them again with `models publish VERSION`."
            ) from error

    def versions(self) -> list[Version]:
        """Every version, sound or not, oldest first."""
        return [Version(path) for path in entries(self.versions_folder) if is_version(path)]

    def version(self, name: str) -> Version:
        if not (is_version_name(name) and is_whole(self.versions_folder / name)):
            raise InputError(
                f'The store {self.root} has no version "{name}". `models list` shows what it has.'
            )
        return Version(self.versions_folder / name)

    def open(self, domains: tuple[str, ...], version: str | None = None) -> list[StoredDomain]:
        """The named domains (all, if none is named), in a version or in their current ones.

        Their files are checked, and are safe from pruning until the result is dropped.
        """
        while True:
            before = None if version else self.current()
            try:
                return self._open(domains, version)
            except InputError:
                # Otherwise another job has just replaced the version and pruned it.
                if version or self.current() == before:
                    raise

    def resolve_versions(self, domains: tuple[str, ...], version: str | None) -> dict[str, str]:
        """Return the version that `open` would use for each domain, without reading its model."""
        chosen = (
            dict.fromkeys(self.version(version).domains, version) if version else self.current()
        )
        if not chosen:
            remedy = "Publish one with `models publish`" if self.versions() else "Train one"
            raise InputError(
                f"There is no model in use in {self.root}. {remedy}, or check --store."
            )
        for name in domains:
            if name not in chosen:
                holder = f"Version {version}" if version else f"The store {self.root}"
                raise InputError(
                    f'{holder} has no model for the domain "{name}". '
                    f"It has: {', '.join(sorted(chosen))}."
                )
        return {name: chosen[name] for name in domains or sorted(chosen)}

    def _open(self, domains: tuple[str, ...], version: str | None) -> list[StoredDomain]:
        opened = []
        for name, version_name in self.resolve_versions(domains, version).items():
            own = self.version(version_name)
            hold = own.hold()
            opened.append(replace(own.checked(name, spread=self.spread), hold=hold))
            mark_used(own.folder)
        return opened

    def _is_sound(self, version: str, domain: str) -> bool:
        with suppress(InputError):
            return bool(self._open((domain,), version))
        return False

    def _switch(self, changes: Mapping[str, list[str]]) -> None:
        """Replace the histories of the domains in `changes`. An empty one retires its domain."""
        history, retired = self._read_index()
        for name in changes.keys() & history.keys():
            mark_used(self.versions_folder / history[name][-1])
        history = {name: versions for name, versions in {**history, **changes}.items() if versions}
        present = {version.name for version in self.versions()}
        index = {
            "format": FORMAT,
            "current": {name: versions[-1] for name, versions in history.items()},
            "earlier": {
                name: [version for version in versions[:-1] if version in present]
                for name, versions in history.items()
            },
            "retired": sorted(retired.union(changes).difference(history)),
        }
        write_json(self._index, index, durable=True)

    @property
    def _index(self) -> Path:
        return self.root / "xmf-store.json"
