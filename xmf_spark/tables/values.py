"""Cells as people write them, to ids, numbers and times."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as dates

from xmf_spark.tables.compact_dates import parse_compact_dates
from xmf_spark.tables.ids import IS_ROUNDED, normalize_ids
from xmf_spark.tables.kinds import Column, Kind

# Where a row came from, and why it can't be used.
FILE, LINE, PROBLEM = "_file", "_line", "_problem"
# In LINE: the problem is the whole file's.
WHOLE_FILE = -1
# In PROBLEM: the row is no data, and no fault either.
REPEATED_HEADER = "repeated header"

STAR_WORDS = {"很差": 1.0, "较差": 2.0, "还行": 3.0, "推荐": 4.0, "力荐": 5.0}
STAR_WORDS |= {"較差": 2.0, "還行": 3.0, "推薦": 4.0, "力薦": 5.0}
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_RATING = re.compile(rf"({_NUMBER}|[+-]?[0-9]*,(?:[0-9]{{1,2}}|[0-9]{{4,}})) ?(?:星|分|stars?)?")
_YEAR_LAST = re.compile(r"([0-9]{1,2})([/.-])([0-9]{1,2})\2(?:[0-9]{4}|[0-9]{2})\b")
_YEAR_FIRST = re.compile(r"([0-9]{4}) ?[/.年-] ?([0-9]{1,2}) ?[/.月-] ?([0-9]{1,2})日? ?(.*)")
_NO_DATE = datetime(1, 1, 1)
_SHEET_1970 = 25569
TIME = pa.timestamp("us", "UTC")
# dateutil would give GMT+8 the POSIX sign, as 8 hours behind UTC. JavaScript appends a zone name.
_GMT_OFFSET = re.compile(
    r"\(?(?:GMT|UTC?) ?([+-]) ?([0-9]{1,2})(?::?([0-9]{2}))?(?![0-9:.])\)?(?: \(.*\))?", re.I
)
# Hours ahead of UTC. CST, IST and BST each name several zones.
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8}
_ZONE_HOURS |= {"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}

# Says whether the file's dates put the day first; None if nothing shows it.
DayFirst = Callable[[], bool | None]


def arrow_schema(kind: Kind) -> pa.Schema:
    """Typed rows."""
    types = {"rating": pa.float64(), "time": TIME, "unused_time": TIME, "whole": pa.int32()}
    own = [(column.name, types.get(column.role, pa.string())) for column in kind.columns]
    return pa.schema([*own, (FILE, pa.string()), (LINE, pa.int64()), (PROBLEM, pa.string())])


def constant(value: str, size: int) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(np.zeros(size, np.int32), [value], safe=False)


def parse_rating(text: str) -> float:
    text = unicodedata.normalize("NFKC", text).replace("−", "-").lower()
    if text in STAR_WORDS:
        return STAR_WORDS[text]
    if re.fullmatch("★+☆*", text):
        return text.count("★")
    if match := _RATING.fullmatch(text):
        return float(match[1].replace(",", "."))
    if re.fullmatch(r"[0-9]+,[0-9]{3}", text):
        raise ValueError("could have a decimal comma or a thousands comma")
    raise ValueError("is not a number")


def _parse_whole(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}(\.0*)?", text):
        raise ValueError("is not a whole number")
    return int(float(text))


def shows_day_first(text: str) -> bool | None:
    """True for 25/03/2024, False for 03/25/2024, None for a date that shows neither."""
    if match := _YEAR_LAST.match(text.strip()):
        first, second = int(match[1]), int(match[3])
        if (first > 12) != (second > 12):
            return first > 12
    return None


def parse_time(text: str, day_first: DayFirst) -> float:
    """Seconds since 1970. A time without a zone is taken as UTC."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    text = _GMT_OFFSET.sub(lambda zone: f" {zone[1]}{zone[2]:0>2}:{zone[3] or '00'}", text)
    if re.fullmatch(r"[0-9]{1,3}([,. '][0-9]{3}){2,}", text):
        return float(re.sub(r"\D", "", text))
    if re.fullmatch(r"[0-9]+,[0-9]+", text):
        return float(text.replace(",", "."))
    order: bool | None = False
    if match := _YEAR_FIRST.fullmatch(text):
        text = f"{match[1]}-{match[2]:0>2}-{match[3]:0>2} {match[4].removeprefix('T')}".strip()
    elif (match := _YEAR_LAST.match(text)) and int(match[1]) != int(match[3]):
        order = day_first()
        if order is None and match[2] != ".":
            raise ValueError("could be day-first or month-first (say which with --date-order)")
        order = order is not False
        if shows_day_first(text) not in (None, order):
            raise ValueError(f"is not {'day' if order else 'month'}-first, as other dates are")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _parse_free_date(text, bool(order))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def are_sheet_days(times: pa.Array) -> bool:
    """Whether these are a spreadsheet's dates: days since 1900, here those of 1970 to 2099."""
    bounds = pc.min_max(times).as_py()
    return bounds["min"] is not None and _SHEET_1970 <= bounds["min"] <= bounds["max"] < 73051


