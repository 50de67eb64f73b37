"""What the start of a file says about the rest: format, encoding, separator and columns."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import pyarrow as pa
from pyarrow import orc, parquet

from xmf_spark.errors import InputError
from xmf_spark.tables import limits, x_archive
from xmf_spark.tables.crawlers import adds_no_posts, author_of
from xmf_spark.tables.delimited_layout import inspect_delimited
from xmf_spark.tables.encoding import detect_encoding
from xmf_spark.tables.fields import match_fields
from xmf_spark.tables.json_layout import JsonShape, inspect_json
from xmf_spark.tables.json_records import X_ASSIGNMENT
from xmf_spark.tables.kinds import FILE_NAME, Kind
from xmf_spark.tables.records import BOM, Dialect
from xmf_spark.tables.social_fields import is_auxiliary
from xmf_spark.tables.source_file import SourceFile
from xmf_spark.tables.structs import flatten_schema

HEAD_BYTES = 256 * 1024
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Reading:
    """How the files of one table are to be read."""

    kind: Kind
    encoding: str | None = None
    day_first: bool | None = None
    # The domain of rows that name none.
    domain: str | None = None
    # Columns that nobody wants, which need not be read.
    unread: tuple[str, ...] = ()
    # A piece is read no further once it has more bad rows than this. None reads all of it.
    max_bad_rows: int | None = None


@dataclass(frozen=True)
class Layout:
    format: Literal["empty", "parquet", "orc", "delimited", "json-lines", "json"]
    # The file's column names (blank without a header), and where our columns are among them.
    header: tuple[str, ...] = ()
    positions: dict[str, int] = field(default_factory=dict)
    # Columns that come from the file's path.
    constants: dict[str, str] = field(default_factory=dict)
    encoding: str = "utf_8"
    dialect: Dialect = field(default_factory=lambda: Dialect(","))
    # Lines before this one are titles and the header.
    first_line: int = 1
    types: tuple[pa.DataType, ...] = ()
    # The dotted names in `header` that are fields of a struct column.
    struct_fields: frozenset[str] = frozenset()
    json_shape: JsonShape = field(default_factory=JsonShape)
    is_x_archive: bool = False

    @property
    def is_flat(self) -> bool:
        """Whether each of our columns is one top-level column of the file."""
        return not any(
            is_auxiliary(name) or self.header[index] in self.struct_fields
            for name, index in self.positions.items()
        )


def inspect_file(file: SourceFile, reading: Reading) -> Layout:
    """Raises InputError if the file is no table, or lacks a column."""
    if x_archive.is_support_file(file):
        return Layout("empty")
    with file.open() as stream:
        head = stream.read(HEAD_BYTES)
        # Whole lines, so that no character is cut in two. In UTF-16 a line ends with zeros too.
        head += stream.readline(limits.MAX_LINE)
        head += stream.read(-len(head) % 4) if b"\0" in head else b""
        if head.startswith(_WORKBOOK_MARKS):
            raise InputError(
                f"{file.path} is a workbook or an archive. Save the sheet as CSV, or unpack it."
            )
        if head.startswith(b"PAR1"):
            opened = parquet.ParquetFile(stream)
            layout = _columnar("parquet", _parquet_schema(opened), file.path)
        elif re.match(rb"ORC[^A-Za-z]", head):
            layout = _columnar("orc", orc.ORCFile(stream).schema, file.path)
        else:
            layout = None
    layout = layout or _inspect_text(head, file, reading)
    if layout.format == "empty":
        return layout
    kind = reading.kind
    constants = _constants(file, kind, layout.header) | layout.constants
    positions = layout.positions or match_fields(
        kind, layout.header, file.path, constants=constants, struct_fields=layout.struct_fields
    )
    constants = {name: value for name, value in constants.items() if name not in positions}
    if kind.lacking([*positions, *constants]):
        _refuse_file(file, reading, layout.header, [*positions, *constants])
    require_columns(reading, [*positions, *constants], layout.header, file.path)
    return replace(layout, positions=positions, constants=constants)


def _refuse_file(
    file: SourceFile, reading: Reading, header: Sequence[str], present: Sequence[str]
) -> None:
    """Raises the error for a lacking column, with what else can cause it in a file."""
    try:
        reading.kind.require(present, [name[:40] for name in header], file.path)
    except InputError as error:
        if "\ufffd" in "".join(header):
            hint = "If it is text in another encoding, name that with --encoding."
        else:
            hint = (
                f"If the file holds no {reading.kind.name}, move it out of the input directory, "
                "or select the others with a glob such as 'DIRECTORY/**/*.csv'."
            )
        raise InputError(f"{error} {hint}") from None


def require_columns(
    reading: Reading, present: Sequence[str], header: Sequence[str], where: str
) -> None:
    reading.kind.require(present, header, where)
    if reading.kind.needs_domain and "domain" not in present and reading.domain is None:
        raise InputError(
            f"{where} has no domain column. Name its one domain with --domain, add the column, "
            "or put {domain} in the path."
        )


def _parquet_schema(file: parquet.ParquetFile) -> pa.Schema:
    # Arrow shows Spark's own timestamps as nanoseconds, which Spark is otherwise unable to read.
    legacy = {column.name for column in file.schema if column.physical_type == "INT96"}
    return pa.schema(
        column.with_type(pa.timestamp("us")) if column.name in legacy else column
        for column in file.schema_arrow
    )


def _columnar(format: Literal["parquet", "orc"], schema: pa.Schema, where: str) -> Layout:
    limits.require_column_count(len(schema), where)
    flat = pa.schema(flatten_schema(schema))
    nested = frozenset(flat.names).difference(schema.names)
    return Layout(format, tuple(flat.names), types=tuple(flat.types), struct_fields=nested)


def _constants(file: SourceFile, kind: Kind, header: Sequence[str]) -> dict[str, str]:
    found = kind.match([name for name, _ in file.path_values], file.path)
    constants = {
        name: file.path_values[index][1]
        for name, index in found.items()
        # A `date=` folder says when a file was written, not when its rows were.
        if name != "timestamp"
    }
    constants |= {c.name: file.stem for c in kind.columns if c.mapped_to == FILE_NAME}
    if kind.name == "posts" and (author := author_of(file, header)):
        constants.setdefault("user_id", author)
    return constants


def _inspect_text(head: bytes, file: SourceFile, reading: Reading) -> Layout:
    kind = reading.kind
    encoding = reading.encoding or detect_encoding(head, file.path)
    text = head.decode(encoding, "replace").lstrip(BOM)
    if not text.strip():
        return Layout("empty")
    if kind.name == "posts" and (adds_no_posts(file, text) or x_archive.has_no_posts(text)):
        return Layout("empty")
    lines = io.StringIO(text, newline="").readlines()
    is_x_archive = bool(X_ASSIGNMENT.match(text))
    if is_x_archive or re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', text):
        return _inspect_json(lines, file, kind, encoding, is_x_archive)
    shape = inspect_delimited(lines, kind, file.path, partial(_constants, file, kind))
    if shape is None:
        return Layout("empty")
    limits.require_column_count(len(shape.header), file.path)
    return Layout("delimited", encoding=encoding, **vars(shape))


def _inspect_json(
    lines: list[str], file: SourceFile, kind: Kind, encoding: str, is_x_archive: bool
) -> Layout:
    constants = _constants(file, kind, ())
    if is_x_archive and kind.name == "posts" and "user_id" not in constants:
        constants["user_id"] = x_archive.read_account_id(file)
    found = inspect_json(lines, file, kind, encoding, constants)
    if found is None:
        return Layout("empty")
    shape = found.shape
    # Pages are numbered by row, from the start of the file, so they are not split.
    format: Literal["json", "json-lines"]
    format = "json-lines" if shape.is_lines and not shape.list_path else "json"
    layout = Layout(format, found.names, found.positions, constants, encoding)
    return replace(layout, json_shape=shape, is_x_archive=is_x_archive)
