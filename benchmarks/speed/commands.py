"""The real commands, each in a fresh process, on a share of the sample's posts."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq
from scipy import sparse

from benchmarks.timing import Peak, resident_bytes
from xmf_spark.settings.layers import flag_of
from xmf_spark.store.encoders import StoredEncoder

STORE = "store"
_TEXT_STAGES = ("Counting words", "Encoding users")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    """Of the command, its JVM and its workers together."""
    text_peak_bytes: int
    summary: dict[str, Any]

    @property
    def stages(self) -> dict[str, float]:
        return self.summary["seconds"]

    def __str__(self) -> str:
        stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self.stages.items())
        return f"{self.seconds:7.1f} s {self.peak_bytes / 1e9:5.2f} GB  ({stages})"


def run_job(folder: Path, job: str, **options: object) -> Run:
    """Run `xmf job` in `folder`, with its store there."""
    options |= {"store": STORE, "summary": "summary.json"}
    flags = [f"{flag_of(name)}={value}" for name, value in options.items()]
    command = [Path(sys.executable).with_name("xmf"), job, *flags]
    lines, text_peak, started = [""], 0, time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        root = psutil.Process(process.pid)

        def reading() -> int:
            nonlocal text_peak
            now = resident_bytes(root)
            # A stage prints its title when it starts, and another line when it ends.
            if lines[-1].startswith(_TEXT_STAGES):
                text_peak = max(text_peak, now)
            return now

        with Peak(reading) as peak:
            for line in process.stdout or ():
                lines.append(line)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"xmf {job} failed:\n{''.join(lines)}")
    return Run(seconds, peak.value, text_peak, json.loads((folder / "summary.json").read_text()))


def train(data: Path, folder: Path) -> Run:
    """With default settings, on the sample's tables but the posts in `folder`."""
    tables = {name: data.absolute() / name for name in ("ratings", "items", "accounts")}
    return run_job(folder, "train", domain="all", posts="posts", **tables)


def first_files(source: Path, share: float, target: Path) -> Path:
    """Fill `target` with links to the first Parquet files of `source` that make up `share`."""
    files = sorted(source.absolute().glob("*.parquet"))
    before = [0, *accumulate(pq.read_metadata(file).num_rows for file in files)]
    target.mkdir(parents=True)
    for file, rows in zip(files, before, strict=False):
        if rows < share * before[-1]:
            (target / file.name).symlink_to(file)
    return target


def row_count(folder: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in folder.glob("*.parquet"))


def stored_counts(folder: Path) -> sparse.csr_array:
    """Users x words, from the one encoder that jobs in `folder` have made."""
    [path] = (folder / STORE / "encoders").glob("[0-9a-f]*/")
    counts = StoredEncoder(path.name, path).load_users(with_words=True).word_counts
    assert counts is not None
    return counts
