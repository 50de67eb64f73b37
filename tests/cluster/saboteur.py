"""Kills an executor from inside one of its tasks, which leaves nothing to timing.

The task has done its work, and Spark has not heard of it: the worst moment for what it wrote.
"""

import json
import time
from contextlib import contextmanager, suppress
from functools import partial
from unittest.mock import patch

import psutil
from pyspark import SparkContext
from pyspark.sql.classic.dataframe import DataFrame

from xmf_spark.runlog import RunLog

PATIENCE = 30


@contextmanager
def killing(context, folder, plan):
    """`plan` gives, for stages of the summary, which of their Python tasks is to die.

    Yields a dict that gets, for each kill, what Spark and the system saw of it.
    """
    (folder / "fuses").mkdir(parents=True)
    stage, run_job, map_in_arrow = RunLog.stage, SparkContext.runJob, DataFrame.mapInArrow
    seen = {}

    @contextmanager
    def armed_stage(log, name, title):
        is_armed = name in plan and name not in seen
        for number in range(plan[name] if is_armed else 0):
            (folder / "fuses" / str(number)).touch()
        context.setLocalProperty("spark.jobGroup.id", f"{folder}/{name}")
        with stage(log, name, title):
            yield
        for fuse in (folder / "fuses").iterdir():
            fuse.unlink()
        if (folder / "victim").exists():
            seen[name] = _aftermath(context, f"{folder}/{name}", folder / "victim")

    def doomed_job(context, rdd, function, *rest):
        return run_job(context, rdd, partial(_doomed, folder, function), *rest)

    def doomed_map(frame, function, *rest, **options):
        return map_in_arrow(
            frame, lambda batches: _doomed(folder, function, batches), *rest, **options
        )

    with (
        patch.object(RunLog, "stage", armed_stage),
        patch.object(SparkContext, "runJob", doomed_job),
        patch.object(DataFrame, "mapInArrow", doomed_map),
    ):
        yield seen


def _doomed(folder, function, inputs):
    results = list(function(inputs))
    if _burn_fuse(folder / "fuses") == "0":
        executor = psutil.Process().parent().parent()
        assert "--executor-id" in executor.cmdline()
        family = [process.pid for process in executor.children(recursive=True)]
        (folder / "victim").write_text(json.dumps(family))
        executor.kill()
        # A worker that outlives its executor is found here.
        time.sleep(600)
    yield from results


def _burn_fuse(fuses):
    for name in sorted((fuse.name for fuse in fuses.iterdir()), key=int, reverse=True):
        with suppress(FileNotFoundError):
            (fuses / name).unlink()
            return name
    return None


def _aftermath(context, group, victim):
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(group))
    stages = filter(
        None, map(tracker.getStageInfo, sorted(i for job in jobs for i in job.stageIds))
    )
    family, deadline = json.loads(victim.read_text()), time.monotonic() + PATIENCE
    # A short stage can be over before they have noticed.
    while (survivors := list(filter(_is_alive, family))) and time.monotonic() < deadline:
        time.sleep(0.1)
    victim.unlink()
    return {"lost_tasks": [each.numFailedTasks for each in stages], "survivors": survivors}


def _is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
