"""The first tasks on a cluster, which find what the executors lack before any work is done."""

import re
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import requires, version
from typing import Any
from weakref import WeakSet

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from xmf_spark.cores import core_count, is_local
from xmf_spark.distributed.shipping import code_name, ship_code
from xmf_spark.errors import InputError, SetupError

WAIT = "spark.xmf.executorWaitSeconds"
# YARN and Kubernetes may first have to add a machine, or pull an image.
_STANDALONE_WAIT, _OTHER_WAIT = 120, 600
# A standalone master doesn't say how many executors it granted. They start at about the same time.
_SETTLING_SECONDS = 1.0
_REMEDY = (
    "Pack this environment with pack.sh (again, if a package has changed), and submit with "
    "spark-submit.sh. docs/cluster.md has the other ways."
)

_PREPARED: WeakSet[SparkContext] = WeakSet()
_LOCK = threading.Lock()


def prepare_executors(spark: SparkSession) -> None:
    """Ship the code and check the executors, once for each application on a cluster."""
    context = spark.sparkContext
    with _LOCK:
        if is_local(spark) or context in _PREPARED:
            return
        ship_code(context)
        inspect, checked = _inspector(_wanted_packages(), code_name()), set[str]()
        while True:
            present = _executor_ids(context)
            if problems := _problems(spark, inspect):
                raise SetupError(f"The executors can't run this job.\n{problems}\n{_REMEDY}")
            checked |= present
            if not present:
                time.sleep(_SETTLING_SECONDS)
            if _executor_ids(context) <= checked:
                break
        _PREPARED.add(context)


def ask_executors(spark: SparkSession, question: Callable[[], list[str]]) -> str:
    """A line for each complaint that `question` makes, with the hosts that made it.

    There is a task for each core, and Spark deals tasks to the executors in turn.
    """

    def answer(_: object) -> list[tuple[str, str]]:
        import socket

        return [(complaint, socket.gethostname()) for complaint in question()]

    hosts: dict[str, set[str]] = {}
    context = spark.sparkContext
    for complaint, host in context.runJob(context.parallelize([], core_count(spark)), answer):
        hosts.setdefault(complaint, set()).add(host)
    return "\n".join(f"  On {_some(names)}: {complaint}" for complaint, names in hosts.items())


def java_message(error: Exception) -> str:
    """The messages in an error from the JVM, without its stack traces."""
    text = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else str(error)
    text = (text or str(error)).partition("Driver stacktrace:")[0]
    lines = (line for line in text.splitlines() if not re.match(r"\s*(at |\.\.\. \d|$)", line))
    return "\n".join(f"  {line.strip()}" for line in lines)


def _some(hosts: set[str]) -> str:
    return min(hosts) + (f" and {len(hosts) - 1} more" if len(hosts) > 1 else "")


def _problems(spark: SparkSession, inspect: Callable[[], list[str]]) -> str:
    with _unless_nobody_comes(spark.sparkContext):
        try:
            return ask_executors(spark, inspect)
        except (Py4JJavaError, PySparkException) as error:
            return _why_no_task_ran(java_message(error), spark.sparkContext.pythonExec)


def _why_no_task_ran(message: str, python: str) -> str:
    if "Cannot run program" in message:
        return f"  They have no Python at {python}."
    if "PYTHON_VERSION_MISMATCH" in message:
        ours = "{}.{}".format(*sys.version_info)
        theirs = re.search(r"different version:? ([\d.]*\d)", message)
        return f"  Their {python} is Python {theirs[1] if theirs else '?'}, and this is {ours}."
    return f"  A first task with {python} failed:\n{message}"


@contextmanager
def _unless_nobody_comes(context: SparkContext) -> Iterator[None]:
    """Spark itself would wait for an executor for ever."""
    usual = _STANDALONE_WAIT if str(context.master).startswith("spark://") else _OTHER_WAIT
    given = str(context.getConf().get(WAIT, str(usual)))
    if not given.isdecimal():
        raise InputError(f'{WAIT} is "{given}". Give a whole number of seconds.')
    tag, done, gave_up = uuid.uuid4().hex, threading.Event(), threading.Event()

    def watch() -> None:
        pause = float(given)
        # More than once, since the job may not have been submitted yet.
        while not done.wait(pause) and (gave_up.is_set() or not _executor_ids(context)):
            gave_up.set()
            context.cancelJobsWithTag(tag)
            pause = 1

    context.addJobTag(tag)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        context.removeJobTag(tag)
    if gave_up.is_set():
        raise InputError(
            f"No executor started on {context.master} in {given} s. Check that the cluster has "
            "room for --executor-memory and --executor-cores, and that executors can reach this "
            f"machine (spark.driver.host). To wait longer, set {WAIT}."
        )


def _executor_ids(context: SparkContext) -> set[str]:
    return set(context._jsc.sc().getExecutorIds().mkString(" ").split())


def _wanted_packages() -> dict[str, str]:
    """This environment's versions of what xmf-spark needs. Executors take Spark's own pyspark."""
    needs = (need for need in requires("xmf-spark") or () if ";" not in need)
    names = (re.split(r"[^\w.-]", need)[0] for need in needs)
    return {name: version(name) for name in names if name != "pyspark"}


def _inspector(wanted: dict[str, str], code: str) -> Callable[[], list[str]]:
    """A function that is sent whole, so it runs where nothing of ours can be imported."""

    def inspect() -> list[str]:
        from importlib import import_module, metadata

        missing, complaints = [], []
        for name, ours in wanted.items():
            try:
                theirs = metadata.version(name)
            except metadata.PackageNotFoundError:
                missing.append(name)
                continue
            # What follows a plus names the build, such as torch's for the CPU.
            if theirs.partition("+")[0] != ours.partition("+")[0]:
                complaints.append(f"{name} is {theirs}, and here it is {ours}.")
        if missing:
            return [f"these packages are missing: {', '.join(missing)}.", *complaints]
        # The first two fail on a system that is older than the packages were built for.
        for name in ("numpy", "pyarrow", "xmf_spark"):
            try:
                module: Any = import_module(name)
            except Exception as error:
                return [*complaints, f"{name} can't be imported: {error}"]
        if code not in module.__file__:
            complaints.append(
                f"a worker has already loaded another xmf_spark, {module.__file__}. "
                "Start a new Spark application."
            )
        return complaints

    return inspect
