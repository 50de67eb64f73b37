"""A real Spark cluster on this machine's loopback, for the tests and the benchmarks."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from pyspark.find_spark_home import _find_spark_home

LOOPBACK = "127.0.0.1"
WORKERS = 2

_START_SECONDS = 180
# The master and the workers only pass messages, so a quick start is all that they need.
_DAEMON_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.master.rest.enabled=false"


@dataclass(frozen=True)
class Cluster:
    url: str
    folder: Path
    """Holds the daemons' logs, and each executor's in worker-N/APPLICATION/EXECUTOR/stderr."""
    workers: tuple[psutil.Process, ...]

    @property
    def settings(self) -> dict[str, str]:
        """What an application needs to run here, and stay on loopback."""
        return {
            "spark.master": self.url,
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.ui.enabled": "false",
        }

    @property
    def submit_options(self) -> list[str]:
        """The same, for spark-submit."""
        return [word for pair in self.settings.items() for word in ("--conf", "=".join(pair))]

    def executors(self) -> list[psutil.Process]:
        """The executors' JVMs. The Python processes of each are its descendants."""
        found = []
        for worker in self.workers:
            for child in worker.children():
                with suppress(psutil.Error):
                    if "--executor-id" in child.cmdline():
                        found.append(child)
        return found


@contextmanager
def standalone_cluster(worker_memory: str = "4g") -> Iterator[Cluster]:
    """Run one master and two workers of one core each, from the pyspark package.

    `worker_memory` is the most that `--executor-memory` may ask for.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="xmf-cluster-")))
        master = stack.enter_context(_daemon(folder, "master", "master.Master", []))
        [url] = _wait_for(r"Starting Spark master at (spark://\S+)", 1, folder, [master])
        sizes = ["--cores", "1", "--memory", worker_memory]
        workers = []
        for name in (f"worker-{number}" for number in range(WORKERS)):
            arguments = [*sizes, "--work-dir", str(folder / name), url]
            daemon = _daemon(folder, name, "worker.Worker", arguments)
            workers.append(stack.enter_context(daemon))
        _wait_for("Registering worker", WORKERS, folder, [master, *workers])
        yield Cluster(url, folder, tuple(workers))


@contextmanager
def _daemon(folder: Path, name: str, main: str, arguments: Sequence[str]) -> Iterator[psutil.Popen]:
    home = _find_spark_home()
    temporary = folder / f"{name}-tmp"
    temporary.mkdir()
    environment = os.environ | {
        "SPARK_HOME": home,
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_DIRS": str(temporary),
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": _DAEMON_OPTIONS,
        "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={temporary} -XX:-UsePerfData",
        "PYSPARK_PYTHON": sys.executable,
    }
    environment.pop("LOG4J_CONFIGURATION_FILE", None)
    command = [f"{home}/bin/spark-class", f"org.apache.spark.deploy.{main}"]
    command += ["--host", LOOPBACK, "--port", "0", "--webui-port", "0", *arguments]
    with (folder / f"{name}.log").open("wb") as log:
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        _kill_with_descendants(process)


def _kill_with_descendants(root: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        # Stopped first, or a worker could replace an executor after the list is made.
        root.suspend()
        for process in root.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        root.kill()
    root.wait()


def _wait_for(pattern: str, count: int, folder: Path, daemons: list[psutil.Popen]) -> list[str]:
    """The matches in the master's log, once there are `count`."""
    deadline = time.monotonic() + _START_SECONDS
    while len(found := re.findall(pattern, (folder / "master.log").read_text())) < count:
        if time.monotonic() > deadline or any(daemon.poll() is not None for daemon in daemons):
            logs = "\n".join(log.read_text() for log in sorted(folder.glob("*.log")))
            raise RuntimeError(f"The cluster did not start.\n{logs}")
        time.sleep(0.1)
    return found
