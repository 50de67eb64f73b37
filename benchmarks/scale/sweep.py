"""What a blocked sweep of the default model moves and takes, and whether that grows as it goes."""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from benchmarks.scale.movies import movies_on_a_cluster
from xmf_spark.distributed.blocks.parcels import Parcel
from xmf_spark.distributed.blocks.solver import BlockedSolver
from xmf_spark.distributed.blocks.workers import Workers
from xmf_spark.models.bayes.chain import Chain
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import fit_ratings
from xmf_spark.models.outside import Outside
from xmf_spark.settings.model import ModelSettings

SWEEPS, JUDGED = 200, 20


class Watched(Workers):
    """Adds up each sweep's time in jobs and in their tasks, and the bytes of their files."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sweeps: list[dict[str, float]] = [defaultdict(float)]

    def map(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        def timed(task: object) -> tuple[Any, float]:
            started = time.perf_counter()
            return work(task), time.perf_counter() - started

        own, started, opening = self.sweeps[-1], time.perf_counter(), Parcel.open

        def counted(parcel: Parcel[Any]) -> Any:
            # The first result to be opened lies beside all of the job's files.
            if parcel.path and "this job" not in own:
                files = sorted(parcel.path.parent.iterdir(), key=lambda file: file.stat().st_mtime)
                sent, *returned = (file.stat().st_size / 1e6 for file in files)
                own["MB written by the driver"] += sent
                own["MB returned to it"] += sum(returned)
                own["this job"] = 1
            return opening(parcel)

        with patch.object(Parcel, "open", counted):
            results, seconds = zip(*super().map(timed, tasks), strict=True)
        own.pop("this job", None)
        own["seconds in jobs"] += time.perf_counter() - started
        own["seconds in their slowest tasks"] += max(seconds)
        own["seconds in all tasks"] += sum(seconds)
        return list(results)


def main(data: Path) -> None:
    with movies_on_a_cluster(data, "1g") as movies, threadpool_limits(1, "blas"):
        workers, sweep, starts = Watched(movies.spark, movies.folder / "blocks"), Chain.sweep, []

        def marked(*arguments: Any) -> None:
            starts.append(time.perf_counter())
            workers.sweeps.append(defaultdict(float))
            sweep(*arguments)

        ratings = Domain(movies.indexed(workers)).training()
        with workers.settled(), patch.object(Chain, "sweep", marked):
            settings = ModelSettings(sweeps=SWEEPS)
            fit_ratings(ratings, Outside.of(ratings), settings, 0, BlockedSolver(workers))
        print(f"{SWEEPS} sweeps of {ratings.ratings.nnz:,} ratings in {ratings.ratings.shape}")
        sweeps = workers.sweeps[1:-1]
        for own, start, end in zip(sweeps, starts, starts[1:], strict=False):
            own["seconds"] = end - start
        # The first fifth is not averaged, and so is cheaper.
        parts = {"early": sweeps[SWEEPS // 5 :][:JUDGED], "last": sweeps[-JUDGED:]}
        for key in sweeps[0]:
            medians = (
                f"{name} {statistics.median(one[key] for one in own):.3f}"
                for name, own in parts.items()
            )
            print(f"  {key}: {', '.join(medians)}")
        del ratings
        cached = movies.spark.sparkContext._jsc.getPersistentRDDs().size()
        print(f"  left: {len(list(workers.folder.rglob('*')))} files, {cached} cached RDDs")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
