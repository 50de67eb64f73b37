"""Running jobs as the command line does."""

import json

import pandas as pd

from xmf_spark.cli.main import main

KEYS = ["domain", "user_id", "item_id"]


def arguments(job, **options):
    flags = [[f"--{name.replace('_', '-')}", str(value)] for name, value in options.items()]
    return [job, *(word for flag in flags for word in flag if word != "True")]


def run(job, tmp_path, **options):
    """Run a job that should succeed, and return its summary."""
    summary = tmp_path / "summary.json"
    assert main(arguments(job, summary=summary, **options)) == 0
    return json.loads(summary.read_text())


def refusal(job, capsys, status=2, **options):
    """Run a job that should be refused, and return all that it printed."""
    assert main(arguments(job, **options)) == status
    printed = "".join(capsys.readouterr())
    assert "Traceback" not in printed
    return printed


def scores(tmp_path, **options):
    """The output of `score`. An option that is a pandas frame is passed as a file."""
    for name, value in options.items():
        if isinstance(value, pd.DataFrame):
            options[name] = saved(value, tmp_path / f"{name}.parquet")
    run("score", tmp_path, output=tmp_path / "scores", **options)
    return pd.read_parquet(tmp_path / "scores")


def saved(frame, path):
    frame.to_parquet(path, index=False)
    return path
