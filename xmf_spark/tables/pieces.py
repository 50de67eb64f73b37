"""A file, or a stretch of one, to batches of typed rows. Runs in tasks, and needs no Spark."""

import codecs
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import orc, parquet

from xmf_spark.errors import InputError
from xmf_spark.tables import limits, records
from xmf_spark.tables.bad_row_limit import BadRowLimit
from xmf_spark.tables.cells import BATCH_ROWS, Cells, delimited_cells, json_cells
from xmf_spark.tables.json_layout import read_json_records
from xmf_spark.tables.json_records import parse_json_lines
from xmf_spark.tables.layout import Layout, Reading, inspect_file
from xmf_spark.tables.social_fields import resolve_fields
from xmf_spark.tables.source_file import SourceFile, is_environment_error
from xmf_spark.tables.structs import get_column
from xmf_spark.tables.values import (
    FILE,
    LINE,
    PROBLEM,
    WHOLE_FILE,
    are_sheet_days,
    constant,
    convert,
    from_sheet_days,
    shows_day_first,
)
from xmf_spark.tables.x_archive import restore_long_posts

PIECE_BYTES = 32 * 1024 * 1024
# A piece can't know how many lines precede it, so LINE is its number times this, plus its own line.
LINES_PER_PIECE = 2**40
# Parquet is far denser than text, and is split at no cost.
_PARQUET_PIECES_PER_PIECE = 8
# Each batch of encoded ids comes with their dictionary, so those batches are long.
_ENCODED_BATCH_ROWS = 500_000
_ENCODED_BATCH_BYTES = 32 * 1024 * 1024
_WINDOW_BYTES = 1024 * 1024
_SPLITTABLE_ENCODINGS = ("utf-8", "gb18030", "gbk", "big5", "big5hkscs", "cp1252", "iso8859-1")


@dataclass(frozen=True)
class Piece:
    file: SourceFile
    # None leaves the file for the task to inspect.
    layout: Layout | None = None
    number: int = 0
    # Bytes of text, row groups of Parquet or stripes of ORC.
    start: int = 0
    stop: int | None = None
    # How many rows of Parquet come before `start`.
    rows_before: int = 0