def from_sheet_days(times: pa.Array) -> pa.Array:
    return pc.round(pc.multiply(pc.subtract(times, _SHEET_1970), 86400))


def with_times(batch: pa.RecordBatch, kind: Kind) -> pa.RecordBatch:
    """Numbers to times since 1970, in whichever unit makes them plausible, or such as 20240131."""
    place = batch.schema.get_field_index("timestamp")
    if place < 0 or batch[place].type == TIME:
        return batch
    numbers = batch[place].to_numpy(zero_copy_only=False)
    numbers = np.where(np.abs(numbers) < 1e20, numbers, np.nan)
    sizes = np.abs(numbers)
    micros = np.select(
        [sizes < 1e11, sizes < 1e14, sizes < 1e17],
        [np.rint(numbers * 1e6), np.rint(numbers * 1e3), numbers],
        numbers / 1e3,
    )
    times = pa.array(np.nan_to_num(micros).astype(np.int64), TIME, mask=np.isnan(micros))
    for is_compact, compact_times in parse_compact_dates(numbers):
        times = pc.replace_with_mask(times, is_compact, pa.array(compact_times, TIME))
    column = kind.columns[place]
    is_invalid = np.asarray(times.is_null()) & ~np.isnan(numbers)
    if column.role == "time" and is_invalid.any():
        digits, refuse = np.where(is_invalid, numbers, 0).astype(np.int64), _refuse("is not a date")
        _, problem = _each_distinct(pa.array(digits, mask=~is_invalid), column, refuse)
        problem = pc.coalesce(batch[PROBLEM], problem)
        batch = batch.set_column(batch.schema.get_field_index(PROBLEM), PROBLEM, problem)
    return batch.set_column(place, "timestamp", times)


def _get_zone_offset(name: str | None, offset: int | None) -> int:
    """Seconds ahead of UTC. An unknown zone name is UTC, whatever this machine's zone is called."""
    return 3600 * _ZONE_HOURS.get(name or "", 0) if offset is None else offset


def _parse_free_date(text: str, day_first: bool) -> datetime:
    try:
        moment = dates.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=_get_zone_offset)
        moment.utcoffset()
    except ValueError, ArithmeticError:
        moment = _NO_DATE
    if moment.year == _NO_DATE.year:
        raise ValueError("is not a date")
    return moment


def convert(
    cells: Mapping[str, pa.Array], kind: Kind, day_first: DayFirst, header: Sequence[str] = ()
) -> pa.RecordBatch:
    """Give `cells` the types of `arrow_schema`; what does not fit becomes its row's problem.

    A time that had no type of time is still a number, for `with_times`. A rating that means
    "not rated", on the given scale or in the export that has this `header`, becomes null.
    """
    schema = arrow_schema(kind)
    nothing = pa.nulls(len(cells[LINE]), pa.string())
    arrays, problems = [], [cells.get(PROBLEM, nothing)]
    for column in kind.columns:
        own, type = cells.get(column.name, nothing), schema.field(column.name).type
        if column.role == "id" and kind.repeats_ids:
            values, problem = _encoded_ids(own, column)
        else:
            values, problem = _convert(own, column, day_first)
            values = values.cast(pa.float64() if type == TIME != values.type else type)
        if column.role == "rating":
            values = clear_sentinels(values, column.get_sentinels(header))
        arrays.append(values)
        is_fault = column.role not in ("unused_time", "post_id")
        if is_fault and problem is not None and problem.null_count < len(problem):
            problems.append(problem)
    first = pc.coalesce(*problems) if len(problems) > 1 else problems[0]
    return pa.record_batch([*arrays, cells[FILE], cells[LINE], first], schema.names)


def clear_sentinels(ratings: pa.Array, sentinels: Sequence[float]) -> pa.Array:
    """`ratings` with null in place of each of `sentinels`."""
    if not sentinels:
        return ratings
    return pc.if_else(np.isin(ratings.to_numpy(zero_copy_only=False), sentinels), None, ratings)


