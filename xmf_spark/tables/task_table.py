"""A table that Python tasks read, check and rid of duplicates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from xmf_spark.errors import InputError
from xmf_spark.runlog import RowCounts
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.bad_rows import bad_rows_in
from xmf_spark.tables.checks import DUPLICATE, Checked, filter_rated, reasons_of
from xmf_spark.tables.flow import Batches, Flow, Step, Tally, Totals
from xmf_spark.tables.latest import last_of_each
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.scan import Origin
from xmf_spark.tables.table import Table, require_rows, row_counts
from xmf_spark.tables.values import FILE, LINE

# Tally keys, beside the reasons.
_READ, _KEPT = "read", "kept"
_FILE_NUMBER = "_file_number"
_SHOWN_DOMAINS = 20


@dataclass(frozen=True)
class _Domain:
    """The tally key of a domain's kept rows."""

    name: str


class TaskTable(Table):
    """Run the flow that `rows` gives, or one made from it, and `counts` costs no job."""

    # Columns that `_remove_duplicates` needs, whether or not they are requested.
    _CARRIED_COLUMNS: tuple[str, ...] = ()

    def __init__(
        self,
        origin: Origin,
        scan: Callable[[Reading], Flow],
        reading: Reading,
        inputs: InputSettings,
        domains: tuple[str, ...] = (),
    ) -> None:
        """`scan` gives the typed, unchecked rows. Each of `domains` must have rows."""
        super().__init__(origin, reading, inputs)
        self._scan, self._domains, self._totals = scan, domains, Totals()
        self._scanned_with = reading

    def rows(self, *names: str) -> Flow:
        kind, files = self._reading.kind, self._origin.files
        names = names or tuple(kind.names)
        # Other columns can make a row bad, so they are read whether or not they are wanted.
        unread = tuple(c.name for c in kind.columns if c.role == "text" and not c.required)
        reading = replace(self._reading, unread=tuple(set(unread) - set(names)))
        self._scanned_with = reading
        scanned = replace(self._scan(reading), totals=self._totals)
        key, order = _key_and_order(reading, bool(files))
        carried = list(dict.fromkeys([*names, *key, *order, *self._CARRIED_COLUMNS]))
        numbered = scanned.schema.append(pa.field(_FILE_NUMBER, pa.int32()))
        numbers = {file.path: number for number, file in enumerate(files)}
        check = partial(_good_rows, reading, numbers, carried)
        good = scanned.then(check, pa.schema(map(numbered.field, carried)))
        if key:
            good = good.grouped(next(name for name in key if name != "domain"))
        distinct = self._remove_duplicates(good, partial(_distinct_rows, key, order))
        finish = partial(_count_kept_rows, names, kind.needs_domain)
        return distinct.then(finish, pa.schema(map(numbered.field, names)))

    def _remove_duplicates(self, grouped: Flow, keep_latest: Step) -> Flow:
        return grouped.then(keep_latest)

    def domain_counts(self) -> dict[str, int]:
        """The kept rows of each domain of ratings or pairs, in order of name."""
        tally = self._tally()
        return dict(
            sorted((key.name, n) for key, n in tally.items() if isinstance(key, _Domain) and n)
        )

    def _tally(self) -> Tally:
        return self.rows().tally() if self._totals.tally is None else self._totals.tally

    def _count(self) -> RowCounts:
        tally = self._tally()
        dropped = {reason: tally[reason] for reason in reasons_of(self.name)}
        self._judge(tally[_READ], dropped)
        if not tally[_KEPT]:
            # Every rating was withdrawn.
            dropped = self._count_dropped_rows().dropped
            require_rows(self._origin.name, self.name, tally[_READ], dropped)
        found = self.domain_counts()
        if absent := [domain for domain in self._domains if domain not in found]:
            raise InputError(
                f'{self._origin.name} has no {self.name} in the domain "{absent[0]}". '
                f"Its domains: {', '.join(list(found)[:_SHOWN_DOMAINS])}."
            )
        return row_counts(self._origin.name, tally[_READ], dropped, tally[_KEPT], tally[_KEPT])

    def _count_dropped_rows(self) -> RowCounts:
        """The counts of a table that kept no row."""
        tally = self._tally()
        dropped = {reason: tally[reason] for reason in reasons_of(self.name)}
        dropped[DUPLICATE] = tally[_READ] - sum(dropped.values())
        return RowCounts(tally[_READ], 0, {reason: n for reason, n in dropped.items() if n})

    def _bad_rows(self, count: int) -> DataFrame:
        return bad_rows_in(self._scan(self._scanned_with), count, self._scanned_with)


def _key_and_order(reading: Reading, has_files: bool) -> tuple[list[str], list[str]]:
    """Of rows with one key, the last in the order is kept. No rule depends on the partitions."""
    kind = reading.kind
    key = [] if kind.name == "pairs" else [c.name for c in kind.columns if c.role == "id"]
    values = [c.name for c in kind.columns if c.role != "id" and c.name not in reading.unread]
    if not values:
        return key, []
    times = [name for name in values if name == "timestamp"]
    if has_files:
        return key, [*times, _FILE_NUMBER, LINE]
    # Rows of a DataFrame have no order, so their own values settle a tie, and a review last.
    return key, sorted(values, key=lambda name: (name not in times, name == "review"))


def _good_rows(
    reading: Reading,
    file_numbers: Mapping[str, int],
    names: Sequence[str],
    batches: Batches,
    tally: Tally,
) -> Batches:
    for batch in batches:
        checked = Checked(batch, reading)
        tally[_READ] += len(batch)
        tally.update({reason: rows.true_count for reason, rows in checked.left_out.items()})
        if len(good := checked.good_rows()):
            if _FILE_NUMBER in names:
                number = pa.scalar(file_numbers[good[FILE][0].as_py()], pa.int32())
                good = good.append_column(_FILE_NUMBER, pa.repeat(number, len(good)))
            yield good.select(names)


def _distinct_rows(key: Sequence[str], order: Sequence[str], batches: Batches, _: Tally) -> Batches:
    return (last_of_each(batch, key, order) if key else batch for batch in batches)


def _count_kept_rows(
    names: Sequence[str], by_domain: bool, batches: Batches, tally: Tally
) -> Batches:
    for batch in batches:
        # Fold-in also gets the rows that withdraw a rating, which are counted as not rated.
        kept = filter_rated(batch) if "rating" in batch.schema.names else batch
        tally[_KEPT] += len(kept)
        if by_domain:
            domains = pc.dictionary_encode(kept["domain"])
            counts = np.bincount(domains.indices, minlength=len(domains.dictionary)).tolist()
            for name, count in zip(domains.dictionary.to_pylist(), counts, strict=True):
                tally[_Domain(name)] += count
        yield batch.select(names)
