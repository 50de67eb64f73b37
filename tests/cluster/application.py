"""The one application that the cluster tests share. A process can hold only one Spark, so it runs
in a process of its own, in the folder of its data, and leaves what happened in report.json."""

import json
import os
import time
import venv
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from unittest.mock import patch

from pyspark import SparkContext, cloudpickle

from tests.cluster import saboteur
from tests.workflows.jobs import arguments, run
from xmf_spark.cli.main import main
from xmf_spark.cores import core_count
from xmf_spark.distributed import executors, sharing
from xmf_spark.distributed.session import start_session
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.ml import XMF

TRAINING = {name: f"{name}.parquet" for name in ("ratings", "posts", "accounts")} | {
    "domain": "movie",
    "solver": "blocked",
    "sweeps": 4,
    "sdae_epochs": 2,
    "stop_words": "/proc/self/cwd/stop-words.txt",
    "force": True,
}
# The solver is past loading its blocks by then, and among its sweeps.
KILLS = {"tokenize": 1, "solve": 20, "score": 1}


def train_and_score(name):
    store = f"{name}/store"
    return {
        "train": run("train", Path(name), store=store, **TRAINING),
        "score": run("score", Path(name), store=store, top_k=5, output=f"{name}/lists"),
    }


def refusal(*job, **options):
    with redirect_stderr(StringIO()) as printed:
        return {"status": main(arguments(*job, **options)), "message": printed.getvalue()}


def raised(action):
    try:
        action()
    except InputError as error:
        return str(error)
    return ""


def with_python(spark, python):
    """What a notebook is told whose executors have this Python."""
    spark.conf.set("spark.xmf.workDir", "work")
    ratings = spark.sql("select 'u' as user_id, 'i' as item_id, 4.0 as rating")
    with (
        patch.object(spark.sparkContext, "pythonExec", python),
        patch.object(executors, "_PREPARED", set()),
    ):
        return raised(lambda: XMF().fit(ratings))


def with_another_numpy(spark):
    wanted = executors._wanted_packages() | {"numpy": "1.0"}
    with (
        patch.object(executors, "_wanted_packages", lambda: wanted),
        patch.object(executors, "_PREPARED", set()),
    ):
        return raised(lambda: executors.prepare_executors(spark))


def whereabouts(_):
    import xmf_spark

    time.sleep(0.2)
    return {"code": xmf_spark.__file__, "daemon": os.getppid()}


if __name__ == "__main__":
    cloudpickle.register_pickle_by_value(saboteur)
    spark = start_session("xmf-cluster-tests")
    report = {"cores": core_count(spark), "tasks": run_tasks(spark, whereabouts, range(4))}

    venv.create("bare")
    report["bare python"] = with_python(spark, str(Path("bare/bin/python").absolute()))
    report["no python"] = with_python(spark, "./nowhere/python")
    report["another numpy"] = with_another_numpy(spark)
    # A path that is left relative means another place to each process, as does this one.
    with patch.object(sharing, "path_at", Path):
        report["own store"] = refusal("train", ratings="ratings.parquet", store="no")
    report["own input"] = refusal("train", ratings="/proc/self/cwd/ratings.parquet", store="no")

    report["calm"] = train_and_score("calm")
    with saboteur.killing(spark.sparkContext, Path("kills").absolute(), KILLS) as report["kills"]:
        report["disturbed"] = train_and_score("disturbed")

    spark.stop()
    SparkContext._jvm.System.setProperty("spark.executor.memory", "999g")
    SparkContext._jvm.System.setProperty(executors.WAIT, "1")
    report["no executor"] = refusal("train", ratings="ratings.parquet", store="no")
    Path("report.json").write_text(json.dumps(report))
