"""From fitted domains to the current version, by way of the quality check."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from xmf_spark.errors import InputError, QualityError
from xmf_spark.evaluation.gate.comparison import Comparison
from xmf_spark.models.validation_sample import ValidationSample
from xmf_spark.redaction import without_secrets
from xmf_spark.runlog import RunLog
from xmf_spark.store.pruning import Pruned
from xmf_spark.store.version_record import DomainRecord
from xmf_spark.store.versions import Store
from xmf_spark.workflows.compare import warn_not_compared
from xmf_spark.workflows.quality import ModelSummary, check_quality


@dataclass(frozen=True)
class Fitted:
    """The domains' models, in a folder that is not yet a version."""

    draft: Path
    domains: dict[str, DomainRecord]
    encoders: Collection[str]
    """The keys of the encoders that training read."""

    samples: Mapping[str, list[ValidationSample]] = field(default_factory=dict)


def publish_if_sound(
    store: Store,
    fitted: Fitted,
    comparisons: Mapping[str, Comparison],
    origin: dict[str, Any],
    force: bool,
    log: RunLog,
) -> QualityError | None:
    """Add the version, and publish all of its domains or none. If none, return why.

    `comparisons` read the current models' files, so the caller computes them without the lock.
    """
    compared = {name: asdict(comparison) for name, comparison in comparisons.items()}
    # The lock keeps another run from publishing, or pruning, between these steps.
    with store.lock:
        failures = {}
        for name, record in sorted(fitted.domains.items()):
            candidate = ModelSummary(record.metrics, origin["settings"])
            if failure := _find_failure(store, name, candidate, comparisons.get(name), log):
                failures[name] = failure
        is_held = bool(failures) and not force
        quality = {"failures": failures, "held": is_held, "comparisons": compared}
        log.version = store.add(
            fitted.draft, fitted.domains, origin | {"quality": quality}, fitted.encoders
        )
        if not is_held:
            store.publish(log.version)
    for name, record in sorted(fitted.domains.items()):
        log.metrics[name] = record.metrics | {
            "quality_failure": failures.get(name),
            "comparison": compared.get(name),
        }
    reasons = " ".join(f"{name}: {failure}." for name, failure in failures.items())
    if is_held:
        return QualityError(
            f"Version {log.version} failed the quality check, so it is kept but not published. "
            f"{reasons} If that is as it should be, run `models publish {log.version}`, or train "
            "with --force."
        )
    if failures:
        log.warn(f"Published only because of --force. {reasons}")
    return None


def warn_of_lost_domains(
    store: Store, found: Collection[str], ratings: str | None, log: RunLog
) -> None:
    """A cut export can lose a whole domain, and then there is no new model to fail the check."""
    for name, version in sorted(store.current().items()):
        with suppress(InputError):
            source = store.version(version).manifest["settings"]["ratings"]
            if name not in found and without_secrets(source or "") == without_secrets(
                ratings or ""
            ):
                log.warn(
                    f"{name}: {ratings} no longer has its ratings, so {version} stays current. "
                    f"If that is intended, run `models retire --domain {name}`."
                )


def tidy(prune: Callable[[], Pruned], log: RunLog) -> None:
    """Prune after a job. The job's own work is done, so a failure here does not fail it."""
    try:
        report_pruned(prune(), log)
    except (OSError, InputError) as error:
        log.warn(f"The store could not be pruned: {error}")


def report_pruned(pruned: Pruned, log: RunLog) -> None:
    for kind, names in (("versions", pruned.versions), ("encoders", pruned.encoders)):
        if names:
            log.say(f"Removed {kind}: {', '.join(sorted(names))}.")
    for sentence in pruned.spared:
        log.warn(sentence)


def _find_failure(
    store: Store,
    name: str,
    candidate: ModelSummary,
    comparison: Comparison | None,
    log: RunLog,
) -> str | None:
    current = None
    if (in_use := store.current().get(name)) is not None:
        try:
            version = store.version(in_use)
            metrics = version.domains[name].record.metrics
            current = ModelSummary(metrics, version.manifest["settings"])
        except InputError as error:
            warn_not_compared(name, error, log)
    verdict = check_quality(candidate, current, comparison)
    for warning in verdict.warnings:
        log.warn(f"{name}: {warning}.")
    return "; ".join(verdict.failures) or None
