"""spark-submit.sh, with the tests' own environment in place of the one that it builds."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pyspark
import pytest

from tests.cluster.conftest import CHECKOUT, QUICK_JVM
from tests.cluster.fake_kubernetes import serve_kubernetes
from xmf_spark.distributed.submission import (
    choose_defaults,
    parse_driver_status,
    resolve_settings,
)

ENVIRONMENT_SCRIPT = f"""
packed_environment="$root/missing.tar.gz"
prepare_environment() {{
  export PATH="{Path(sys.executable).parent}:$PATH" PYSPARK_DRIVER_PYTHON="{sys.executable}"
  export SPARK_HOME="{Path(pyspark.__file__).parent}"
}}
"""


@pytest.fixture
def submit(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/environment.sh").write_text(ENVIRONMENT_SCRIPT)
    for name in ("jobs", "xmf_spark"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    script = shutil.copy(CHECKOUT / "spark-submit.sh", tmp_path)
    environment = os.environ | {
        "SPARK_SUBMIT_OPTS": QUICK_JVM,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "KUBERNETES_AUTH_TRYKUBECONFIG": "false",
        "KUBERNETES_AUTH_TRYSERVICEACCOUNT": "false",
        "NO_PROXY": "127.0.0.1",
    }
    environment.pop("PYSPARK_PYTHON", None)

    def run_script(*options, job, **settings):
        options += tuple(f"--conf={key}={value}" for key, value in settings.items())
        return subprocess.run(
            [script, *options, *job],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )

    return run_script


def test_a_job_runs_with_a_shipped_python_half_cpus_and_a_python_memory_limit(
    submit, cluster, tmp_path
):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ntouch "{tmp_path}/was-used"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    with tarfile.open(tmp_path / "own.tar.gz", "w:gz") as archive:
        archive.add(python, "bin/python")
    (tmp_path / "posts.csv").write_text("user,text\na,garden picnic\nb,thunder traffic\n")
    settings = {
        "spark.pyspark.python": "./environment/bin/python",
        "spark.task.cpus": "0.5",
        "spark.executor.pyspark.memory": "1g",
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.cores.max": "1",
    }
    job = ["jobs/embed.py", "--posts", "posts.csv", "--store", "store"]
    options = [*cluster.submit_options, "--archives", "own.tar.gz#environment"]
    result = submit(*options, job=job, **settings)
    assert result.returncode == 0, result.stdout
    assert (tmp_path / "was-used").exists()
    assert list(tmp_path.glob("store/encoders/*/sdae.safetensors"))


@pytest.mark.parametrize("exit_code", [0, 3])
def test_a_driver_pod_gives_its_exit_status_and_gets_no_local_python(submit, exit_code):
    with serve_kubernetes(exit_code) as server:
        master = f"k8s://http://127.0.0.1:{server.server_port}"
        result = submit(
            *("--master", master, "--deploy-mode", "cluster"),
            job=["local:///opt/xmf-spark/jobs/train.py"],
            **{"spark.kubernetes.container.image": "image"},
        )
    assert result.returncode == exit_code, result.stdout
    assert sys.executable not in json.dumps(server.pod)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (["\t diagnostics: User application exited with 3\n"], 3),
        (["\t diagnostics: User application exited with status 2\n"], 2),
        (["\t phase: Running\n", "\t phase: Failed\n"], None),
    ],
)
def test_the_driver_status_is_parsed_from_the_log(log, expected):
    assert parse_driver_status(log, "driver") == expected


DRIVER_PYTHON, ONE_ATTEMPT = "spark.pyspark.driver.python", "spark.yarn.maxAppAttempts"


@pytest.mark.parametrize(
    ("command", "defaults_file", "expected"),
    [
        ("--master yarn job.py --deploy-mode cluster", "", [DRIVER_PYTHON]),
        ("--verbose --master=yarn --deploy-mode cluster job.py", "", [ONE_ATTEMPT]),
        ("-c spark.submit.deployMode=cluster job.py", "spark.master=yarn", [ONE_ATTEMPT]),
        ("--master yarn job.py", "spark.submit.deployMode  cluster\n", [ONE_ATTEMPT]),
        ("--deploy-mode client job.py", "spark.submit.deployMode cluster", [DRIVER_PYTHON]),
        ("job.py", "# spark.submit.deployMode cluster", [DRIVER_PYTHON]),
        ("--master yarn --deploy-mode cluster job.py", f"{ONE_ATTEMPT} 3", []),
        (f"--conf {DRIVER_PYTHON}=own job.py", "", []),
    ],
)
def test_defaults_follow_the_deploy_mode_and_yield_to_the_user(
    tmp_path, command, defaults_file, expected
):
    (tmp_path / "spark-defaults.conf").write_text(defaults_file)
    settings = resolve_settings(command.split(), {"SPARK_CONF_DIR": str(tmp_path)})
    assert list(choose_defaults(settings, "python")) == expected
