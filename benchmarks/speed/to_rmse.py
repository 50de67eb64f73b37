"""Time to the same held-out RMSE for mf, cmfrec and LIBMF, on the synthetic movie ratings.

Each side's penalty is chosen on a validation part. The target is just above the error that the
least accurate side ends with on a test part, and each runs the fewest iterations that reach it.
Install the peers with their SIMD and threads:

    CXXFLAGS="-O3 -march=native -fopenmp -DUSEAVX -DUSEOMP" LDFLAGS=-fopenmp \\
        pip install --no-cache-dir -e ".[peers]"
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.speed.fitters import (
    Predictor,
    Triplets,
    fit_cmfrec,
    fit_libmf,
    fit_ours,
    libmf_build,
)
from benchmarks.speed.movies import movie_ratings, parse_options
from benchmarks.timing import Rivals, race, report
from xmf_spark.models.ids import numbered

HELD_OUT_SHARE, MARGIN, PENALTY_FACTOR = 0.05, 0.005, 1.6
OURS = "ours"


@dataclass(frozen=True)
class Side:
    library: str
    variant: str
    fit: Callable[[Triplets, int, float, int], Predictor]
    first_penalty: float
    most_iterations: int


SIDES = (
    Side(OURS, "", fit_ours, 8.0, 8),
    Side("cmfrec", "", fit_cmfrec, 8.0, 8),
    # Its default step ends lowest, and a larger one falls sooner.
    Side("LIBMF", ", step 0.1", partial(fit_libmf, 0.1), 0.03, 20),
    Side("LIBMF", ", step 0.2", partial(fit_libmf, 0.2), 0.03, 20),
)


class Entrant:
    """A side at one rank, with the penalty that does best on the validation part."""

    def __init__(self, side: Side, rank: int, train: Triplets, *held_out: Triplets) -> None:
        self.side, self.name = side, side.library + side.variant
        self._fit, self._held_out = partial(side.fit, train, rank), held_out
        self._errors = cache(self._measure)
        power = 0
        for way in (1, -1):
            while self._validated(power + way) < self._validated(power):
                power += way
        self.penalty = self._penalty_at(power)

    def test_error(self, iterations: int) -> float:
        return self._errors(self.penalty, iterations)[1]

    def iterations_to(self, target: float) -> int:
        counts = range(1, self.side.most_iterations)
        return 1 + bisect_left(counts, True, key=lambda count: self.test_error(count) <= target)

    def run(self, iterations: int) -> None:
        self._fit(self.penalty, iterations)

    def _penalty_at(self, power: int) -> float:
        return self.side.first_penalty * PENALTY_FACTOR**power

    def _validated(self, power: int) -> float:
        """Rounded, so that the search ends where the error is flat."""
        return round(self._errors(self._penalty_at(power), self.side.most_iterations)[0], 4)

    def _measure(self, penalty: float, iterations: int) -> list[float]:
        predict = self._fit(penalty, iterations)
        return [part.rmse(predict) for part in self._held_out]


def contest(rank: int, parts: list[Triplets], repeats: int) -> None:
    entrants = [Entrant(side, rank, *parts) for side in SIDES]
    ends = {each: each.test_error(each.side.most_iterations) for each in entrants}
    target = (1 + MARGIN) * max(
        min(end for each, end in ends.items() if each.side.library == side.library)
        for side in SIDES
    )
    print(f"rank {rank}")
    rivals: Rivals = {}
    for each, end in ends.items():
        outcome = "never reaches the target"
        if end <= target:
            iterations = each.iterations_to(target)
            rivals[each.name] = partial(each.run, iterations)
            outcome = f"{each.test_error(iterations):.4f} after {iterations}"
        print(
            f"  {each.name:<32}penalty {each.penalty:<7.3g} "
            f"RMSE {end:.4f} after {each.side.most_iterations} iterations, {outcome}"
        )
    measures = race(rivals, repeats, warm_up={})
    fastest = min(measures.keys() - {OURS}, key=lambda name: measures[name].seconds)
    report(f"time to RMSE {target:.4f} at rank {rank}", measures, fastest)


def main() -> None:
    options = parse_options(__doc__, repeats=5)
    table = movie_ratings(options.data, options.ratings)
    (user_ids, users), (item_ids, items) = (numbered(table[id_]) for id_ in ("user_id", "item_id"))
    ratings = np.asarray(table["rating"], np.float32)
    scale = float(ratings.min()), float(ratings.max())
    everything = Triplets(users, items, ratings, (len(user_ids), len(item_ids)), scale)
    shares = 1 - 2 * HELD_OUT_SHARE, HELD_OUT_SHARE, HELD_OUT_SHARE
    lots = np.random.default_rng(0).choice(len(shares), len(ratings), p=shares)
    parts = [everything.where(lots == lot) for lot in range(len(shares))]
    print(f"{len(parts[0].ratings):,} training ratings. LIBMF was built with {libmf_build()}.")
    # Each side spreads rows over the cores itself, and BLAS's threads would only get in its way.
    with threadpool_limits(1, "blas"):
        for rank in options.ranks:
            contest(rank, parts, options.repeats)


if __name__ == "__main__":
    main()
