"""Numbers whose digits are a date: 20240131, 202401311830 and 20240131183000."""

from collections.abc import Iterator

import numpy as np

_FIRST_DATE, _LAST_DATE = 19690101, 21009999
# Digits after the day's: none, HHMM or HHMMSS.
_TIME_DIGIT_COUNTS = (0, 4, 6)
# About 4% of the values of a counter that passes through this range are valid dates.
_MIN_COUNTER_VALUES = 20
_MAX_COUNTER_VALID_FRACTION = 0.25


def parse_compact_dates(numbers: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each format in `numbers`, a mask of its rows and their times, NaT for invalid dates."""
    for digit_count in _TIME_DIGIT_COUNTS:
        unit = 10**digit_count
        is_compact = (_FIRST_DATE * unit <= numbers) & (numbers <= _LAST_DATE * unit)
        if is_compact.any() and not _is_counter(numbers, digit_count):
            yield is_compact, _parse_digits(numbers[is_compact], digit_count)


def _is_counter(numbers: np.ndarray, digit_count: int) -> bool:
    unit = 10**digit_count
    distinct = np.unique(numbers[(1e6 * unit <= numbers) & (numbers < 1e8 * unit)])
    in_range = distinct[(_FIRST_DATE * unit <= distinct) & (distinct <= _LAST_DATE * unit)]
    valid_count = np.count_nonzero(~np.isnat(_parse_digits(in_range, digit_count)))
    is_mostly_invalid = valid_count < _MAX_COUNTER_VALID_FRACTION * len(distinct)
    return len(distinct) >= _MIN_COUNTER_VALUES and bool(is_mostly_invalid)


def _parse_digits(numbers: np.ndarray, digit_count: int) -> np.ndarray:
    digits = numbers.astype(np.int64) * 10 ** (6 - digit_count)
    month, day, hour, minute, second = (digits // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = ((digits // 10**10 - 1970) * 12 + month - 1).astype("datetime64[M]")
    seconds = (((day - 1) * 24 + hour) * 60 + minute) * 60 + second
    times = months.astype("datetime64[us]") + seconds.astype("timedelta64[s]")
    is_valid = (month >= 1) & (month <= 12) & (times.astype("datetime64[M]") == months)
    is_valid &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(is_valid, times, np.datetime64("NaT", "us"))
