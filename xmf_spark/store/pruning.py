"""Removing old versions and unneeded caches: only what xmf wrote, and only what nobody uses."""

import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from xmf_spark.disk import entries, path_exists, remove_if_empty
from xmf_spark.errors import InputError, NewerFormatError
from xmf_spark.locks import unheld
from xmf_spark.store.bulk import Spread
from xmf_spark.store.files import discard, is_half, is_unfinished, is_whole, last_used
from xmf_spark.store.seals import damage, foreign_files, is_sealed
from xmf_spark.store.version_record import Version
from xmf_spark.store.versions import Store
from xmf_spark.store.workspace import clear_abandoned

# However old they are, so that someone who trains twice a year can still go back.
NEWEST_KEPT = 5
_DAY = 86_400
_KEY = "[0-9a-f]{16,}"
_ENCODER_FILE = (
    r"encoder\.json|vocabulary\.parquet|\w+\.safetensors|(users|posts)/part-\d+\.parquet"
)


@dataclass
class Pruned:
    versions: list[str] = field(default_factory=list)
    encoders: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)
    """What was due to go and did not, and why, in sentences."""


def prune(
    store: Store, days: int, keep: int | None = None, domains: Collection[str] = ()
) -> Pruned:
    """Remove the versions that were unused for `days`, or all but the `keep` newest; then caches.

    If `domains` are named, only versions that hold one of them or a retired domain go, and `keep`
    is for the named ones alone.
    """
    pruned = Pruned()
    with store.lock:
        for version in _due(store, days, keep, domains):
            _remove_version(version, pruned)
        _remove_caches(store, days, pruned)
    return pruned


def prune_caches(store: Store, days: int) -> Pruned:
    """Prune after `embed`: no version goes, and its own result stays whatever `days` is."""
    pruned = Pruned()
    with store.lock:
        _remove_caches(store, max(days, 1), pruned)
    return pruned


def discard_if_damaged(encoder: Path, spread: Spread | None = None) -> str | None:
    """Make way for the encoder to be made again, if it has to be, and say what was wrong."""
    if not (is_whole(encoder) and is_sealed(encoder) and (how := damage(encoder, spread=spread))):
        return None
    pruned = Pruned()
    if _is_foreign(encoder, _foreign_to_encoder(encoder), pruned):
        raise InputError(
            f"An encoder is damaged ({how}), and can't be replaced. {pruned.spared[0]}"
        )
    discard(encoder)
    return how


def _due(store: Store, days: int, keep: int | None, domains: Collection[str]) -> Iterator[Version]:
    current, retired = store.current(), store.get_retired_domains()
    newer: dict[str | None, int] = defaultdict(int)

    def is_needed_by(domain: str | None, version: Version) -> bool:
        """None stands for the unknown domains of a damaged version."""
        is_recent = _idle_days(version.folder) < days
        if domain is None:
            return is_recent and keep is None
        if keep is None or (domains and domain not in domains):
            return is_recent or (newer[domain] < NEWEST_KEPT and domain not in retired)
        # A domain that was never published keeps something to publish.
        return newer[domain] < (keep if domain in current or domain in retired else max(keep, 1))

    for version in reversed(store.versions()):
        names: list[str | None]
        try:
            names = list(version.domains)
        except NewerFormatError:
            continue
        except InputError:
            names = [None]
        is_concerned = not domains or bool({None, *domains, *retired}.intersection(names))
        is_needed = version.name in current.values() or any(is_needed_by(n, version) for n in names)
        for name in names:
            newer[name] += 1
        if is_concerned and not is_needed:
            yield version


def _remove_version(version: Version, pruned: Pruned) -> None:
    if _is_foreign(version.folder, foreign_files(version.folder), pruned):
        return
    with version.unheld() as is_free:
        if is_free:
            discard(version.folder)
            pruned.versions.append(version.name)
        else:
            pruned.spared.append(f"Version {version.name} stays, since a running job uses it.")


def _remove_caches(store: Store, days: int, pruned: Pruned) -> None:
    clear_abandoned(store.scratch_folder)
    _remove_unfinished(store.versions_folder)
    with unheld(store.jobs_file) as is_free:
        unnamed = _unnamed_encoders(store)
        if not is_free:
            if unnamed:
                pruned.spared.append("Unused encoders stay for now, since another job is running.")
            return
        _remove_unfinished(store.root)
        _remove_unfinished(store.encoders_folder)
        waiting = _waiting_encoder(store, days)
        for folder in unnamed:
            if folder != waiting and not _is_foreign(folder, _foreign_to_encoder(folder), pruned):
                discard(folder)
                pruned.encoders.append(folder.name)
        _remove_old_evaluations(store.root / "evaluations", days)


def _encoders(store: Store) -> list[Path]:
    folders = (path for path in entries(store.encoders_folder) if re.fullmatch(_KEY, path.name))
    return [
        folder for folder in folders if is_whole(folder) and path_exists(folder / "encoder.json")
    ]


def _unnamed_encoders(store: Store) -> list[Path]:
    encoders = _encoders(store)
    for version in store.versions():
        try:
            named = version.manifest["encoders"]
        except InputError:
            # It could name any encoder that was there when it was made.
            made = version.created.timestamp()
            named = [e.name for e in encoders if (e / "encoder.json").stat().st_mtime <= made]
        encoders = [folder for folder in encoders if folder.name not in named]
    return encoders


def _waiting_encoder(store: Store, days: int) -> Path | None:
    """The last encoder to be made or used, if it is recent and no version has ever named it."""
    last = max(_encoders(store), key=last_used, default=None)
    return last if last and not is_sealed(last) and _idle_days(last) < days else None


def _foreign_to_encoder(folder: Path) -> list[str]:
    return [name for name in foreign_files(folder) if not re.fullmatch(_ENCODER_FILE, name)]


def _is_foreign(folder: Path, strangers: list[str], pruned: Pruned) -> bool:
    if folder.is_symlink():
        pruned.spared.append(f"{folder} stays, since it is a link. Delete it yourself.")
    elif strangers:
        pruned.spared.append(
            f"{folder} stays, since xmf has no record of writing its {strangers[0]}. "
            "Delete the folder yourself."
        )
    return folder.is_symlink() or bool(strangers)


def _remove_unfinished(parent: Path) -> None:
    for path in entries(parent):
        if is_unfinished(path.name) or is_half(path):
            discard(path)


def _remove_old_evaluations(parent: Path, days: int) -> None:
    for folder in entries(parent):
        if re.fullmatch(_KEY, folder.name) and is_whole(folder) and _idle_days(folder) >= days:
            _remove_unfinished(folder)
            for fit in entries(folder):
                if re.fullmatch(rf"{_KEY}\.safetensors", fit.name):
                    fit.unlink()
            remove_if_empty(folder)


def _idle_days(folder: Path) -> float:
    # The storage's clock may be ahead of this one.
    return max(0.0, time.time() - last_used(folder)) / _DAY
