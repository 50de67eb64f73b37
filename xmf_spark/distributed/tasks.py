"""Plain functions run as Spark tasks, one task per input."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyspark import RDD
from pyspark.sql import SparkSession

from xmf_spark.errors import XmfError


def run_tasks[Task, Result](
    spark: SparkSession,
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    homes: RDD[int] | None = None,
) -> list[Result]:
    """Return `[function(task) for task in tasks]`, computed on the executors in that order.

    Every task is sent `function`, and only its own input. Inputs and results pass through the
    driver, so they should be small. A user's error in a task is raised here as itself, without
    Spark's retries or stack trace.

    With `homes`, every task is sent all inputs, and task n runs where partition n is cached.
    """

    def run(inputs: Iterable[Task]) -> list[Result | XmfError]:
        try:
            return [function(task) for task in inputs]
        except XmfError as error:
            return [error]

    if not tasks:
        return []
    # No query is planned, and `runJob` has less for the JVM to inspect than `collect`.
    context = spark.sparkContext
    inputs = homes.map(tasks.__getitem__) if homes else context.parallelize(list(tasks), len(tasks))
    outcomes: list[Any] = context.runJob(inputs, run, range(len(tasks)))
    for outcome in outcomes:
        if isinstance(outcome, XmfError):
            raise outcome
    return outcomes
