import os
import re
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pytest
from rich.console import Console

from xmf_spark.cli.display import LiveDisplay

CHECKOUT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent


def run(command, folder, **environment):
    return subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": f"{PROGRAMS}:{os.environ['PATH']}", **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def copy_launcher(directory):
    for name in ("conf", "jobs"):
        shutil.copytree(CHECKOUT / name, directory / name)
    for name in (".python-version", "constraints.txt", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, directory)
    return shutil.copy(CHECKOUT / "spark-submit.sh", directory)


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_a_submitted_job_logs_plain_lines_and_keeps_sparks_options(tmp_path):
    (tmp_path / "r.csv").write_text("user_id,item_id,rating\na,b,4\n")
    options = ["--master", "local[1]", "--conf", "spark.sql.parquet.compression.codec=gzip"]
    job = [CHECKOUT / "jobs/prepare.py", "--domain", "movie", "--ratings", "r.csv", "--output", "o"]
    result = run(["spark-submit", *options, *job], tmp_path)
    assert result.returncode == 0, result.stdout
    from_job = result.stdout[result.stdout.index("Starting Spark") :]
    assert not re.search("INFO|WARN|log4j|\x1b|\r", from_job)
    assert list(tmp_path.glob("o/ratings/*.gz.parquet"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["o", "r.csv"]


def test_verbose_shows_sparks_log_outside_spark_submit(tmp_path):
    result = run(["xmf", "prepare", "--ratings", "no.csv", "--output", "o", "--verbose"], tmp_path)
    assert result.returncode == 2
    assert "Error: " in result.stdout and "no.csv" in result.stdout
    assert " INFO SparkContext" in result.stdout


def test_xmf_without_java_says_how_to_install_it(tmp_path):
    result = run(["xmf", "train"], tmp_path, JAVA_HOME=str(tmp_path))
    assert result.returncode == 1
    assert "apt install" in result.stdout
    assert "Traceback" not in result.stdout


@pytest.mark.parametrize(
    ("banner", "problem"),
    [
        (None, "there is no Java at JAVA_HOME"),
        ('java version "1.8.0_292"', "is Java 8"),
        ('openjdk version "11.0.2" 2019-01-15', "is Java 11"),
    ],
)
def test_the_script_refuses_a_missing_or_old_java_before_installing(tmp_path, banner, problem):
    script = copy_launcher(tmp_path)
    if banner:
        write_program(tmp_path / "bin/java", f"echo '{banner}' >&2")
    result = run([script, "jobs/train.py"], "/", JAVA_HOME=str(tmp_path))
    assert result.returncode == 1
    assert problem in result.stdout
    assert "apt install" in result.stdout
    assert not (tmp_path / ".venv").exists()


def test_the_script_says_how_to_install_a_missing_python(tmp_path):
    for name in ("python3", "python3.14", "python3.15"):
        write_program(tmp_path / "bin" / name, "exit 1")
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    result = run([copy_launcher(tmp_path), "jobs/train.py"], "/", PATH=path, PYTHON="")
    assert result.returncode == 1
    assert "Python 3.14 or newer is needed" in result.stdout
    assert "brew install python@3.14" in result.stdout


def test_the_script_rebuilds_the_environment_of_an_older_python(tmp_path):
    script, venv = copy_launcher(tmp_path), tmp_path / ".venv"
    write_program(venv / "bin/python", "exit 1")
    (venv / "bin/activate").write_text(f"VIRTUAL_ENV={venv}")
    (venv / "lib/python3.11/site-packages/s3fs").mkdir(parents=True)
    # Without an index, pip stops right after the environment has been created.
    result = run([script, "jobs/train.py"], "/", PYTHON=sys.executable, PIP_NO_INDEX="1")
    assert "pip could not install" in result.stdout
    expected = f"python{sys.version_info.major}.{sys.version_info.minor}"
    assert [path.name for path in (venv / "lib").iterdir()] == [expected]
    assert (venv / "extra-s3").exists()


def test_no_warning_is_raised_in_the_driver_or_the_workers_of_the_main_job(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating,date\na,x,4,20240301\nb,x,2,20240302\n")
    (tmp_path / "p.csv").write_text("user,text\na,喜欢科幻电影\nb,garden letter\n")
    inputs = ["--ratings", "r.csv", "--posts", "p.csv", "--segmenter", "jieba"]
    result = run(["xmf", "train", "--domain", "movie", *inputs, "--verbose"], tmp_path)
    assert result.returncode == 0, result.stdout
    assert not re.findall(r".*\wWarning: .*", result.stdout)


def test_a_terminal_shows_task_counts_and_leaves_users_text_as_it_is():
    screen = StringIO()
    display = LiveDisplay(
        Console(file=screen, force_interactive=True, force_terminal=True), lambda: (3, 8)
    )
    with display.stage("Reading [bold]"):
        display.say("[/red] :smile:")
        display.say("\x1b]0;title")
    for text in ("3/8", "Reading [bold]", "[/red] :smile:", r"\u001b]0;title", "✓"):
        assert text in screen.getvalue()
