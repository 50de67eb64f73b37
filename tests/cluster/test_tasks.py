"""What holds with or without a cluster, on the tests' local Spark."""

import os

import numpy as np
import pyarrow as pa
import pytest

from xmf_spark.cores import requested_cores
from xmf_spark.distributed.exchange import TO, Stage, exchange
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError


def test_each_input_is_a_task_of_its_own_and_results_keep_their_order(spark):
    def describe(task):
        from pyspark import TaskContext

        return TaskContext.get().partitionId(), task

    tasks = [None, [], "c", (4, 5), b""]
    assert run_tasks(spark, describe, tasks) == list(enumerate(tasks))


def test_a_users_error_in_a_task_arrives_as_itself(spark):
    def refuse(task):
        if task:
            raise InputError(f"task {task} is bad")

    with pytest.raises(InputError, match=r"^task 1 is bad$"):
        run_tasks(spark, refuse, range(3))


def test_plain_tasks_and_dataframes_share_their_python_workers(spark):
    def daemon(batches):
        for _ in batches:
            yield pa.record_batch({"daemon": [os.getppid()]})

    [row] = spark.range(1, numPartitions=1).mapInArrow(daemon, "daemon long").collect()
    assert run_tasks(spark, lambda _: os.getppid(), [0]) == [row.daemon]


def test_a_worker_keeps_nothing_of_the_rows_that_it_has_sent(spark):
    rows = 1_000_000

    def send(*_):
        before = pa.total_allocated_bytes()
        for _ in range(40):
            yield pa.table({"n": np.zeros(rows, np.int32), TO: np.zeros(rows, np.int32)})
        growth = pa.total_allocated_bytes() - before
        yield pa.table({"n": pa.array([growth], pa.int32()), TO: pa.array([1], pa.int32())})

    last = Stage(2, lambda _, inbox: (sum(map(len, inbox)), inbox[0]["n"][0].as_py()))
    (sent, _), (_, growth) = exchange(spark, [Stage(1, send)], last)
    assert sent == 40 * rows
    assert growth < sent * 4 / 2


@pytest.mark.parametrize(
    ("master", "settings", "cores"),
    [
        ("spark://host:7077", {}, 0),
        ("spark://host:7077", {"cores.max": "12", "executor.cores": "4"}, 12),
        ("yarn", {"executor.instances": "5", "executor.cores": "4", "cores.max": "1"}, 20),
        ("yarn", {"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "9"}, 9),
        ("yarn", {"dynamicAllocation.enabled": "true", "executor.cores": "2"}, 32),
        ("yarn", {"executor.instances": "5", "default.parallelism": "3"}, 3),
    ],
)
def test_cores_that_were_asked_for_count_before_they_arrive(master, settings, cores):
    settings = {f"spark.{key}": value for key, value in settings.items()}
    assert requested_cores(settings | {"spark.master": master}) == cores
