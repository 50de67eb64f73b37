"""Detection of a rating column that holds each item's average: it is constant per item."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The sample is the items whose ids sort first, so it does not depend on the partitions.
_SAMPLE_ITEMS = 500
# An average drifts while a site is crawled.
_RELATIVE_TOLERANCE = 0.02
_MIN_CONSTANT_FRACTION = 0.9
# With this many further ratings of the same items, agreement is not chance.
_MIN_REPEATS = 10


@dataclass(frozen=True)
class ItemRange:
    """The lowest and highest of some of an item's ratings."""

    item_id: str
    low: float
    high: float


def sample_item_ranges(
    item_ids: pa.Array, codes: np.ndarray, ratings: np.ndarray
) -> dict[ItemRange, int]:
    """The range of each sampled item's `ratings`, with their count. `codes` index `item_ids`."""
    if not len(codes):
        return {}
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    first = pc.bottom_k_unstable(item_ids.take(present), _SAMPLE_ITEMS)
    sampled = present[np.asarray(first)]
    is_sampled = np.zeros(len(counts), bool)
    is_sampled[sampled] = True
    rows = np.flatnonzero(is_sampled[codes])
    lows, highs = np.full(len(counts), np.inf), np.full(len(counts), -np.inf)
    np.minimum.at(lows, codes[rows], ratings[rows])
    np.maximum.at(highs, codes[rows], ratings[rows])
    ids = item_ids.take(sampled).to_pylist()
    ranges = map(ItemRange, ids, lows[sampled].tolist(), highs[sampled].tolist(), strict=True)
    return dict(zip(ranges, counts[sampled].tolist(), strict=True))


def find_site_average(ranges: Mapping[ItemRange, int], has_alternative: bool) -> ItemRange | None:
    """An example item if one domain's ratings are site averages, else None.

    `ranges` is the sum of all batches' samples. If another column could be the user's rating
    (`has_alternative`), less evidence suffices.
    """
    items = _merge_ranges(ranges)
    repeated = {item: count for item, count in items.items() if count > 1}
    has_many_repeats = sum(repeated.values()) - len(repeated) >= _MIN_REPEATS
    constant = [item for item in repeated if _is_constant(item)]
    if len({item.low for item in items}) < 2:
        return None
    if not _are_fractional(items):
        # Whole and half stars that agree are plausible ratings, unless a column competes.
        is_average = has_alternative and has_many_repeats and _are_varied(constant)
        is_average &= len(constant) == len(repeated)
    else:
        is_average = has_alternative or (has_many_repeats and _are_varied(constant))
        is_average &= len(constant) >= _MIN_CONSTANT_FRACTION * len(repeated)
    return next(iter(constant or items)) if is_average else None


def _merge_ranges(ranges: Mapping[ItemRange, int]) -> dict[ItemRange, int]:
    merged: dict[str, tuple[float, float, int]] = {}
    for item, count in ranges.items():
        low, high, total = merged.get(item.item_id, (item.low, item.high, 0))
        merged[item.item_id] = min(low, item.low), max(high, item.high), total + count
    first = sorted(merged.items())[:_SAMPLE_ITEMS]
    return {ItemRange(item_id, low, high): count for item_id, (low, high, count) in first}


def _is_fractional(item: ItemRange) -> bool:
    return bool(item.low % 0.5 or item.high % 0.5)


def _are_fractional(items: Iterable[ItemRange]) -> bool:
    """Whether most ratings lie between half stars."""
    return bool(np.mean(list(map(_is_fractional, items))) >= 0.5)


def _is_constant(item: ItemRange) -> bool:
    tolerance = _RELATIVE_TOLERANCE * abs(item.high) if _is_fractional(item) else 0
    return item.high - item.low <= tolerance


def _are_varied(items: list[ItemRange]) -> bool:
    """If one value dominates, as an event weight may, agreement within an item shows nothing."""
    counts = Counter(item.low for item in items)
    return bool(items) and 2 * max(counts.values()) <= len(items)
