"""Checked rows, and the account of every row that was left out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from xmf_spark.errors import EmptyTableError, InputError
from xmf_spark.runlog import RowCounts, RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.bad_rows import allow_bad_rows, first_bad_rows
from xmf_spark.tables.checks import (
    BAD_ROW,
    BLANKS,
    DELETED_ACCOUNT,
    DUPLICATE,
    MAX_POST,
    NO_ACCOUNT,
    TOO_LONG,
    get_account_columns,
    reasons_of,
)
from xmf_spark.tables.duplicates import distinct_rows
from xmf_spark.tables.flow import Flow
from xmf_spark.tables.ids import build_deleted_account_sql
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.observed import Observed
from xmf_spark.tables.scan import Origin, Scan
from xmf_spark.tables.source_file import require_local_files_unchanged
from xmf_spark.tables.values import LINE, PROBLEM, REPEATED_HEADER

REASON = "_reason"


class Table(ABC):
    """Run one action over the rows, then call `counts`, and publish nothing before it returns."""

    def __init__(self, origin: Origin, reading: Reading, inputs: InputSettings) -> None:
        self.name = reading.kind.name
        self.bad_rows_file: Path | None = None
        self._origin, self._reading, self._inputs = origin, reading, inputs
        self._counts: RowCounts | None = None

    @abstractmethod
    def rows(self, *names: str) -> Flow:
        """These columns, or all."""

    def collect(self, *names: str) -> pa.Table:
        return self.rows(*names).collect()

    def counts(self) -> RowCounts:
        """Raises InputError for bad rows, an empty table, or a requested domain with no rows."""
        if self._counts is None:
            self._counts = self._count()
        return self._counts

    def record(self, log: RunLog) -> None:
        """Put `counts` in the summary, and say what was dropped and where bad rows are listed."""
        record_rows(log, self.name, self.counts(), self.bad_rows_file)

    @abstractmethod
    def _count(self) -> RowCounts: ...

    @abstractmethod
    def _bad_rows(self, count: int) -> DataFrame:
        """FILE, LINE and PROBLEM of the first `count` bad rows, and maybe of more."""

    def _judge(self, read: int, dropped: Mapping[str, int]) -> None:
        require_local_files_unchanged(self._origin.files)
        if count := dropped[BAD_ROW]:
            wanted = count if count <= self._inputs.max_bad_rows else 1
            rows = first_bad_rows(self._bad_rows(wanted), wanted, self._origin, self._reading)
            self.bad_rows_file = allow_bad_rows(rows, count, self.name, self._inputs)
        require_rows(self._origin.name, self.name, read, dropped)


class FrameTable(Table):
    """A table that stays in the JVM, to be joined there: posts, follows and their accounts.

    The action must read every row once: no `limit`, and no `orderBy`, which samples its input.
    """

    def __init__(self, scan: Scan, reading: Reading, inputs: InputSettings) -> None:
        super().__init__(scan, reading, inputs)
        self._accounts: Table | None = None
        self._linked: Observed | None = None
        self._rows = with_reasons(scan.rows, reading)
        by_reason = [F.count_if(F.col(REASON) == reason) for reason in reasons_of(self.name)]
        self._read = Observed(self._rows, [F.count("*"), *by_reason])
        good = distinct_rows(self._read.frame.where(F.col(REASON).isNull()), self.name, scan)
        self._kept = Observed(good.select(*reading.kind.names), [F.count("*")])
        self.frame = self._kept.frame

    def rows(self, *names: str) -> Flow:
        return Flow.of(self.frame.select(*names or "*"))

    def link(self, accounts: Table, frame: DataFrame, is_linked: Column | None = None) -> None:
        """Carry on as `frame`, which is joined to `accounts`; keep only rows that are linked."""
        self._accounts, self.frame = accounts, frame
        if is_linked is not None:
            self._linked = Observed(frame, [F.count_if(is_linked)])
            self.frame = self._linked.frame.where(is_linked)

    def record(self, log: RunLog) -> None:
        super().record(log)
        if self._accounts:
            self._accounts.record(log)

    def _count(self) -> RowCounts:
        if self._accounts:
            self._accounts.counts()
        read, *by_reason = self._read.values()
        dropped = dict(zip(reasons_of(self.name), by_reason, strict=True))
        self._judge(read, dropped)
        kept = self._kept.values()[0]
        linked = self._linked.values()[0] if self._linked else kept
        return row_counts(self._origin.name, read, dropped, kept, linked)

    def _bad_rows(self, count: int) -> DataFrame:
        return self._rows.where(F.col(REASON) == BAD_ROW)


def require_rows(source: str, table: str, read: int, dropped: Mapping[str, int]) -> None:
    if read == sum(dropped.values()):
        what = f"no usable rows ({_listed(dropped)})" if read else "no rows"
        raise EmptyTableError(f"{source}: the {table} table is empty: it has {what}.")


def _listed(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{reason}: {n:,}" for reason, n in dropped.items() if n)


def row_counts(
    source: str, read: int, dropped: dict[str, int], distinct: int, linked: int
) -> RowCounts:
    """Of the rows that were not `dropped`, so many were distinct, and of those so many linked."""
    if not linked:
        raise InputError(
            f"No user_id in {source} is a social_id in the accounts table. "
            "Check that the two belong together, and which column is which."
        )
    later = {DUPLICATE: read - sum(dropped.values()) - distinct, NO_ACCOUNT: distinct - linked}
    return RowCounts(read, linked, {reason: n for reason, n in (dropped | later).items() if n})


def record_rows(
    log: RunLog, table: str, counts: RowCounts, bad_rows_file: Path | str | None
) -> None:
    if counts.dropped and log.rows.get(table) != counts:
        log.say(
            f"Kept {counts.kept:,} of {counts.read:,} {table} rows ({_listed(counts.dropped)})."
        )
    log.rows[table] = counts
    if bad_rows_file:
        bad = counts.dropped[BAD_ROW]
        log.say(f"Bad rows left out of {table}: {bad:,}, listed in {bad_rows_file}")


def with_reasons(rows: DataFrame, reading: Reading) -> DataFrame:
    """Fill PROBLEM for bad rows, and give every row that is left out its reason."""
    kind, ids = reading.kind, reading.kind.required_ids
    # Rows of a DataFrame have no line, so the rest of the row helps to find them.
    beside = f"if({LINE} is null, ' in the row ' || to_json(struct({', '.join(ids)})), '')"
    faults = [(f"{PROBLEM} is not null", PROBLEM)]
    faults += [(f"{name} is null", f"'no {name}' || {beside}") for name in ids]
    if "text" in kind.names:
        too_long = f"octet_length(text) > {MAX_POST} and length(text) > {MAX_POST}"
        faults.append((too_long, f"'{TOO_LONG}'"))
    problem = " ".join(f"when {test} then {message}" for test, message in faults)
    reason = f"when {PROBLEM} = '{REPEATED_HEADER}' then {PROBLEM} "
    reason += f"when {' or '.join(f'({test})' for test, _ in faults)} then '{BAD_ROW}'"
    for name in get_account_columns(kind.name):
        reason += f" when {build_deleted_account_sql(name)} then '{DELETED_ACCOUNT}'"
    if kind.name in BLANKS:
        column, blank = BLANKS[kind.name]
        reason += rf" when {column} is null or {column} not rlike '(?U)\\S' then '{blank}'"
    return rows.withColumns(
        {REASON: F.expr(f"case {reason} end"), PROBLEM: F.expr(f"case {problem} end")}
    )
