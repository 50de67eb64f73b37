"""Ratings without a header whose third column is evidently not the rating."""

import re
from collections.abc import Sequence

from xmf_spark.errors import InputError
from xmf_spark.tables.values import parse_rating

_DATE = re.compile(r"[0-9]{1,4}[-/.年][0-9]{1,2}[-/.月][0-9]{1,4}")
# No count of plays or clicks is typically this large, and every epoch time and YYYYMMDD date is.
_MIN_TIME = 1e7
# Years, and a spreadsheet's day numbers from 1995 to 2050.
_CALENDAR_RANGES = ((1900, 2100), (34_700, 55_000))
_MIN_CALENDAR_ROWS = 3
_MIN_SWAPPED_ROWS = 10


def require_rating_third(rows: Sequence[tuple[int, list[str]]], where: str) -> None:
    """Raises InputError unless the numbered `rows` could be user, item, rating."""
    rows = [(number, cells) for number, cells in rows if len(cells) >= 3]
    if rows and (cause := _find_cause([cells for _, cells in rows])):
        number, cells = rows[0]
        raise InputError(
            f"{where}, line {number}: a file without a header is read as user_id, item_id, rating, "
            f'timestamp, but its third column ("{cells[2][:60]}") {cause}. Add a header line that '
            "names the columns. A rating column is required."
        )


def has_date_third(cells: Sequence[str]) -> bool:
    """Whether the third of a row's `cells` is a date."""
    return len(cells) >= 3 and bool(_DATE.match(cells[2]))


def _find_cause(rows: list[list[str]]) -> str | None:
    second, third = (_parse_numbers([cells[index] for cells in rows]) for index in (1, 2))
    time_count = sum(map(has_date_third, rows)) + sum(value >= _MIN_TIME for value in third)
    is_calendar = len(third) >= _MIN_CALENDAR_ROWS and any(
        low <= min(third) and max(third) <= high for low, high in _CALENDAR_RANGES
    )
    if is_calendar or 2 * time_count > len(rows):
        return "holds timestamps or ids, not ratings"
    if len(second) == len(rows) >= _MIN_SWAPPED_ROWS and third:
        is_scale = max(second) <= 10 < max(third) / 10 and len(set(second)) > 2
        # A user rates an item once, but gives one rating many times.
        has_repeated_pairs = len({tuple(cells[:2]) for cells in rows}) < 0.8 * len(rows)
        if is_scale and has_repeated_pairs:
            return "holds ids, and its second column ratings"
    return None


def _parse_numbers(cells: list[str]) -> list[float]:
    numbers = []
    for cell in cells:
        try:
            numbers.append(parse_rating(cell))
        except ValueError:
            continue
    return numbers
