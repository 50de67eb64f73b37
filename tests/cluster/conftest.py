import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from benchmarks.cluster import standalone_cluster
from xmf_spark.synthetic.world import World

CHECKOUT = Path(__file__).parents[2]
# On tiny data a JVM spends more time on its optimising compiler than that compiler saves.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture(scope="module")
def cluster():
    with standalone_cluster(worker_memory="1g") as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, world = tmp_path_factory.mktemp("application"), World("small", seed=5)
    for name in ("ratings", "posts", "accounts"):
        pq.write_table(world.table(name), folder / f"{name}.parquet", row_group_size=10_000)
    (folder / "stop-words.txt").write_text("电影\n", "utf-8")
    return folder


@pytest.fixture(scope="module")
def report(cluster, folder):
    options = [*cluster.submit_options, "--driver-java-options", QUICK_JVM]
    options += ["--conf", f"spark.executor.extraJavaOptions={QUICK_JVM}", "pyspark-shell"]
    environment = {"PYSPARK_SUBMIT_ARGS": shlex.join(options), "PYTHONPATH": str(CHECKOUT)}
    subprocess.run(
        [sys.executable, "-m", "tests.cluster.application"],
        cwd=folder,
        env=os.environ | environment | {"PYSPARK_PYTHON": sys.executable},
        check=True,
        timeout=900,
    )
    return json.loads((folder / "report.json").read_text())
