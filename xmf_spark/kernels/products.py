"""Products of user and item rows: for given pairs, and the largest few for each user."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xmf_spark.kernels.simd import (
    AHEAD,
    LANES,
    add_outer,
    cells_reaching,
    kernel,
    lane_sum,
    load,
    padded,
    prefetch,
    splat,
    store_tile,
    trailing_zeros,
    unwoven,
    zero_tile,
)

# How many items are scored between two checks of whether any later one can still win.
STRETCH = 32 * LANES
# A float32 product can exceed the true one by less than this share.
ROUNDING = 1e-4


@kernel
def pair_products(
    left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray
) -> np.ndarray:
    """left[left_rows[n]] · right[right_rows[n]] for each n. The width is a multiple of LANES."""
    width, last = left.shape[1], np.uint64(len(left_rows) - 1)
    products = np.empty(len(left_rows), np.float32)
    for pair in range(np.uint64(len(left_rows))):
        total, coming = splat(0.0), right_rows[min(pair + AHEAD, last)] * width
        for column in range(0, width, LANES):
            prefetch(right, coming + column)
            one = load(left, left_rows[pair] * width + column)
            total = total + one * load(right, right_rows[pair] * width + column)
        products[pair] = lane_sum(total)
    return products


@dataclass(frozen=True)
class Panels:
    """A table's rows, longest first. Those with a NaN are left out."""

    cells: np.ndarray
    """(rows / LANES, width, LANES). Padding is NaN, which never wins."""

    numbers: np.ndarray
    lengths: np.ndarray


def as_panels(table: np.ndarray) -> Panels:
    lengths = np.sqrt(np.einsum("ri,ri->r", table, table, dtype=np.float64))
    numbers = np.argsort(-lengths)[: np.count_nonzero(lengths >= 0)].astype(np.int32)
    rows = np.full((padded(len(numbers)), table.shape[1]), np.nan, np.float32)
    rows[: len(numbers)] = table.take(numbers, axis=0)
    cells = np.ascontiguousarray(rows.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1))
    return Panels(cells, numbers, lengths[numbers])


def largest_products(
    users: Panels, items: Panels, barred_starts: np.ndarray, barred_items: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's k items of largest product, best first, and those products; both (users, k).

    User u never gets barred_items[barred_starts[u] : barred_starts[u + 1]].
    Of equal products the earlier item wins. Places that can't be filled hold item -1.
    """
    best = np.full((len(barred_starts) - 1, k), -1, np.int32)
    scores = np.full(best.shape, -np.inf, np.float32)
    if k and len(items.numbers):
        sides = users.cells, users.numbers, users.lengths, items.cells, items.numbers, items.lengths
        barred_lanes = np.zeros(max(items.numbers.max(), barred_items.max(initial=0)) + 1, np.uint8)
        _fill_lists(*sides, barred_starts, barred_items, barred_lanes, best, scores)
    return best, scores


@kernel
def _fill_lists(
    user_cells: np.ndarray,
    user_numbers: np.ndarray,
    user_lengths: np.ndarray,
    item_cells: np.ndarray,
    item_numbers: np.ndarray,
    item_lengths: np.ndarray,
    barred_starts: np.ndarray,
    barred_items: np.ndarray,
    barred_lanes: np.ndarray,
    best: np.ndarray,
    scores: np.ndarray,
) -> None:
    """`barred_lanes` is scratch: a bit for each item and each user of the panel in hand."""
    width, k = user_cells.shape[1], best.shape[1]
    to_reach, cells = np.empty(LANES, np.float32), np.empty(LANES * LANES, np.float32)
    for first in range(0, len(user_numbers), LANES):
        lanes = min(LANES, len(user_numbers) - first)
        for lane in range(lanes):
            user = user_numbers[first + lane]
            for entry in range(barred_starts[user], barred_starts[user + 1]):
                barred_lanes[barred_items[entry]] |= 1 << lane
        for lane in range(LANES):
            to_reach[lane] = -np.inf
        for stretch in range(0, len(item_numbers), STRETCH):
            # A product is at most that of the two lengths, and the items only get shorter.
            longest, is_settled = item_lengths[stretch] * (1 + ROUNDING), True
            for lane in range(lanes):
                is_settled &= longest * user_lengths[first + lane] < to_reach[lane]
            if is_settled:
                break
            for panel in range(stretch, min(stretch + STRETCH, len(item_numbers)), LANES):
                tile = zero_tile()
                for at in range(0, width * LANES, LANES):
                    user_column = load(user_cells, first * width + at)
                    tile = add_outer(tile, item_cells, panel * width + at, user_column)
                tile = unwoven(tile)
                contenders = cells_reaching(tile, load(to_reach, 0))
                if contenders != 0:
                    store_tile(cells, 0, tile)
                while contenders != 0:
                    cell: Any = np.int64(trailing_zeros(contenders))
                    contenders &= contenders - np.uint64(1)
                    item, lane = item_numbers[panel + cell // LANES], cell % LANES
                    user, is_barred = user_numbers[first + lane], barred_lanes[item] >> lane & 1
                    if not is_barred and _is_worse(
                        to_reach[lane], best[user, 0], cells[cell], item
                    ):
                        _sift(best, scores, user, k, item, cells[cell])
                        to_reach[lane] = scores[user, 0]
        for lane in range(lanes):
            user = user_numbers[first + lane]
            for entry in range(barred_starts[user], barred_starts[user + 1]):
                barred_lanes[barred_items[entry]] = 0
            for size in range(k - 1, 0, -1):
                item, score = best[user, size], scores[user, size]
                best[user, size], scores[user, size] = best[user, 0], scores[user, 0]
                _sift(best, scores, user, size, item, score)


@kernel
def _sift(
    items: np.ndarray, scores: np.ndarray, user: int, size: int, item: int, score: float
) -> None:
    """Replace the root of the user's heap, which is their worst item so far."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _is_worse(
            scores[user, child + 1], items[user, child + 1], scores[user, child], items[user, child]
        ):
            child += 1
        if not _is_worse(scores[user, child], items[user, child], score, item):
            break
        items[user, place], scores[user, place] = items[user, child], scores[user, child]
        place = child
    items[user, place], scores[user, place] = item, score


@kernel
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return score < other_score or (score == other_score and item > other_item)
