"""The solver, with each half-step as one Spark job."""

from collections.abc import Callable

import numpy as np

from xmf_spark.distributed.blocks.workers import Workers, even_shares
from xmf_spark.models.remote import cut
from xmf_spark.models.solver import HalfStep, Solver


class BlockedSolver(Solver):
    def __init__(self, workers: Workers) -> None:
        super().__init__()
        self._workers = workers

    def near_data[Result](self, work: Callable[[], Result]) -> Result:
        return self._workers.map(lambda _: work(), [None])[0]

    def fill(self, step: HalfStep, work: Callable[[slice], None], *results: np.ndarray) -> None:
        load, threads = step.load, self._workers.threads

        def fill_share(rows: slice) -> list[np.ndarray]:
            # These are the task's own copies of `results`, and the ones that its `work` changes.
            with Solver(threads) as solver:
                solver.each(work, cut(load, rows, 1))
            return [result[rows] for result in results]

        shares = even_shares(load, self._workers.count)
        for rows, parts in zip(shares, self._workers.map(fill_share, shares), strict=True):
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
