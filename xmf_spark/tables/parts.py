"""A flow's rows as part files, written by the tasks that make them."""

import uuid
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Literal

import pyarrow as pa
from pyarrow import parquet
from pyspark import TaskContext

from xmf_spark.encoded import only_used
from xmf_spark.tables.flow import BLOCK_BYTES, BLOCK_ROWS, Batches, Flow, Tally, in_blocks
from xmf_spark.tables.lines import csv_header, csv_lines, json_lines

Format = Literal["parquet", "csv", "json"]

WRITTEN = "written"
# Where the JVM reads posts, each running task holds a whole row group in the heap.
_POST_GROUP_BYTES = 16 * 2**20
_ARROW_CODECS = {"uncompressed": "none", "lz4_raw": "lz4"}
_SELDOM_REPEATED = ("prediction", "sd", "score", "text", "review", "post_id", "timestamp")


def write_parts(flow: Flow, folder: Path, format: Format = "parquet") -> list[str]:
    """Return the names of the files that hold each row once. There is at least one.

    Every attempt at a task writes a file of its own, so `folder` may also hold those of attempts
    that failed or lost to a twin. They are to be ignored.
    """
    codec = str(flow.spark.conf.get("spark.sql.parquet.compression.codec")).lower()
    writer = _Writer(folder, format, flow.schema, _ARROW_CODECS.get(codec, codec))

    size = _POST_GROUP_BYTES if "text" in writer.schema.names else BLOCK_BYTES

    def write(batches: Batches, tally: Tally) -> str | None:
        blocks = in_blocks(batches, BLOCK_ROWS // 2, size)
        if (first := next(blocks, None)) is None:
            return None
        task = TaskContext.get()
        assert task is not None
        return writer.write(task.partitionId(), chain([first], blocks), tally)

    folder.mkdir(parents=True)
    if names := [name for name in flow.run(write) if name]:
        return names
    return [writer.write(0, [pa.RecordBatch.from_pylist([], flow.schema)], flow.tally())]


@dataclass(frozen=True)
class _Writer:
    folder: Path
    format: Format
    schema: pa.Schema
    codec: str

    def write(self, number: int, blocks: Batches, tally: Tally) -> str:
        def counted() -> Batches:
            for block in blocks:
                tally[WRITTEN] += len(block)
                yield block

        packing = f".{self.codec.replace('gzip', 'gz')}" if self.format == "parquet" else ""
        name = f"part-{number:05}-{uuid.uuid4().hex}{packing}.{self.format}"
        with (self.folder / name).open("wb") as file:
            if self.format == "parquet":
                _write_parquet(file, counted(), self.codec)
            elif self.format == "csv":
                file.writelines(chain([csv_header(self.schema)], map(csv_lines, counted())))
            else:
                file.writelines(map(json_lines, counted()))
        return name


def _write_parquet(file: IO[bytes], blocks: Batches, codec: str) -> None:
    rest = iter(blocks)
    first = next(rest)
    # A dictionary of scores or of posts would only be built and then given up.
    repeating = [name for name in first.schema.names if name not in _SELDOM_REPEATED]
    with parquet.ParquetWriter(
        file,
        first.schema,
        compression=codec,
        use_dictionary=repeating,
        write_statistics=[name for name in repeating if name != "item_id"],
        # Readers then see plain text where a batch had a dictionary, and Spark's own times.
        store_schema=False,
        use_deprecated_int96_timestamps=True,
    ) as writer:
        for block in chain([first], rest):
            for place, column in enumerate(block.columns):
                if isinstance(column, pa.DictionaryArray):
                    block = block.set_column(place, block.field(place), only_used(column))
            writer.write_batch(block, row_group_size=2 * BLOCK_ROWS)
