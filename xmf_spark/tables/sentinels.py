"""Sentinel values: numbers such as 0, -1 and 99 that an export writes for "not rated"."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from math import ceil, sqrt

import numpy as np

# The number of ratings in each bin of `build_histogram`.
Histogram = Mapping[float, int]

_DISTANT_SENTINELS = (99.0, -99.0, 999.0, -999.0, 9999.0, -9999.0)
_MAX_BIN = 1000.25
# Values above this are counts or amounts, in which 0 is a measurement.
_MAX_SCALE_TOP = 100
_USUAL_SCALE_TOPS = (5, 10, 20, 100)
# A tail of counts ends in single rows, so this many rows at the maximum show the top of a scale.
_MIN_TOP_COUNT = 10
# Each export's normalized column names. Both 0 and -1 mean "not rated" in all of them.
_EXPORTS_WITH_SENTINELS = {
    "Goodreads library": {"myrating", "exclusiveshelf"},
    "Goodreads library, selected columns": {"bookid", "myrating", "averagerating"},
    "Goodreads interactions": {"bookid", "isread", "rating"},
    "Goodreads reviews": {"bookid", "reviewid", "nvotes", "rating"},
    "Book-Crossing": {"isbn", "bookrating"},
    "MyAnimeList list": {"myscore", "mystatus"},
    "MyAnimeList crawl": {"animeid", "watchingstatus", "rating"},
}


class _Meaning(Enum):
    RATING = auto()
    NOT_RATED = auto()
    AMBIGUOUS = auto()


@dataclass(frozen=True)
class Sentinels:
    """What one domain's distribution shows."""

    values: tuple[float, ...] = ()
    # A value that could be a rating or a sentinel.
    ambiguous_value: float | None = None


def find_export_sentinels(column_names: set[str]) -> tuple[float, ...]:
    """The sentinels of the known export that has these normalized `column_names`."""
    is_known = any(names <= column_names for names in _EXPORTS_WITH_SENTINELS.values())
    return (0.0, -1.0) if is_known else ()


def find_scale_sentinels(low: float, high: float) -> tuple[float, ...]:
    """The sentinels of a known rating scale. Any other value outside it is an error."""
    adjacent = (value for value in (0.0, -1.0) if value < low)
    distant = (value for value in _DISTANT_SENTINELS if _is_distant(value, low, high))
    return (*adjacent, *distant)


def build_histogram(ratings: np.ndarray) -> Histogram:
    """Each multiple of 0.5 has a bin, and so has each interval between two. NaN is skipped."""
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    halves = np.floor(2 * np.clip(values, -_MAX_BIN, _MAX_BIN)) / 2
    is_exact = (halves == values) | np.isin(values, _DISTANT_SENTINELS)
    bins, indices = np.unique(np.where(is_exact, values, halves + 0.25), return_inverse=True)
    return dict(zip(bins.tolist(), np.bincount(indices, counts).astype(int).tolist(), strict=True))


def infer_sentinels(histogram: Histogram) -> Sentinels:
    """Decide from the distribution of all of a domain's ratings."""
    found: list[float] = []
    others = {value: n for value, n in histogram.items() if value not in _DISTANT_SENTINELS}
    for value in _DISTANT_SENTINELS:
        if value in histogram and len(others) > 1 and _is_distant(value, min(others), max(others)):
            is_tail = value > 0 and histogram[value] == 1 and _are_counts(others)
            found += [] if is_tail else [value]
    rest = {value: n for value, n in histogram.items() if value not in found}
    # Other negative values show a scale that extends below 0.
    if any(value < 0 and value != -1 for value in rest):
        return Sentinels(tuple(found))
    for value, classify in ((-1.0, _classify_minus_one), (0.0, _classify_zero)):
        if value in rest:
            meaning = classify(rest)
            if meaning is not _Meaning.NOT_RATED:
                return Sentinels(tuple(found), value if meaning is _Meaning.AMBIGUOUS else None)
            found.append(value)
            del rest[value]
    return Sentinels(tuple(found))


