"""Limits on the size of input files, and text streams that enforce them."""

from collections.abc import Iterator
from functools import partial
from typing import IO

from xmf_spark.errors import InputError
from xmf_spark.tables.source_file import SourceFile

MAX_LINE = 16_000_000
MAX_JSON_VALUE = 64_000_000
MAX_COLUMNS = 10_000
# Tables compress 3 to 30 times; gzip can reach 1,000, and zstd and xz far more.
MAX_COMPRESSION_RATIO = 200
MIN_DECOMPRESSED_LIMIT = 256_000_000
_CHUNK_CHARACTERS = 256 * 1024


def require_column_count(column_count: int, where: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{where} has {column_count:,} columns, over the limit of {MAX_COLUMNS:,}. Export "
            "only the columns that are needed, with one row per line."
        )


def read_lines(text: IO[str], file: SourceFile) -> Iterator[str]:
    for line in _limit_size(iter(partial(text.readline, MAX_LINE + 1), ""), file):
        if len(line) > MAX_LINE:
            raise InputError(
                f"{file.path}: a line is longer than the limit of {MAX_LINE:,} characters. "
                "Write one row per line."
            )
        yield line


def read_chunks(text: IO[str], file: SourceFile) -> Iterator[str]:
    return _limit_size(iter(partial(text.read, _CHUNK_CHARACTERS), ""), file)


def _limit_size(parts: Iterator[str], file: SourceFile) -> Iterator[str]:
    return _limit_decompressed_size(parts, file) if file.is_compressed else parts


def _limit_decompressed_size(parts: Iterator[str], file: SourceFile) -> Iterator[str]:
    remaining = limit = max(MIN_DECOMPRESSED_LIMIT, MAX_COMPRESSION_RATIO * file.size)
    for part in parts:
        remaining -= len(part)
        if remaining < 0:
            raise InputError(
                f"{file.path} decompresses from {file.size:,} bytes to over the limit of "
                f"{limit:,} characters. If it is a real table, decompress it first."
            )
        yield part