def _encoded_ids(cells: pa.Array, column: Column) -> tuple[pa.Array, pa.Array | None]:
    """As `_convert`, but each distinct id is looked at once, and the result is encoded."""
    is_unusual = pa.types.is_nested(cells.type) or isinstance(cells, pa.ExtensionArray)
    if is_unusual or cells.null_count == len(cells):
        ids, problem = _convert(cells, column, bool)
        return ids.cast(pa.string()).dictionary_encode(), problem
    encoded = pc.dictionary_encode(cells)
    ids, problem = _convert(encoded.dictionary, column, bool)
    ids, rows = ids.cast(pa.string()), encoded.indices.cast(pa.int32())
    has_problem = problem is not None and problem.null_count < len(problem)
    problem = problem.take(rows) if problem is not None and has_problem else None
    if ids.null_count or not ids.equals(encoded.dictionary):
        merged = ids.dictionary_encode()
        ids, rows = merged.dictionary, merged.indices.take(rows)
    return pa.DictionaryArray.from_arrays(rows, ids, safe=False), problem


def _convert(
    cells: pa.Array, column: Column, day_first: DayFirst
) -> tuple[pa.Array, pa.Array | None]:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.null_count == len(cells):
        return pa.nulls(len(cells)), None
    if pa.types.is_nested(cells.type):
        return _each_distinct(pa.repeat("[…]", len(cells)), column, _refuse("is not one value"))
    if column.role == "text":
        text = cells.cast(pa.string())
        return pc.if_else(pc.equal(text, ""), None, text), None
    is_time = column.role in ("time", "unused_time")
    is_number = pa.types.is_integer(cells.type) or cells.type == pa.float64()
    if column.role == "rating" and is_number:
        return cells.cast(pa.float64(), safe=False), None
    if column.role == "whole" and pa.types.is_integer(cells.type):
        fits = pc.less(pc.abs(cells.cast(pa.float64(), safe=False)), 2**31)
        return pc.if_else(fits, cells, None), None
    if is_time and pa.types.is_integer(cells.type):
        return cells.cast(pa.float64(), safe=False), None
    if is_time and pa.types.is_timestamp(cells.type):
        return cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(TIME), None
    if column.role == "rating" and cells.type == pa.float32():
        # Widening would turn 4.1 into 4.0999999.
        encoded = cells.dictionary_encode()
        return encoded.dictionary.cast(pa.string()).cast(pa.float64()).take(encoded.indices), None
    if pa.types.is_floating(cells.type) and column.role != "rating":
        # pandas turns a column of whole numbers with gaps into floats.
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if not is_time:
            exact = 2.0 ** (53 if cells.type == pa.float64() else 24)
            parse = partial(_parse_float_id, exact=exact)
            return _each_distinct(cells.cast(pa.float64()), column, parse)
    text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    text = pc.if_else(pc.equal(text, ""), None, text)
    if column.role == "rating":
        return _each_distinct(text, column, parse_rating)
    if column.role == "whole":
        return _each_distinct(text, column, _parse_whole)
    if is_time:
        is_digits = pc.match_substring_regex(text, f"^{_NUMBER}$")
        spelled = pc.if_else(is_digits, None, text)
        times, problem = _each_distinct(spelled, column, partial(parse_time, day_first=day_first))
        numbers = pc.if_else(is_digits, text, None).cast(pa.float64())
        return pc.coalesce(numbers, times.cast(pa.float64())), problem
    ids, is_rounded = normalize_ids(text, column.name)
    if is_rounded is None:
        return ids, None
    _, problem = _each_distinct(pc.if_else(is_rounded, text, None), column, _refuse(IS_ROUNDED))
    return ids, problem


def _parse_float_id(value: float, exact: float) -> str:
    if not value.is_integer() or abs(value) >= exact:
        raise ValueError("is a float that may have been rounded; store the column as text")
    return str(int(value))


def _refuse(reason: str) -> Callable[[str], None]:
    def refuse(_: str) -> None:
        raise ValueError(reason)

    return refuse


def _each_distinct(
    cells: pa.Array, column: Column, parse: Callable[..., object]
) -> tuple[pa.Array, pa.Array]:
    """Parse each distinct cell once: a million ratings have a handful of spellings."""
    encoded = cells.dictionary_encode()
    values: list[object] = []
    problems: list[str | None] = []
    for cell in encoded.dictionary.to_pylist():
        try:
            values.append(parse(cell))
            problems.append(None)
        except ValueError as error:
            values.append(None)
            problems.append(f'{column.name} "{str(cell)[:60]}" {error}')
    rows = encoded.indices
    return pa.array(values).take(rows), pa.array(problems, pa.string()).take(rows)
