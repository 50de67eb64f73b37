"""The Spark session that the jobs run on."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from xmf_spark.cores import TASK_CPUS, core_count, count_task_slots, is_local_master
from xmf_spark.disk import folder_until_exit
from xmf_spark.distributed.executors import java_message, prepare_executors
from xmf_spark.distributed.shipping import DAEMON, environment_settings, ship_daemon
from xmf_spark.errors import DiagnosticError, SetupError

_QUIET_LOGGING = Path(__file__).with_name("log4j2.properties")

_DEFAULTS = {
    "spark.sql.session.timeZone": "UTC",
    # Many short rows in a batch, but never so many long ones that they strain the heap.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "50000",
    "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
    # Recording call sites costs several calls to the JVM for each column expression.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Spark sets this for SQL's Python workers only, and keeps a pool for each set of variables.
    "spark.executorEnv.SPARK_SIMPLIFIED_TRACEBACK": "1",
}

_LOCAL_DEFAULTS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.python.daemon.module": "xmf_spark.distributed.startup",
}
_CLUSTER_DEFAULTS = {
    "spark.python.daemon.module": DAEMON,
    # Tasks read shared storage, and many are short: no place is worth waiting for.
    "spark.locality.wait": "0",
}
_PARTITIONS_PER_CORE = {"local": 2, "cluster": 4}
# Python does the work, outside the heap. YARN and Kubernetes kill what outgrows its request.
_PYTHON_MB_PER_TASK = 2048


def start_session(name: str, verbose: bool = False) -> SparkSession:
    """Start Spark, and on a cluster get its executors ready.

    Whatever was given to `spark-submit` beats the defaults here.
    """
    jvm = _connect_to_jvm(verbose)
    conf = SparkConf()
    given = dict(conf.getAll())
    is_local = is_local_master(given.get("spark.master", "local"))
    is_quiet = not verbose and "spark.log.level" not in given

    defaults = _DEFAULTS | (_LOCAL_DEFAULTS if is_local else cluster_defaults(given))
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    if not is_submitted():
        # Spark takes such a process for a shell, and turns its own progress bar on.
        conf.set("spark.ui.showConsoleProgress", "false")
    # When nobody names the application, spark-submit names it after the script.
    if given.get("spark.app.name", "pyspark-shell") in ("pyspark-shell", Path(sys.argv[0]).name):
        conf.setAppName(name)
    if given.get("spark.sql.catalogImplementation") != "hive":
        conf.setIfMissing("spark.sql.warehouse.dir", str(folder_until_exit("xmf-warehouse-")))
    if not is_local:
        conf.setAll(list(environment_settings(given).items()))
    inherited = None if is_local else os.environ.get("PYSPARK_PYTHON")
    os.environ["PYSPARK_PYTHON"] = conf.get("spark.pyspark.python") or inherited or sys.executable

    if is_quiet:
        _silence(jvm)
    spark = _open(conf) if is_local else _open_on_cluster(conf)
    if "spark.log.level" not in given:
        # Outside spark-submit, Spark hides INFO lines until the level has been changed once.
        spark.sparkContext.setLogLevel("OFF")
        if verbose:
            spark.sparkContext.setLogLevel("INFO")
    if "spark.sql.shuffle.partitions" not in given:
        partitions = _PARTITIONS_PER_CORE["local" if is_local else "cluster"] * core_count(spark)
        spark.conf.set("spark.sql.shuffle.partitions", partitions)
    return spark


def cluster_defaults(given: Mapping[str, str]) -> dict[str, str]:
    if given["spark.master"].startswith("spark://") or "spark.executor.pyspark.memory" in given:
        return _CLUSTER_DEFAULTS
    tasks = count_task_slots(int(given.get("spark.executor.cores", 1)), given.get(TASK_CPUS))
    # A floor, so a larger share of a large heap still holds, as does an overhead that was given.
    overhead = f"{tasks * _PYTHON_MB_PER_TASK}m"
    return _CLUSTER_DEFAULTS | {"spark.executor.minMemoryOverhead": overhead}


def _open(conf: SparkConf) -> SparkSession:
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _open_on_cluster(conf: SparkConf) -> SparkSession:
    try:
        spark = _open(conf)
    except (Py4JJavaError, PySparkException) as error:
        raise SetupError(
            f"Spark could not start on {conf.get('spark.master')}. Check --master and Spark's "
            f"other options; --verbose shows its log.\n{java_message(error)}"
        ) from None
    try:
        ship_daemon(spark.sparkContext)
        prepare_executors(spark)
    except BaseException:
        with suppress(Exception):
            spark.stop()
        raise
    return spark


def is_submitted() -> bool:
    """Whether `spark-submit` started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def submitter_has_terminal() -> bool:
    """Whether `spark-submit`, which hands this process pipes, itself writes to a terminal."""
    console = _connect_to_jvm(verbose=False).System.console()
    # Java 22 to 24 give a console even when output is redirected.
    return console is not None and ("isTerminal" not in dir(console) or console.isTerminal())


def task_counts(spark: SparkSession) -> tuple[int, int]:
    """The finished tasks and all tasks of Spark's running stages."""
    tracker = spark.sparkContext.statusTracker()
    stages = [stage for i in tracker.getActiveStageIds() if (stage := tracker.getStageInfo(i))]
    return sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)


def _connect_to_jvm(verbose: bool) -> Any:
    """The JVM of `spark-submit` or of an earlier session, or else a new one."""
    if SparkContext._gateway is None:
        with tempfile.TemporaryFile("w+") as complaints:
            try:
                gateway = launch_gateway(popen_kwargs={"stderr": None if verbose else complaints})
            except PySparkRuntimeError:
                complaints.seek(0)
                raise DiagnosticError(
                    "Spark did not start. It needs Java 17 or newer, on PATH or at JAVA_HOME: "
                    "`sudo apt install default-jre-headless` on Debian and Ubuntu, "
                    f"`brew install --cask temurin@21` on macOS.\n{complaints.read()}".strip()
                ) from None
        SparkContext._ensure_initialized(gateway=gateway)
    return SparkContext._jvm


def _silence(jvm: Any) -> None:
    """Failures still arrive, as exceptions."""
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True
    # This stream also carries what the Python workers print.
    jvm.System.setErr(jvm.java.io.PrintStream(jvm.java.io.OutputStream.nullOutputStream()))
    configurator = jvm.org.apache.logging.log4j.core.config.Configurator
    configurator.reconfigure(jvm.java.net.URI(_QUIET_LOGGING.as_uri()))
