"""The `models` job. It needs no Spark."""

import json
from typing import Any

from xmf_spark.disk import path_exists
from xmf_spark.errors import InputError, NewerFormatError
from xmf_spark.runlog import RunLog
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.store import ModelsSettings
from xmf_spark.store.files import damaged
from xmf_spark.store.seals import damage
from xmf_spark.store.version_record import Version
from xmf_spark.store.versions import Store
from xmf_spark.workflows.retention import prune_store, retire_domains

_METRICS = ("ratings", "validation_rmse", "biases_rmse", "validation_ndcg", "popular_ndcg")
_COLUMNS = ("version", "domain", "state", "model", *_METRICS)


def manage_models(request: ModelsSettings, common: CommonSettings, log: RunLog) -> None:
    store, domains = Store.at(common.store), common.named_domains
    if not any(
        path_exists(p) for p in (store.versions_folder, store.scratch_folder, store.jobs_file)
    ):
        raise InputError(f"There is no store at {common.store}. Train a model, or check --store.")
    if request.action == "list":
        _list(store, domains, log)
    elif request.action == "show":
        _show(store, domains, request.version, log)
    elif request.action == "prune":
        prune_store(store, request, domains, log)
    elif request.action == "retire":
        retire_domains(store, domains, log)
    else:
        _switch(store, common, request.version, log)


def _list(store: Store, domains: tuple[str, ...], log: RunLog) -> None:
    history = store.history()
    rows = [row for version in reversed(store.versions()) for row in _rows(version, history)]
    present = {row["version"] for row in rows}
    for name, versions in history.items():
        if versions[-1] not in present:
            log.warn(f"The current version of {name}, {versions[-1]}, is gone from the store.")
    retired = store.get_retired_domains()
    for row in rows:
        if row["domain"] in retired and row["state"] == "not current":
            row["state"] = "retired"
    rows = [row for row in rows if not domains or row["domain"] in (None, *domains)]
    log.metrics["versions"] = rows
    if not rows:
        log.say(f"{store.root} has no versions{' of ' if domains else ''}{', '.join(domains)}.")
        return
    lines = [_COLUMNS, *([_cell(row.get(column)) for column in _COLUMNS] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        log.say("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())
    for note in dict.fromkeys(row["note"] for row in rows if row.get("note")):
        log.say(note)


def _rows(version: Version, history: dict[str, list[str]]) -> list[dict[str, Any]]:
    """One for each of the version's domains, or for those that point to it if it can't be read."""
    in_use = [name for name, versions in history.items() if versions[-1] == version.name]
    try:
        names = sorted(version.domains)
    except InputError:
        names = in_use
    rows = []
    for name in names or [""]:
        row: dict[str, Any] = {"version": version.name, "domain": name or None}
        try:
            row |= _facts(version, name, history.get(name, []))
        except InputError as error:
            state = "newer format" if isinstance(error, NewerFormatError) else "damaged"
            row |= {"state": f"current, {state}" if name in in_use else state, "note": str(error)}
        rows.append(row)
    return rows


def _facts(version: Version, domain: str, published: list[str]) -> dict[str, Any]:
    is_current = published[-1:] == [version.name]
    # Reading every byte of a month's versions would make a listing slow.
    metrics = version.checked(domain, thoroughly=is_current).record.metrics
    facts = {column: metrics.get(column) for column in _METRICS}
    facts |= {"model": version.manifest["settings"]["model"], "state": "not current"}
    quality = version.manifest["quality"]
    if is_current:
        facts["state"] = "current"
    elif quality["held"] and version.name not in published:
        facts["state"] = "held"
        if failure := quality["failures"].get(domain):
            facts["note"] = f"{version.name} is held for {domain}: {failure}."
    return facts


def _cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4f}" if isinstance(value, float) else str(value or "-")


def _show(store: Store, domains: tuple[str, ...], name: str | None, log: RunLog) -> None:
    opened = store.open(domains, name)
    for version in map(store.version, sorted({stored.version for stored in opened})):
        log.version = version.name
        log.metrics[version.name] = version.manifest
        shown = {"version": version.name, **version.manifest}
        for line in json.dumps(shown, indent=2, ensure_ascii=False).split("\n"):
            log.say(line)
        for folder in (store.encoders_folder / key for key in version.manifest["encoders"]):
            if how := damage(folder):
                raise damaged(folder, how)


def _switch(store: Store, common: CommonSettings, version: str | None, log: RunLog) -> None:
    with store.lock:
        before = store.current()
        if version:
            after = dict.fromkeys(store.publish(version, common.named_domains), version)
        elif not before:
            raise InputError(f"Nothing is published in {store.root}, so nothing can be undone.")
        elif common.domain:
            after = store.roll_back(common.named_domains or list(before))
        else:
            # Domains that the last training did not touch have no reason to go back.
            last = max(before.values())
            after = store.roll_back([name for name in before if before[name] == last])
    log.version, log.metrics["versions"] = max(after.values()), after
    for name, now in sorted(after.items()):
        log.say(f"{name}: {now} is current (before: {before.get(name, 'none')}).")
    if any(now < before.get(name, now) for name, now in after.items()):
        log.warn("An older version still knows the users who were removed after it was trained.")
