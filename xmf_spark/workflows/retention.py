"""`models prune` and `models retire`: the actions that take data out of a store."""

import shlex
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from filelock import Timeout

from xmf_spark.errors import InputError, XmfError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.store import ModelsSettings
from xmf_spark.store.post_cache import PostCache
from xmf_spark.store.pruning import prune
from xmf_spark.store.version_record import Version
from xmf_spark.store.versions import Store
from xmf_spark.workflows.publish import report_pruned


def retire_domains(store: Store, domains: tuple[str, ...], log: RunLog) -> None:
    with store.lock:
        previous_versions = store.current()
        store.retire(domains)
    log.metrics["retired"] = {name: previous_versions.get(name) for name in domains}
    for name in domains:
        line = f"{name}: retired. Its files stay until they are pruned."
        if version := previous_versions.get(name):
            line += f" To undo this, run `models publish {version} --domain {shlex.quote(name)}`."
        log.say(line)


def prune_store(
    store: Store, request: ModelsSettings, domains: tuple[str, ...], log: RunLog
) -> None:
    """Prune. A purge, `--keep 0 --keep-days 0`, fails unless it leaves only up-to-date versions.

    It is the last step in removing a user, so its exit status must say whether they are gone.
    """
    is_purge = request.keep == 0 and request.keep_days == 0
    with store.lock:
        spared_caches = []
        if is_purge and (full_training := _find_last_full_training(store)):
            _refuse_outdated_domains(store, domains, full_training.name)
            started = datetime.fromisoformat(full_training.manifest["started"])
            spared_caches = _remove_post_caches(store, unused_since=started)
        pruned = prune(store, request.keep_days, request.keep, domains)
    pruned.spared += spared_caches
    report_pruned(pruned, log)
    log.metrics["removed"] = {"versions": pruned.versions, "encoders": pruned.encoders}
    advice = " Give --keep N to remove recent ones too." if request.keep is None else ""
    log.say(f"Versions left: {len(store.versions()):,}.{advice}")
    if is_purge and pruned.spared:
        raise XmfError(
            "Some files could not be pruned, and may still hold removed users. Resolve the "
            "warnings, and prune again."
        )


def _find_last_full_training(store: Store) -> Version | None:
    """Return the newest version that was trained on all domains of its ratings."""
    for version in reversed(store.versions()):
        with suppress(InputError):
            if version.manifest.get("all_domains"):
                return version
    return None


def _remove_post_caches(store: Store, unused_since: datetime) -> list[str]:
    """Remove the caches of earlier exports' paths. Return a warning for each that is locked."""
    warnings = []
    for cache in PostCache.all_in(store.root):
        try:
            with cache.held():
                if cache.load().last_used < unused_since.timestamp():
                    cache.forget()
        except Timeout:
            warnings.append(f"{cache.folder} stays, since a running job uses it.")
    return warnings


def _refuse_outdated_domains(
    store: Store, domains: Collection[str], last_full_training: str
) -> None:
    """Raise InputError if a domain would keep a version from before the last training of all.

    Nothing is pruned then, which keeps the evidence for the next attempt, and the rollback history
    in case the export was truncated.
    """
    newest_versions: dict[str, str] = {}
    for version in store.versions():
        with suppress(InputError):
            newest_versions |= dict.fromkeys(version.domains, version.name)
    retired = store.get_retired_domains()
    outdated = sorted(
        name
        for name, kept_version in (newest_versions | store.current()).items()
        if kept_version < last_full_training
        and name not in retired
        and (not domains or name in domains)
    )
    if outdated:
        names = shlex.quote(",".join(outdated))
        raise InputError(
            f"Nothing was pruned, because removed users would remain in {', '.join(outdated)}: the "
            f"version in use is older than {last_full_training}, the last training of all domains. "
            f"Publish a newer one with `train --domain {names}`, or, if the export no longer has "
            f"those ratings, run `models retire --domain {names}`. Then prune again."
        )
