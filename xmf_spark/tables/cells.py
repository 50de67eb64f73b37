"""Records of text to batches of cells, one array of strings for each of our columns."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.tables import limits, records
from xmf_spark.tables.crawlers import make_row_aligner
from xmf_spark.tables.json_records import Record
from xmf_spark.tables.kinds import Kind, plain_name
from xmf_spark.tables.layout import Layout
from xmf_spark.tables.social_fields import REPOST_FLAG, REPOST_TYPE, is_auxiliary, list_auxiliary
from xmf_spark.tables.values import LINE, PROBLEM, REPEATED_HEADER

BATCH_ROWS = 20_000
_BATCH_CHARACTERS = 8_000_000

# The line, the problem, and our columns' cells.
Row = tuple[int, str | None, Sequence[str | None]]
Cells = dict[str, pa.Array]


def delimited_cells(
    lines: Iterator[str], lines_before: int, layout: Layout, kind: Kind
) -> Iterator[Cells]:
    """Arrow splits the lines for as long as they are plain; the csv module reads the rest."""
    while block := _next_lines(lines):
        cells = _split_plain(block, layout)
        if cells is None:
            break
        yield cells | {LINE: pa.array(np.arange(len(block)) + lines_before + 1)}
        lines_before += len(block)
    for batch in _batches(_delimited_rows(chain(block, lines), layout, kind)):
        yield _text_cells(batch, list(layout.positions), lines_before, layout.encoding)


def json_cells(
    objects: Iterable[tuple[int, Record | str]],
    lines_before: int,
    layout: Layout,
    kind: Kind,
    where: str,
) -> Iterator[Cells]:
    names = [*kind.names, *filter(is_auxiliary, layout.positions)]
    for batch in _batches(_json_rows(objects, names, layout, kind, where)):
        yield _text_cells(batch, names, lines_before, layout.encoding)


def _next_lines(lines: Iterator[str]) -> list[str]:
    block, characters = [], 0
    for line in islice(lines, BATCH_ROWS):
        block.append(line)
        characters += len(line)
        if characters > _BATCH_CHARACTERS:
            break
    return block


def _split_plain(block: list[str], layout: Layout) -> Cells | None:
    """None if any line has a quote or the wrong width, or may be blank or a header."""
    dialect, text = layout.dialect, "".join(block)
    if dialect.backslashes or dialect.padded or dialect.separator == " " or '"' in text:
        return None
    try:
        lines = pc.ascii_rtrim(pa.array(block, pa.string()), "\r\n")
    except UnicodeEncodeError:
        return None
    rows = pc.split_pattern(lines, dialect.separator)
    if not pc.all(pc.equal(pc.list_value_length(rows), len(layout.header))).as_py():
        return None
    first = pc.utf8_trim_whitespace(pc.utf8_ltrim(pc.list_element(rows, 0), records.BOM))
    if pc.any(pc.is_in(first, pa.array(["", layout.header[0]]))).as_py():
        return None
    return {name: pc.list_element(rows, index) for name, index in layout.positions.items()}


def _delimited_rows(lines: Iterator[str], layout: Layout, kind: Kind) -> Iterator[Row]:
    header = list(layout.header)
    width = len(header)
    indexes = list(layout.positions.values())
    required = [c.name for c in kind.columns if c.required and c.name in layout.positions]
    least = max((layout.positions[name] + 1 for name in required), default=0)
    # Cheap to test on every row; the whole header is compared only when this cell matches.
    probe = max(indexes, default=0)
    nothing = [None] * len(indexes)
    align_row = make_row_aligner(header)
    for line, cells in records.delimited_records(lines, layout.dialect):
        if isinstance(cells, str):
            yield line, cells, nothing
            continue
        if not (cells and cells[0].strip()) and not "".join(cells).strip():
            continue
        if align_row:
            cells = align_row(cells)
        if len(cells) != width:
            if len(cells) < least or "".join(cells[width:]).strip():
                shown = layout.dialect.separator.join(cells)[:60]
                yield line, f"expected {width} cells, found {len(cells)}: {shown}", nothing
                continue
            cells = (cells + [""] * width)[:width]
        if header[probe] in cells[probe] and header[probe] and _is_header(cells, header):
            yield line, REPEATED_HEADER, nothing
        else:
            yield line, None, [cells[index] for index in indexes]


def _is_header(cells: list[str], header: list[str]) -> bool:
    return [cell.strip(records.BOM + ' \t"') for cell in cells] == header


def _json_rows(
    objects: Iterable[tuple[int, Record | str]],
    names: list[str],
    layout: Layout,
    kind: Kind,
    where: str,
) -> Iterator[Row]:
    chosen = {name: layout.header[index] for name, index in layout.positions.items()}
    prefix = layout.json_shape.record_prefix
    paths = [path.split(".") for path in (*chosen.values(), prefix)]
    branches = {".".join(path[:depth]) for path in paths for depth in range(1, len(path))}
    markers = {
        name for role in (REPOST_FLAG, REPOST_TYPE) for _, name in list_auxiliary(names, role)
    }

    @lru_cache(maxsize=1024)
    def keys_to_read(keys: tuple[str, ...]) -> list[str]:
        limits.require_column_count(len(keys), where)
        # A record that lacks the chosen key has a gap there: a lesser name does not fill it.
        spelled = {plain_name(key): key for key in keys}
        found = {
            name: key if key in keys else spelled.get(plain_name(key), "\0")
            for name, key in chosen.items()
        }
        # An optional column can first appear after the records that were inspected.
        own = [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
        for column in kind.columns:
            is_late = column.name not in found and not column.required
            if is_late and (index := column.find(own, where)) is not None:
                key = prefix + own[index]
                found[column.name] = "\0" if key in found.values() else key
        selected = [found.get(name, "\0") for name in names]
        # Most records have no auxiliary field, and their rows stay short.
        while len(selected) > len(kind.columns) and selected[-1] not in keys:
            selected.pop()
        return selected

    nothing = [None] * len(kind.columns)
    for line, record in objects:
        if isinstance(record, str):
            yield line, record, nothing
            continue
        if not branches.isdisjoint(record):
            record = _flatten(record, "", branches)
        cells = list(map(record.get, keys_to_read(tuple(record))))
        if {list, bool, dict}.isdisjoint(map(type, cells)):
            yield line, None, cells
            continue
        cells = [
            _to_scalar(c, n in markers, n in kind.names) for n, c in zip(names, cells, strict=False)
        ]
        invalid = [n for n, c in zip(names, cells, strict=False) if type(c) in (list, bool)]
        if invalid:
            yield line, f"{invalid[0]} is neither text nor a number", nothing
        else:
            yield line, None, cells


def _flatten(record: Record, prefix: str, branches: set[str]) -> Record:
    """`{"user": {"id": 7}}` has the field `user.id`. Only objects in `branches` are opened."""
    flat = {prefix + key: value for key, value in record.items()} if prefix else dict(record)
    for name in [name for name in flat if name in branches]:
        if isinstance(value := flat[name], dict):
            flat |= _flatten(value, f"{name}.", branches)
    return flat


def _to_scalar(value: Any, is_marker: bool, is_column: bool) -> Any:
    """A column's list or boolean is left as it is, to be reported."""
    if value is None or isinstance(value, str):
        return value
    if is_marker:
        return ascii(bool(value) if isinstance(value, dict) else value)
    return value if is_column and not isinstance(value, dict) else None


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += sum(map(len, filter(None, row[2])))
        if len(batch) == BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _text_cells(batch: list[Row], names: list[str], lines_before: int, encoding: str) -> Cells:
    lines, problems, rows = zip(*batch, strict=True)
    try:
        columns = [pa.array(cells, pa.string()) for cells in (problems, *zip_longest(*rows))]
    except UnicodeEncodeError:
        checked = [_decoded(row, encoding) for row in batch]
        return _text_cells(checked, names, lines_before, encoding)
    numbers = pa.array(np.array(lines) + lines_before)
    return {LINE: numbers} | dict(zip([PROBLEM, *names], columns, strict=False))


def _decoded(row: Row, encoding: str) -> Row:
    line, problem, cells = row
    try:
        "".join(filter(None, [problem, *cells])).encode()
    except UnicodeEncodeError:
        problem = (
            f"it has bytes that are not {codecs.lookup(encoding).name} (if the whole file has "
            "another encoding, name it with --encoding)"
        )
        return line, problem, [None] * len(cells)
    return row
