"""Replacing a folder at a URI, file by file. The caller has the folder's lock.

Meanwhile the folder holds a notice, which makes readers fail and not take a part for the whole.
The notice also says where the new files wait, so that the next run can finish after a kill.
"""

import json
from pathlib import Path
from typing import Any

from xmf_spark import remote
from xmf_spark.disk import entries
from xmf_spark.leases import confirm_leases

# It is neither Parquet nor, despite its name, gzip: so Spark's text readers stop at it too.
NOTICE = "INCOMPLETE-run-the-job-again.gz"


def swap(draft: Path, target: Path, old: list[str]) -> None:
    """Put the files of `draft` in place of those named `old`."""
    notice = {"work": draft.parent.name, "old": old, "new": _names(draft)}
    confirm_leases()
    remote.put_bytes(target / NOTICE, json.dumps(notice).encode())
    finish(draft, target)


def finish(draft: Path, target: Path) -> None:
    """Bring in the rest of `draft`, if its swap has begun. It can be repeated."""
    notice = _notice(target)
    if notice.get("work") != draft.parent.name:
        return
    waiting = _names(draft)
    arrived = set(notice["new"]) - set(waiting)
    # A reader may wait for `_SUCCESS`, so such files go first and come last.
    for name in sorted(set(notice["old"]) - arrived - {NOTICE}, key=_is_data):
        remote.remove_file(target / name)
    remote.carry(draft, target, [name for name in waiting if _is_data(name)])
    remote.carry(draft, target, [name for name in waiting if not _is_data(name)])
    confirm_leases()
    if lost := set(notice["new"]) - set(_names(target)):
        raise FileNotFoundError(f"{target} is incomplete: {min(lost)} is lost. Run the job again.")
    remote.remove_file(target / NOTICE)


def names_in_play(target: Path) -> set[str]:
    """What xmf may have written in a folder whose swap was cut short. Empty for any other."""
    notice = _notice(target)
    return {NOTICE, *notice["old"], *notice["new"]} if notice else set()


def _notice(target: Path) -> dict[str, Any]:
    try:
        return json.loads(remote.get_bytes(target / NOTICE))
    except FileNotFoundError, ValueError:
        return {}


def _names(folder: Path) -> list[str]:
    return [path.name for path in entries(folder)]


def _is_data(name: str) -> bool:
    return not name.startswith("_")
