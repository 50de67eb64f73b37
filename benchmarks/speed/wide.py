"""Every job, model, encoder, input format and study, through each interface.

The inputs are synthetic and made here, from a seed of their own, so DATA is not read.

start          an empty Spark session, and the sample run in a new folder and again
spark-submit   a new process for each run, started by --submit
xmf            the same, started by the xmf command
python         xmf_spark.ml in a running session, for the models and the encoders
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from benchmarks.speed.cases import PARTS, Case, Data
from benchmarks.speed.movies import DOMAIN
from benchmarks.timing import family, measured, race, report
from xmf_spark.distributed.session import start_session
from xmf_spark.ml import XMF
from xmf_spark.ml.params import param_name
from xmf_spark.runlog import RunLog
from xmf_spark.settings.layers import TABLES
from xmf_spark.settings.sample import SampleSettings
from xmf_spark.workflows.sample import write_sample

CHECKOUT = Path(__file__).parents[2]
INTERFACES = ("spark-submit", "xmf", "python")
EMPTY = "an empty Spark session"
SUMMARY, SHOWN_STAGES = "summary.json", 3


def time_starts(submit: str, repeats: int, folder: Path) -> None:
    script, sample = folder / "empty.py", folder / "xmf-sample"
    script.write_text(
        "from pyspark.sql import SparkSession\nSparkSession.builder.getOrCreate().stop()\n"
    )
    train = [submit, CHECKOUT / "jobs/train.py", "--domain", DOMAIN]

    def first() -> None:
        shutil.rmtree(sample, ignore_errors=True)
        _call(train, folder)

    rivals = {
        EMPTY: partial(_call, [submit, script], folder),
        "the sample run, in a new folder": first,
        "the sample run again": partial(_call, train, folder),
    }
    # One run is enough to compile the kernels and to bring the files into memory.
    measures = race(rivals, repeats, warm_up={"first": first})
    report("start", measures, EMPTY)
    for name in list(rivals)[1:]:
        print(f"  {name}: {measures[name].seconds / measures[EMPTY].seconds:.1f} times as long")


def time_part(part: str, data: Data, interface: str, submit: str, spark: SparkSession) -> None:
    runners: dict[str, Callable[[Case], object]] = {
        "spark-submit": lambda c: _call([submit, CHECKOUT / f"jobs/{c.job}.py", *_flags(c)]),
        "xmf": lambda case: _call([Path(sys.executable).with_name("xmf"), case.job, *_flags(case)]),
        "python": partial(_through_python, spark),
    }
    print(f"{part}, at scale {data.scale}, through {interface}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for case in PARTS[part](data):
            # The session that made the data stands idle beside a command.
            idle = set() if interface == "python" else family(psutil.Process())
            own = measured(partial(runners[interface], case), without=idle)
            line = f"  {case.name:<26}{own.seconds:8.2f} s {own.peak_bytes / 1e9:6.2f} GB"
            print(f"{line}  {_longest_stages()}", flush=True)


def _flags(case: Case) -> list[str]:
    return [*case.arguments, "--summary", SUMMARY]


def _call(command: list[str | Path], folder: Path | None = None) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")


def _through_python(spark: SparkSession, case: Case) -> None:
    """Fit, predict the ratings, and list."""
    frames = {name: spark.read.parquet(str(case.options[name])) for name in TABLES}
    ratings = frames.pop("ratings").where(f"domain = '{DOMAIN}'")
    names = ("model", "encoder", "coupling", "solver", "word_epochs")
    params = {param_name(name): value for name, value in case.options.items() if name in names}
    model = XMF(**frames, **params).fit(ratings)
    for result in (model.transform(ratings), model.recommendForAllUsers(10)):
        result.write.parquet(f"file://{Path('result').resolve()}", mode="overwrite")
    Path(SUMMARY).write_text(json.dumps(model.summary))


def _longest_stages() -> str:
    seconds = json.loads(Path(SUMMARY).read_text())["seconds"]
    longest = sorted(seconds, key=seconds.get, reverse=True)[:SHOWN_STAGES]
    return ", ".join(f"{stage} {seconds[stage]:.1f}" for stage in longest)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?")
    parser.add_argument("--parts", nargs="+", choices=["start", *PARTS], default=["start", *PARTS])
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--scales", nargs="+", default=["0.001", "0.03"], help="as `xmf sample`")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--repeats", type=int, default=3, help="of the starts")
    parser.add_argument("--submit", default=str(CHECKOUT / "spark-submit.sh"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if "start" in options.parts:
            time_starts(options.submit, options.repeats, Path(name))
        parts = [part for part in options.parts if part in PARTS]
        for scale in options.scales if parts else ():
            spark = SparkSession.getActiveSession() or start_session("xmf-wide")
            data = Data(Path(name, scale), scale, options.seed)
            size = SampleSettings(scale=scale).scale
            write_sample(spark, str(data.folder), size, data.seed, RunLog())
            for part, interface in product(parts, options.through):
                if interface != "python" or part in ("models", "encoders"):
                    time_part(part, data, interface, options.submit, spark)


if __name__ == "__main__":
    main()
