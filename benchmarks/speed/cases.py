"""What the wide benchmark runs: command lines for each job, model, encoder, format and study."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import pyarrow as pa
from pyarrow import csv, orc, parquet

from benchmarks.speed.movies import DOMAIN
from xmf_spark.settings.evaluate import StudyName
from xmf_spark.settings.layers import TABLES, flag_of
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.tables.lines import json_lines

# Each further pass of word2vec and doc2vec takes as long again, and would show nothing new.
_ONE_PASS = {"word_epochs": 1}


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    options: dict[str, object] = field(default_factory=dict)
    """By the names of the settings. Paths are relative to a folder that a part's cases share."""

    @property
    def arguments(self) -> list[str]:
        flags = [[flag_of(name), str(value)] for name, value in self.options.items()]
        return [word for flag in flags for word in flag if word != "True"]


@dataclass(frozen=True)
class Data:
    folder: Path
    scale: str
    seed: int

    def inputs(self, *names: str) -> dict[str, object]:
        return {"domain": DOMAIN} | {name: self.folder / name for name in names or TABLES}


def jobs(data: Data) -> Iterator[Case]:
    stored, inputs = {"domain": DOMAIN, "store": "store"}, data.inputs()
    yield Case("sample", "sample", {"scale": data.scale, "seed": data.seed, "output": "sample"})
    yield Case("prepare", "prepare", inputs | {"output": "clean"})
    yield Case("embed", "embed", inputs | stored)
    yield Case("train after embed", "train", inputs | stored)
    yield Case("score --pairs", "score", stored | {"pairs": inputs["ratings"]})
    yield Case("score --top-k", "score", stored | {"top_k": 10})
    fresh = data.inputs("ratings", "posts", "accounts")
    yield Case("score, fold in, explain", "score", stored | fresh | {"explain": True})
    yield Case("evaluate", "evaluate", inputs | stored)
    yield Case("models", "models", stored)


def models(data: Data) -> Iterator[Case]:
    """The first also embeds the posts."""
    inputs = data.inputs() | {"store": "store", "force": True}
    for model in get_args(ModelSettings.model_fields["model"].annotation):
        yield Case(model, "train", inputs | {"model": model})
    yield Case("mf, tight", "train", inputs | {"model": "mf", "coupling": "tight"})
    yield Case("mf, blocked", "train", inputs | {"model": "mf", "solver": "blocked"})


def encoders(data: Data) -> Iterator[Case]:
    for encoder in get_args(TextSettings.model_fields["encoder"].annotation):
        options = {"encoder": encoder, "model": "mf", "store": encoder, "force": True}
        yield Case(encoder, "train", data.inputs() | options | _ONE_PASS)


def formats(data: Data) -> Iterator[Case]:
    """Ratings and posts, each as one file."""
    writers: dict[str, Callable[[pa.Table, Path], object]] = {
        "parquet": parquet.write_table,
        "orc": orc.write_table,
        "csv": csv.write_csv,
        "csv.gz": _write_packed_csv,
        "jsonl": _write_json_lines,
    }
    tables = {name: parquet.read_table(data.folder / name) for name in ("ratings", "posts")}
    for ending, write in writers.items():
        paths = {name: data.folder / f"{name}.{ending}" for name in tables}
        for name, path in paths.items():
            if not path.exists():
                write(tables[name], path)
        yield Case(ending, "prepare", paths | {"output": "clean"})


def studies(data: Data) -> Iterator[Case]:
    for study in get_args(StudyName):
        yield Case(
            study, "evaluate", data.inputs() | {"study": study, "store": "store"} | _ONE_PASS
        )


def _write_packed_csv(table: pa.Table, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        csv.write_csv(table, file)


def _write_json_lines(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(map(json_lines, table.to_batches()))


PARTS = {part.__name__: part for part in (jobs, models, encoders, formats, studies)}
