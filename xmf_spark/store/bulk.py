"""Work on every byte of a folder, which tasks do once it is too much for the driver."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from xmf_spark.disk import copy_file
from xmf_spark.store.files import content_names, whole_file

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Runs a function on each of some inputs, as tasks: `partial(run_tasks, spark)`."""

# Less than this is done sooner than a Spark job starts.
TASK_BYTES = 128 << 20


def for_each_file[Result](
    function: Callable[[str], Result], sizes: Mapping[str, int], spread: Spread | None
) -> dict[str, Result]:
    """The function's result for each name in `sizes`."""
    if spread is None or sum(sizes.values()) < TASK_BYTES:
        return {name: function(name) for name in sizes}
    shares: list[list[str]] = []
    room = 0
    for name, size in sizes.items():
        if not shares or size > room:
            shares.append([])
            room = TASK_BYTES
        shares[-1].append(name)
        room -= size
    results = spread(lambda share: [function(name) for name in share], shares)
    return dict(zip(sizes, (result for share in results for result in share), strict=True))


def copy_folder(source: Path, target: Path, spread: Spread | None = None) -> None:
    """The two may be on different file systems."""

    def copy(name: str) -> None:
        with whole_file(target / name) as draft:
            copy_file(source / name, draft)

    sizes = {name: (source / name).stat().st_size for name in content_names(source)}
    for_each_file(copy, sizes, spread)
