"""Which rows of a batch are left out, and why."""

import json
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.tables.ids import ACCOUNT_COLUMNS, find_deleted_accounts
from xmf_spark.tables.kinds import KINDS
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.values import FILE, LINE, PROBLEM, REPEATED_HEADER, constant

BAD_ROW, DUPLICATE, NO_ACCOUNT = "bad row", "duplicate", "no account"
NOT_RATED, DELETED_ACCOUNT = "not rated", "deleted account"
# A row without this cell is left out, and that is nobody's fault.
BLANKS = {
    "ratings": ("rating", NOT_RATED),
    "posts": ("text", "no text"),
    "items": ("title", "no title"),
}
BAD_ROWS = pa.schema({FILE: pa.string(), LINE: pa.int64(), PROBLEM: pa.string()})
MAX_POST = 1_000_000
TOO_LONG = f"the post is over the limit of {MAX_POST:,} characters"
_UNREAL = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

Row = dict[str, Any]


def reasons_of(table: str) -> list[str]:
    """Why a row can be left out for what it holds itself."""
    deleted = [DELETED_ACCOUNT] if get_account_columns(table) else []
    return [BAD_ROW, REPEATED_HEADER, *deleted, *BLANKS.get(table, ())[1:]]


def get_account_columns(table: str) -> list[str]:
    """The columns in which a deleted account drops its row. Each query row gets an answer."""
    is_query = table in ("pairs", "users")
    return [name for name in KINDS[table].names if name in ACCOUNT_COLUMNS and not is_query]


class Checked:
    """A batch of typed rows. `left_out` has a mask for each reason, and no row is in two."""

    def __init__(self, batch: pa.RecordBatch, reading: Reading) -> None:
        kind = reading.kind
        if kind.needs_domain and reading.domain and batch["domain"].null_count:
            place = batch.schema.get_field_index("domain")
            batch = batch.set_column(place, "domain", _filled(batch[place], reading.domain))
        self._batch, self._ids = batch, kind.required_ids
        self._faults = list(self._tests(kind.rating_scale))
        is_header = pc.equal(batch[PROBLEM], REPEATED_HEADER).fill_null(False)
        self._is_out = reduce(pc.or_, (test for test, _ in self._faults))
        self.left_out = {BAD_ROW: pc.and_not(self._is_out, is_header), REPEATED_HEADER: is_header}
        if account_columns := get_account_columns(kind.name):
            is_deleted = reduce(pc.or_, (find_deleted_accounts(batch[n]) for n in account_columns))
            self.left_out[DELETED_ACCOUNT] = pc.and_not(is_deleted, self._is_out)
            self._is_out = pc.or_(self._is_out, is_deleted)
        if kind.name in BLANKS:
            column, reason = BLANKS[kind.name]
            self.left_out[reason] = pc.and_not(_is_blank(batch[column]), self._is_out)
            if reason != NOT_RATED:
                self._is_out = pc.or_(self._is_out, self.left_out[reason])

    def good_rows(self) -> pa.RecordBatch:
        """These include the rows that are NOT_RATED, since each withdraws any earlier rating."""
        if not self._is_out.true_count:
            return self._batch
        return self._batch.filter(pc.invert(self._is_out))

    def bad_rows(self, count: int) -> pa.RecordBatch:
        """Rows of BAD_ROWS: the first `count`, or all if rows have no order."""
        places = pc.indices_nonzero(self.left_out[BAD_ROW])
        places = places if self._batch[LINE].null_count else places[:count]
        rows = self._batch.take(places).select([FILE, LINE, PROBLEM, *self._shown]).to_pylist()
        for place, row in zip(places.to_pylist(), rows, strict=True):
            if row[PROBLEM] is None:
                fault = next(say(row) for test, say in self._faults if test[place].as_py())
                row[PROBLEM] = fault + self._beside(row)
        return pa.RecordBatch.from_pylist(rows, BAD_ROWS)

    @property
    def _shown(self) -> list[str]:
        return [name for name in self._batch.schema.names if name in (*self._ids, "rating")]

    def _tests(
        self, scale: tuple[float, float] | None
    ) -> Iterator[tuple[pa.Array, Callable[[Row], str]]]:
        """Each fault's rows and message, the most telling first."""
        batch = self._batch
        yield batch[PROBLEM].is_valid(), itemgetter(PROBLEM)
        for name in self._ids:
            yield batch[name].is_null(), partial(_no_id, name)
        if "text" in batch.schema.names:
            is_long = pc.greater(pc.binary_length(batch["text"]), MAX_POST)
            # Counting characters is dear, and a post has no more of them than bytes.
            if is_long.true_count:
                is_long = pc.greater(pc.utf8_length(batch["text"]), MAX_POST)
            yield is_long.fill_null(False), lambda _: TOO_LONG
        if "rating" in batch.schema.names:
            ratings = batch["rating"]
            is_unreal = pc.invert(pc.is_finite(ratings)).fill_null(False)
            yield is_unreal, partial(_bad_rating, "is not a number")
            if scale:
                low, high = scale
                is_off = pc.or_(pc.less(ratings, low), pc.greater(ratings, high)).fill_null(False)
                yield is_off, partial(_bad_rating, f"is off the scale of {low:g} to {high:g}")

    def _beside(self, row: Row) -> str:
        """Rows of a DataFrame have no line, so the rest of the row helps to find them."""
        if row[LINE] is not None:
            return ""
        ids = {name: row[name] for name in self._ids if row[name] is not None}
        return f" in the row {json.dumps(ids, ensure_ascii=False, separators=(',', ':'))}"


def filter_rated(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.filter(batch["rating"].is_valid()) if batch["rating"].null_count else batch


def _no_id(name: str, _: Row) -> str:
    return f"no {name}"


def _bad_rating(fault: str, row: Row) -> str:
    spelled = repr(row["rating"])
    return f"rating {_UNREAL.get(spelled, spelled)} {fault}"


def _filled(domains: pa.Array, domain: str) -> pa.Array:
    if domains.null_count == len(domains):
        return constant(domain, len(domains))
    return domains.cast(pa.string()).fill_null(domain).dictionary_encode()


def _is_blank(cells: pa.Array) -> pa.Array:
    if pa.types.is_floating(cells.type):
        return cells.is_null()
    return pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)