def split_file(file: SourceFile, layout: Layout, piece_bytes: int = PIECE_BYTES) -> list[Piece]:
    """Pieces that hold whole rows, and together hold each row once."""
    if layout.format == "parquet":
        piece_bytes = max(piece_bytes // _PARQUET_PIECES_PER_PIECE, 1)
    if file.is_compressed or file.size <= piece_bytes or layout.format in ("json", "empty"):
        return [Piece(file, layout)]
    with file.open() as stream:
        if layout.format == "parquet":
            footer = parquet.read_metadata(stream)
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            before = np.cumsum([0, *sizes]).tolist()
            # Each piece reads the footer, which grows with the row groups.
            step = max(len(sizes) * piece_bytes // file.size, 1)
            firsts = range(0, len(sizes), step)
            return [Piece(file, layout, 0, g, g + step, before[g]) for g in firsts]
        if layout.format == "orc":
            stripes = range(orc.ORCFile(stream).nstripes)
            return [Piece(file, layout, stripe, stripe, stripe + 1) for stripe in stripes]
        starts = {0}
        if codecs.lookup(layout.encoding).name in _SPLITTABLE_ENCODINGS:
            for offset in range(piece_bytes, file.size - piece_bytes // 4, piece_bytes):
                stream.seek(offset)
                window = stream.read(_WINDOW_BYTES)
                if layout.format == "json-lines" or not layout.dialect.quoted:
                    start: int | None = window.find(b"\n") + 1
                else:
                    if b'"' not in window and "text" in layout.positions:
                        # All of it may lie inside one very long post.
                        window += stream.read(3 * _WINDOW_BYTES)
                    start = records.record_start(window, layout.dialect)
                starts.add(offset + start if start else 0)
    bounds = pairwise([*sorted(starts), file.size])
    return [Piece(file, layout, number, *bound) for number, bound in enumerate(bounds)]


def place_in_file(
    pieces: Sequence[Piece], lines: Iterable[int], reading: Reading
) -> dict[int, str]:
    """Name each of one file's LINE values as a person would look for it: `line 812`."""
    layout = pieces[0].layout or inspect_file(pieces[0].file, reading)
    is_text = layout.format in ("delimited", "json-lines")

    @cache
    def length(number: int) -> int:
        piece = pieces[number]
        with piece.file.open() as stream:
            if is_text:
                return sum(1 for _ in _lines(stream, piece, layout))
            return int(orc.ORCFile(stream).read_stripe(number).num_rows)

    word = "line" if is_text else "row"
    return {
        line: f"{word} {sum(map(length, range(line // LINES_PER_PIECE))) + line % LINES_PER_PIECE}"
        for line in lines
    }


def read_piece(piece: Piece, reading: Reading) -> Iterator[pa.RecordBatch]:
    """Batches as `convert` gives. A fault of the whole file becomes a row too, at WHOLE_FILE."""
    path = piece.file.path
    try:
        layout = piece.layout or inspect_file(piece.file, reading)

        @cache
        def day_first() -> bool | None:
            if reading.day_first is not None:
                return reading.day_first
            batches = _cells(Piece(piece.file), layout, reading)
            times = (str(time) for cells in batches for time in cells["timestamp"].to_pylist())
            return next((shown for shown in map(shows_day_first, times) if shown is not None), None)

        @cache
        def starts_with_sheet_days() -> bool:
            cells = next(_cells(Piece(piece.file), layout, reading))
            first = convert(cells | {FILE: pa.repeat(path, len(cells[LINE]))}, reading.kind, bool)
            return are_sheet_days(first["timestamp"])

        bad_row_limit = BadRowLimit(reading)
        for cells in map(resolve_fields, _cells(piece, layout, reading)):
            size = len(cells[LINE])
            given = {**layout.constants, FILE: path}
            repeat = constant if reading.kind.repeats_ids else pa.repeat
            cells |= {name: repeat(value, size) for name, value in given.items()}
            batch = convert(cells, reading.kind, day_first, layout.header)
            has_time = layout.format == "delimited" and "timestamp" in cells
            # The file's start decides, so that a counter that passes through this range is spared.
            if has_time and are_sheet_days(batch["timestamp"]) and starts_with_sheet_days():
                index = batch.schema.get_field_index("timestamp")
                batch = batch.set_column(index, "timestamp", from_sheet_days(batch[index]))
            yield batch
            if bad_row_limit.is_exceeded_after(batch):
                return
    except (InputError, pa.ArrowException) as error:
        if is_environment_error(error):
            raise
        message = str(error) if isinstance(error, InputError) else f"{path} can't be read: {error}"
        fault = {FILE: [path], LINE: [WHOLE_FILE], PROBLEM: [message]}
        yield convert({name: pa.array(cell) for name, cell in fault.items()}, reading.kind, bool)


def _cells(piece: Piece, layout: Layout, reading: Reading) -> Iterator[Cells]:
    kind = reading.kind
    with piece.file.open() as stream:
        if layout.format in ("parquet", "orc"):
            yield from _columnar_cells(stream, piece, layout, reading)
            return
        before = piece.number * LINES_PER_PIECE
        path = piece.file.path
        if layout.format == "delimited":
            skipped = 0 if piece.start else layout.first_line - 1
            lines = islice(_lines(stream, piece, layout), skipped, None)
            yield from delimited_cells(lines, before + skipped, layout, kind)
        elif layout.format == "json-lines":
            objects = parse_json_lines(_lines(stream, piece, layout))
            yield from json_cells(objects, before, layout, kind, path)
        elif layout.format == "json":
            objects = read_json_records(stream, piece.file, layout.encoding, layout.json_shape)
            if layout.is_x_archive:
                objects = restore_long_posts(objects, piece.file)
            yield from json_cells(objects, 0, layout, kind, path)


def _columnar_cells(
    stream: IO[bytes], piece: Piece, layout: Layout, reading: Reading
) -> Iterator[Cells]:
    names = {n: layout.header[i] for n, i in layout.positions.items() if n not in reading.unread}
    wanted = list(set(names.values()))
    if layout.format == "parquet":
        ids = reading.kind.required_ids if reading.kind.repeats_ids and layout.is_flat else []
        file = parquet.ParquetFile(
            stream,
            read_dictionary=[
                names[name]
                for name in ids
                if name in names and not pa.types.is_nested(layout.types[layout.positions[name]])
            ],
            coerce_int96_timestamp_unit="us",
        )
        groups = range(file.num_row_groups)[piece.start : piece.stop]
        rows = _encoded_batch_rows(file.metadata, groups) if ids else BATCH_ROWS
        batches = file.iter_batches(rows, groups, wanted, use_threads=False)
    else:
        file = orc.ORCFile(stream)
        stripes = range(file.nstripes)[piece.start : piece.stop]
        batches = (file.read_stripe(stripe, wanted) for stripe in stripes)
    line = piece.number * LINES_PER_PIECE + piece.rows_before + 1
    for batch in batches:
        lines = pa.array(np.arange(line, line + batch.num_rows))
        yield {LINE: lines} | {name: get_column(batch, own) for name, own in names.items()}
        line += batch.num_rows


def _encoded_batch_rows(footer: parquet.FileMetaData, groups: range) -> int:
    size = sum(footer.row_group(group).total_byte_size for group in groups)
    rows = sum(footer.row_group(group).num_rows for group in groups)
    fitting = rows * _ENCODED_BATCH_BYTES // (size + 1)
    return int(min(max(fitting, BATCH_ROWS), _ENCODED_BATCH_ROWS))


class _Stretch(io.RawIOBase):
    """The next `size` bytes of a stream."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._stream.read(min(len(buffer), self._left))
        buffer[: len(content)] = content
        self._left -= len(content)
        return len(content)


def _lines(stream: IO[bytes], piece: Piece, layout: Layout) -> Iterator[str]:
    if piece.stop is not None:
        stream.seek(piece.start)
        stream = io.BufferedReader(_Stretch(stream, piece.stop - piece.start), _WINDOW_BYTES)
    # Bytes that don't decode are carried along, so that only their own row is bad.
    with io.TextIOWrapper(stream, layout.encoding, "surrogateescape", newline="") as text:
        lines = limits.read_lines(text, piece.file)
        yield next(lines, "").lstrip(records.BOM) or "\n"
        yield from lines
