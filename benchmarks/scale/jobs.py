"""`train` and `score` with default settings on the cluster, with the memory of each process."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.cluster import Cluster, standalone_cluster
from benchmarks.scale.data import TABLES
from benchmarks.timing import Peak, resident_bytes

CHECKOUT = Path(__file__).parents[2]
MEMORY = ["--driver-memory", "2g", "--executor-memory", "1g"]
# With the heap and the JVM's own half, an executor has 4 GB.
MEMORY += ["--conf", "spark.executor.memoryOverhead=2500m"]


def run(cluster: Cluster, job: str, options: dict[str, object], work: Path) -> np.ndarray:
    """Print the job's figures. Return its seconds, with and without the start of Spark."""
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    command = ["spark-submit", *cluster.submit_options, *MEMORY, CHECKOUT / "jobs" / f"{job}.py"]
    command += [*flags, "--store", work / "store", "--summary", work / "summary.json"]
    started, driver = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    readings = {
        "an executor with its Python": lambda: max(
            map(resident_bytes, cluster.executors()), default=0
        ),
        "the driver's JVM": lambda: driver.memory_info().rss,
        "the driver's Python": lambda: sum(map(resident_bytes, driver.children())),
        "scratch files": lambda: _file_bytes(work / "store" / "_scratch"),
    }
    with ExitStack() as stack:
        peaks = {name: stack.enter_context(Peak(reading, 1)) for name, reading in readings.items()}
        if driver.wait():
            sys.exit(f"{job} failed: {' '.join(map(str, command))}")
    seconds = time.perf_counter() - started
    summary = json.loads((work / "summary.json").read_text())
    stages = ", ".join(f"{stage} {own:.1f}" for stage, own in summary["seconds"].items())
    print(f"  {job}: {seconds:.1f} s ({stages})")
    print(
        "    peak GB:", ", ".join(f"{name} {peak.value / 1e9:.2f}" for name, peak in peaks.items())
    )
    for name, own in summary["metrics"].items():
        if isinstance(own, dict) and "solver" in own:
            keys = "solver", "ratings", "users", "items", "validation_rmse"
            print(f"    {name}:", ", ".join(f"{key} {own[key]}" for key in keys), flush=True)
    return np.array([seconds, sum(summary["seconds"].values()) - summary["seconds"]["start"]])


def _file_bytes(folder: Path) -> int:
    total = 0
    with suppress(OSError):
        for path in folder.rglob("*"):
            with suppress(OSError):
                total += path.stat().st_size
    return total


def main(folders: list[Path]) -> None:
    with standalone_cluster() as cluster:
        for data in folders:
            print(data.name, flush=True)
            with tempfile.TemporaryDirectory(dir=data.parent) as name:
                work = Path(name)
                seconds = run(cluster, "train", {table: data / table for table in TABLES}, work)
                ratings = json.loads((work / "summary.json").read_text())["rows"]["ratings"]["kept"]
                seconds += run(cluster, "score", {"top-k": 10, "output": work / "lists"}, work)
            each = "{:.1f} µs each, {:.1f} without Spark's starts".format(*1e6 * seconds / ratings)
            print(f"  {ratings:,} ratings, {each}", flush=True)


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
