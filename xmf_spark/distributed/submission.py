"""What `spark-submit.sh` does once its environment is active: run `spark-submit` with defaults.

It imports only the standard library, since it precedes every job.
"""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_SWITCHES = {"--verbose", "-v", "--supervise", "--load-spark-defaults", "--version", "--help", "-h"}
_DEPLOY_MODE, _MASTER = "spark.submit.deployMode", "spark.master"
_PROPERTY = re.compile(r"^[ \t]*(spark\.[^\s=:]+)[ \t=:]+(.*?)\s*$", re.MULTILINE)
_LOGGING = Path(__file__).with_name("log4j2-submission.properties")
# Spark logs each container's status on Kubernetes, and the application's diagnostics on YARN.
_CONTAINER_NAME = re.compile(r"\s*container name: (\S+)")
_CONTAINER_EXIT = re.compile(r"\s*exit code: (\d+)\s*$")
_POD_PHASE = re.compile(r"\s*phase: (\w+)\s*$")
_YARN_EXIT = re.compile(r"User application exited with (?:status )?(\d+)")
_DEFAULT_DRIVER_CONTAINER = "spark-kubernetes-driver"


def resolve_settings(arguments: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return the Spark settings that `spark-submit ARGUMENTS` has, with Spark's precedence."""
    options, explicit = {}, {}
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("-"):
            break
        name, separator, value = argument.partition("=")
        if not separator and name not in _SWITCHES:
            value = next(remaining, "")
        if name in ("--conf", "-c"):
            key, _, setting = value.partition("=")
            explicit[key] = setting
        else:
            options[name] = value

    files = [Path(options["--properties-file"])] if "--properties-file" in options else []
    if not files or "--load-spark-defaults" in options:
        directory = environment.get("SPARK_CONF_DIR", f"{environment.get('SPARK_HOME')}/conf")
        files.insert(0, Path(directory, "spark-defaults.conf"))
    settings = _rename_keys(environment, {"MASTER": _MASTER, "DEPLOY_MODE": _DEPLOY_MODE})
    for path in files:
        settings |= _read_properties(path)
    flags = _rename_keys(options, {"--master": _MASTER, "--deploy-mode": _DEPLOY_MODE})
    return settings | explicit | flags


def choose_defaults(settings: Mapping[str, str], python: str) -> dict[str, str]:
    """Return the settings to add. `python` is the interpreter of the local environment."""
    if settings.get(_DEPLOY_MODE) != "cluster":
        # Otherwise spark.pyspark.python, which is meant for the executors, starts the driver too.
        defaults = {"spark.pyspark.driver.python": python}
    elif settings.get(_MASTER) == "yarn":
        # YARN would run the job again after bad input or a held model.
        defaults = {"spark.yarn.maxAppAttempts": "1"}
    else:
        defaults = {}
    return {key: value for key, value in defaults.items() if key not in settings}


def parse_driver_status(log: Iterable[str], container_name: str) -> int | None:
    """Return the remote driver's exit status from `spark-submit`'s log, if it is there."""
    status, container, phase = None, None, None
    for line in log:
        if match := _CONTAINER_NAME.match(line):
            container = match[1]
        elif match := _POD_PHASE.match(line):
            phase = match[1]
        elif match := _YARN_EXIT.search(line) or (
            _CONTAINER_EXIT.match(line) if container == container_name else None
        ):
            status = int(match[1])
    return 0 if status is None and phase == "Succeeded" else status


def submit(arguments: Sequence[str]) -> int:
    """Return the exit status of a remote driver. Otherwise `spark-submit` replaces this process."""
    settings = resolve_settings(arguments, os.environ)
    command = [f"{os.environ['SPARK_HOME']}/bin/spark-submit"]
    for key, value in choose_defaults(settings, sys.executable).items():
        command += ["--conf", f"{key}={value}"]
    command += arguments
    if settings.get(_DEPLOY_MODE) != "cluster":
        # Python ignores these, and an ignored signal stays ignored across exec.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(command[0], command)

    # Spark would pass this local path to the remote driver.
    os.environ.pop("PYSPARK_DRIVER_PYTHON", None)
    os.environ["LOG4J_CONFIGURATION_FILE"] = str(_LOGGING)
    container = settings.get("spark.kubernetes.driver.podTemplateContainerName")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        assert process.stderr is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda received, _: process.send_signal(received))
        log = map(_echo_line, process.stderr)
        status = parse_driver_status(log, container or _DEFAULT_DRIVER_CONTAINER)
    if process.returncode:
        return status or (process.returncode if process.returncode > 0 else 1)
    waits = settings.get("spark.kubernetes.submission.waitAppCompletion", "true").lower() == "true"
    if not settings.get(_MASTER, "").startswith("k8s") or not waits:
        return 0
    if status is None:
        print("Error: the driver pod ended without an exit status.", file=sys.stderr)
    return 1 if status is None else status


def _echo_line(line: str) -> str:
    sys.stderr.write(line)
    return line


def _rename_keys(values: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {new: values[old] for old, new in names.items() if old in values}


def _read_properties(path: Path) -> dict[str, str]:
    try:
        return dict(_PROPERTY.findall(path.read_text("utf-8", "replace")))
    except OSError:
        # The default file is optional, and spark-submit reports any other.
        return {}


if __name__ == "__main__":
    sys.exit(submit(sys.argv[1:]))