def _is_distant(value: float, low: float, high: float) -> bool:
    return abs(value) + 1 >= 10 * max(abs(low), abs(high))


def _are_counts(histogram: Histogram, tail_ratio: float = 2) -> bool:
    """Counts concentrate at their low end, and ratings in their upper half.

    The highest value is a tail if the lowest is `tail_ratio` times as frequent.
    """
    low, high = min(*histogram, 1), max(histogram)
    mean = sum(value * n for value, n in histogram.items()) / sum(histogram.values())
    has_tail = tail_ratio * histogram[high] <= histogram.get(low, 0)
    has_tail |= ceil(high) not in _USUAL_SCALE_TOPS
    return high > _MAX_SCALE_TOP or mean - low < (0.5 if has_tail else 0.4) * (high - low)


def _classify_minus_one(histogram: Histogram) -> _Meaning:
    rest = {value: n for value, n in histogram.items() if value != -1}
    top = max(rest, default=0)
    # Feedback such as dislike, like and love.
    if top <= 2 or (top < 4 and 0 in rest) or len(rest) == 1:
        return _Meaning.RATING
    positive = {value: n for value, n in rest.items() if value > 0}
    # Among counts or event weights, -1 may be a downvote.
    if top < 4 or _are_counts(positive):
        return _Meaning.AMBIGUOUS
    return _Meaning.NOT_RATED


def _classify_zero(histogram: Histogram) -> _Meaning:
    positive = {value: n for value, n in histogram.items() if value > 0}
    if len(positive) < 2 or max(positive) <= 2 or _are_counts(positive, tail_ratio=4):
        return _Meaning.RATING
    meaning = _classify_zero_spike(histogram[0], positive)
    if meaning is _Meaning.NOT_RATED and (_are_counts(positive) or not _has_scale_top(positive)):
        # Counts have a spike at 0 too, and there it is a measurement.
        return _Meaning.AMBIGUOUS
    return meaning


def _has_scale_top(positive: Histogram) -> bool:
    top = max(positive)
    is_upper_half = top <= 10 and 2 * min(positive) > top
    return is_upper_half or positive[top] >= _MIN_TOP_COUNT or ceil(top) in _USUAL_SCALE_TOPS


def _classify_zero_spike(zero_count: int, positive: Histogram) -> _Meaning:
    """A true 0 is about as frequent as the next ratings up; a sentinel is a spike beside them."""
    values = sorted(positive)
    top, step = values[-1], float(np.diff(values).min())
    neighbor_count = max((positive[v] for v in values if v <= max(top / 5, step)), default=0)
    ratio = zero_count / (neighbor_count + 1)
    fraction = zero_count / (zero_count + sum(positive.values()))

    # In a small table, an excess within three standard deviations may be chance.
    if zero_count - neighbor_count <= 3 * sqrt(zero_count + neighbor_count):
        if fraction < 0.25 or ratio < 3:
            return _Meaning.RATING
        is_sentinel, is_suspect = zero_count >= 5 and 2 * values[0] > top, True
    elif fraction < 0.05:
        is_sentinel, is_suspect = ratio >= 10, ratio >= 4
    elif positive[top] >= 1.25 * max(positive[value] for value in values[:-1]):
        # Raters who favor the top of a scale also favor its bottom, so more evidence is needed.
        # Percentages, such as how much of a film was watched, peak at both ends.
        is_sentinel = ratio >= 8 and top <= 20
        # Five stars seldom start at 0, whereas 0 to 4 and 0 to 10 are common scales.
        is_suspect = ratio >= (2 if top == 5 or fraction >= 0.2 else 5)
    else:
        is_sentinel = ratio >= 4 or zero_count >= 2.5 * max(positive.values())
        is_suspect = ratio >= (1.5 if top == 5 else 2)
    if is_sentinel:
        return _Meaning.NOT_RATED
    return _Meaning.AMBIGUOUS if is_suspect else _Meaning.RATING
