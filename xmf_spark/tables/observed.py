"""Sums taken while someone else's action runs, so that they cost no job."""

from typing import Any

from pyspark.sql import Column, DataFrame, Observation


class Observed:
    """`frame` is the given one, with `sums` riding along."""

    def __init__(self, frame: DataFrame, sums: list[Column]) -> None:
        self._plain = frame
        self._sums = [total.alias(f"sum{index}") for index, total in enumerate(sums)]
        self._observation = Observation()
        self.frame = frame.observe(self._observation, *self._sums)

    def values(self) -> list[Any]:
        """The sums. They take a job if no action has run, or if Spark pruned an empty stage."""
        # Zeros are also what a lazy action such as `toLocalIterator` reports, before it has run.
        if self._has_result() and any(self._observation.get.values()):
            return list(self._observation.get.values())
        return list(self._plain.agg(*self._sums).collect()[0])

    def _has_result(self) -> bool:
        # `Observation.get` waits for ever when there was no action, and has no public test for it.
        java = getattr(self._observation, "_jo", None)
        if java is None:
            return bool(self._observation._result)  # type: ignore[attr-defined]
        if not java.future().isCompleted():
            self._plain.sparkSession.sparkContext._jsc.sc().listenerBus().waitUntilEmpty(60_000)
        return bool(java.future().isCompleted() and java.getRow().length())
