"""The default model against its peers on public data. It prints the tables of docs/accuracy.md.

python -m benchmarks.accuracy DATA [--only known new short domains lists late ingredients cost]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import peers
from benchmarks.accuracy.late import recovered_share
from benchmarks.accuracy.ours import Result, ours, told_the_tastes
from benchmarks.accuracy.sets import Split, load_public, load_sample, rmse
from benchmarks.accuracy.short_posts import measure_short_posts
from xmf_spark.distributed.session import start_session
from xmf_spark.evaluation.lists import most_popular
from xmf_spark.evaluation.splits import FOLDS, SplitKind
from xmf_spark.models.domain import Domain
from xmf_spark.models.ids import rows_of
from xmf_spark.models.sparse import entry_rows, keep_entries, row_counts
from xmf_spark.synthetic.world import World

Row = dict[str, object]
SAMPLE = "sample (synthetic)"
WITH_POSTS = ("douban movie", "amazon-instruments", SAMPLE)


class Contest:
    def __init__(self, spark: SparkSession, data: Path, scratch: Path) -> None:
        self.spark, self.world = spark, World("small", seed=1)
        self.data, self.scratch = data, scratch
        self.public = load_public(spark, data, scratch)
        self.sets = self.public | {SAMPLE: load_sample(spark, self.world, scratch)}
        self.results = cache(self._results)

    def known(self) -> Iterator[Row]:
        als = [partial(peers.spark_als, self.spark, penalty) for penalty in peers.ALS_PENALTIES]
        for name in self.public:
            splits, results = self._splits(name, "ratings"), self.results(name, "ratings", "whole")
            grids = {"Spark ALS": als, "cmfrec": peers.CMFREC, "myFM": [peers.myfm]}
            theirs = {peer: _best_rmse(grid, splits) for peer, grid in grids.items()}
            gain = _gain(_rmse(results), min(theirs.values()))
            yield {
                "set": name,
                **theirs,
                "ours": _rmse(results),
                "below the best": gain,
                "(error/sd)²": _calibration(results),
            }

    def new(self) -> Iterator[Row]:
        for name in WITH_POSTS:
            splits, whole = self._splits(name, "users"), self.results(name, "users", "whole", True)
            biases = _best_rmse(peers.ITEM_BIASES, splits)
            popular = [split.ndcgs(partial(most_popular, split.data.ratings)) for split in splits]
            yield {
                "set": name,
                "item biases": biases,
                "no posts": _rmse(self.results(name, "users", "posts")),
                "shuffled": _rmse(self.results(name, "users", "shuffled")),
                "posts": _rmse(whole),
                "below item biases": _gain(_rmse(whole), biases),
                "(error/sd)²": _calibration(whole),
                "NDCG, most popular": np.concatenate(popular).mean(),
                "NDCG, posts": _ndcg(whole),
                "true tastes": self._with_true_tastes() if name == SAMPLE else "",
            }

    def short(self) -> Iterator[Row]:
        return measure_short_posts(self.data, self.scratch)

    def domains(self) -> Iterator[Row]:
        for name in ("douban music", "douban book"):
            splits = [_of_users_known_elsewhere(self.sets[name], fold) for fold in range(FOLDS)]
            stranger, known = (
                [ours(split, variant, True) for split in splits]
                for variant in ("other domains", "whole")
            )
            yield {
                "set": name,
                "RMSE, as a stranger": _rmse(stranger),
                "RMSE": _rmse(known),
                "NDCG, as a stranger": _ndcg(stranger),
                "NDCG": _ndcg(known),
            }

    def lists(self) -> Iterator[Row]:
        for name, domain in self.public.items():
            split = Split.of(domain, "ratings", 0)
            theirs = {
                "most popular": split.ndcgs(partial(most_popular, split.data.ratings)).mean(),
                "implicit's ALS": max(peer(split).mean() for peer in peers.IMPLICIT),
            }
            ndcg = _ndcg(self.results(name, "ratings", "whole", True, 1))
            yield {
                "set": name,
                **theirs,
                "ours": ndcg,
                "above the best": f"{ndcg / max(theirs.values()) - 1:.1%}",
            }

    def late(self) -> Iterator[Row]:
        for name in ("douban book", "douban music", "filmtrust", "movielens-100k"):
            shares = {f"one user in {n}": recovered_share(self.sets[name], n) for n in (20, 3)}
            yield {"set": name} | {late: f"{share:.0%}" for late, share in shares.items()}

    def ingredients(self) -> Iterator[Row]:
        def row(
            variant: str, measure: str, names: Iterable[str], score: Callable[[str, str], float]
        ) -> Row:
            changes = {
                name: f"{score(name, variant) / score(name, 'whole') - 1:+.2%}" for name in names
            }
            return {"without": variant, "measure": measure} | dict.fromkeys(self.sets, "") | changes

        for variant in (
            "who rated what",
            "drawn likings",
            "each row's own noise",
            "overrelaxation",
        ):
            yield row(
                variant,
                "RMSE",
                self.public,
                lambda name, v: _rmse(self.results(name, "ratings", v, False, 2)),
            )
        for variant in ("D", "words", "reviews", "selection"):
            yield row(
                variant,
                "RMSE, new users",
                WITH_POSTS,
                lambda name, v: _rmse(self.results(name, "users", v)),
            )
        for variant in (
            "popularity and hunches",
            "lower targets for the unliked",
            "a penalty that grows",
        ):
            yield row(
                variant,
                "NDCG",
                self.public,
                lambda name, v: _ndcg(self.results(name, "ratings", v, True, 1)),
            )

    def cost(self) -> Iterator[Row]:
        for name, domain in self.public.items():
            split = Split.of(domain, "ratings", 0)
            ours(split, sweeps=1)
            started = time.process_time()
            target = rmse([peers.myfm(split)])
            theirs = time.process_time() - started
            for sweeps in (5, 10, 20, 40, 80, 160, 300):
                started = time.process_time()
                reached = _rmse([ours(split, sweeps=sweeps)]) <= target
                seconds = time.process_time() - started
                if reached:
                    break
            yield {
                "set": name,
                "myFM, s": f"{theirs:.1f}",
                "our sweeps": sweeps if reached else "not reached",
                "ours, s": f"{seconds:.2f}",
                "share": f"{seconds / theirs:.0%}",
            }

    def _splits(self, name: str, kind: SplitKind, folds: int = FOLDS) -> list[Split]:
        return [Split.of(self.sets[name], kind, fold) for fold in range(folds)]

    def _results(
        self, name: str, kind: SplitKind, variant: str, lists: bool = False, folds: int = FOLDS
    ) -> list[Result]:
        return [ours(split, variant, lists) for split in self._splits(name, kind, folds)]

    def _with_true_tastes(self) -> float:
        ids, tastes = self.world.tastes()
        tastes = tastes[rows_of(self.sets[SAMPLE].user_ids, ids)]
        return rmse(told_the_tastes(split, tastes) for split in self._splits(SAMPLE, "users"))


def _of_users_known_elsewhere(domain: Domain, fold: int) -> Split:
    split = Split.of(domain, "users", fold, here_only=True)
    is_known = row_counts(split.data.elsewhere)[entry_rows(split.held_out)] > 0
    return replace(split, held_out=keep_entries(split.held_out, is_known))


def _best_rmse(grid: Iterable[peers.Peer], splits: list[Split]) -> float:
    return min(rmse(map(peer, splits)) for peer in grid)


def _rmse(results: list[Result]) -> float:
    return rmse(result.errors for result in results)


def _ndcg(results: list[Result]) -> float:
    return float(np.concatenate([result.ndcgs for result in results]).mean())


def _calibration(results: list[Result]) -> str:
    return f"{rmse(result.standardised for result in results) ** 2:.2f}"


def _gain(error: float, other: float) -> str:
    return f"{1 - error / other:.2%}"


def _print_table(rows: Iterable[Row]) -> None:
    for number, row in enumerate(rows):
        cells = [f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row.values()]
        for line in [[], list(row), ["---"] * len(row), cells] if number == 0 else [cells]:
            print(f"| {' | '.join(line)} |" if line else "", flush=True)


def main() -> None:
    tables = ("known", "new", "short", "domains", "lists", "late", "ingredients", "cost")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        contest = Contest(start_session("xmf-accuracy"), options.data, Path(scratch))
        for table in options.only:
            _print_table(getattr(contest, table)())


if __name__ == "__main__":
    main()
