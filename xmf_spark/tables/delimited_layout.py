"""The separator, the quoting and the header of delimited text, from its first lines."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from xmf_spark.errors import InputError
from xmf_spark.tables.column_order import has_date_third, require_rating_third
from xmf_spark.tables.fields import match_fields
from xmf_spark.tables.kinds import KNOWN_NAMES, Kind, plain_name
from xmf_spark.tables.records import Dialect, delimited_records, quoting_fits
from xmf_spark.tables.values import parse_rating

_HEAD_ROWS = 50
_SEPARATORS = ("\t", "::", ",", ";", "|", "，", " ")

Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class DelimitedShape:
    """The fields of `Layout` that delimited text has. `positions` is empty if it has a header."""

    header: tuple[str, ...]
    positions: dict[str, int] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=lambda: Dialect(","))
    first_line: int = 1


def inspect_delimited(
    lines: list[str], kind: Kind, where: str, list_constants: Callable[[list[str]], Collection[str]]
) -> DelimitedShape | None:
    """None if `lines` are blank. `list_constants(header)` names the columns that the path gives."""
    sample = "".join(lines)
    tables = {
        dialect: _first_rows(lines, dialect)
        for dialect in (_dialect(lines, sample, s) for s in _SEPARATORS if s in sample or s == ",")
    }
    headers: list[tuple[int, int, int, Dialect, list[str]]] = []
    for dialect, rows in tables.items():
        # Spaces also part the words of a title, or of one column's name.
        if dialect.separator == " " and (headers or len(kind.bare_order) == 1):
            continue
        for number, cells in rows:
            if _known_count(cells) or _names_mapped(cells, kind):
                constants = list_constants(cells)
                found = match_fields(kind, cells, where, constants)
                if not kind.lacking([*found, *constants]):
                    headers.append((-len(found), number, -len(cells), dialect, cells))
                    break
    if headers:
        _, number, _, dialect, cells = min(headers, key=lambda header: header[:3])
        above = [row for row in tables[dialect] if row[0] < number]
        if _look_like_data(above, dialect, kind):
            raise InputError(
                f"{where}, line {number}: this looks like the header, but there are rows "
                "above it. Put the header first."
            )
        later = (line for line, _ in delimited_records(lines, dialect) if line > number)
        first_line = next(later, len(lines) + 1)
        if dialect.separator == " " and cells[0] == "#":
            cells = cells[1:]
        dialect = _with_width(dialect, len(cells), sample)
        return DelimitedShape(tuple(cells), dialect=dialect, first_line=first_line)
    for dialect, rows in tables.items():
        shape = _without_header(rows, dialect, kind)
        if "rating" in kind.bare_order and rows and _may_be_data(rows[0][1], shape):
            first_line = shape.first_line if shape else 1
            require_rating_third([row for row in rows if row[0] >= first_line], where)
        if shape:
            return replace(shape, dialect=_with_width(dialect, len(shape.header), sample))
    # No header fits, so the likeliest one is returned for the error to show.
    rows = [row for table in tables.values() for row in table]
    if not rows:
        return None
    _, cells = max(rows, key=lambda row: (_known_count(row[1]), -row[0], len(row[1])))
    return DelimitedShape(tuple(cells))


def _with_width(dialect: Dialect, width: int, sample: str) -> Dialect:
    # A writer that doubles quotes leaves no stray ones.
    return dialect if '""' in sample else replace(dialect, width=width)


def _may_be_data(cells: list[str], shape: DelimitedShape | None) -> bool:
    return bool(shape) or has_date_third(cells) or (len(cells) == 4 and cells[2].isdecimal())


def _look_like_data(rows: Rows, dialect: Dialect, kind: Kind) -> bool:
    if len(kind.bare_order) == 1:
        return any(re.fullmatch(r"[\w.@-]+", cells[0], re.ASCII) for _, cells in rows)
    return _without_header(rows, dialect, kind) is not None


def _known_count(cells: Sequence[str]) -> int:
    return sum(
        plain_name(cell) in KNOWN_NAMES or cell.endswith((".text", ".full_text")) for cell in cells
    )


def _names_mapped(cells: Sequence[str], kind: Kind) -> bool:
    mapped = {plain_name(column.mapped_to) for column in kind.columns if column.mapped_to}
    return not mapped.isdisjoint(map(plain_name, cells))


def _dialect(lines: list[str], sample: str, separator: str) -> Dialect:
    first, *second = list(islice((line for line in lines if separator in line), 2)) or [""]
    spaced = f"{separator} "
    padded = first.count(spaced) == first.count(separator) and spaced in "".join(second)
    choices = [Dialect(separator, backslashes, padded) for backslashes in (False, True)]
    if separator in ("\t", "::"):
        fitting = (choice for choice in choices if quoting_fits(lines, choice))
        return next(fitting, Dialect(separator, quoted=False))
    if '\\"' not in sample:
        return choices[0]
    return min(
        choices, key=lambda d: sum(isinstance(c, str) for _, c in delimited_records(lines, d))
    )


def _first_rows(lines: list[str], dialect: Dialect) -> Rows:
    rows = (
        (number, [cells] if isinstance(cells, str) else [cell.strip() for cell in cells])
        for number, cells in delimited_records(lines, dialect)
    )
    return list(islice((row for row in rows if any(row[1])), _HEAD_ROWS))


def _without_header(rows: Rows, dialect: Dialect, kind: Kind) -> DelimitedShape | None:
    """The field's public sets have no header. A first row that may be one is not taken as data."""
    order = kind.bare_order
    least = sum(column.required for column in kind.columns)
    if least > 1:
        while rows and (rows[0][1][0].startswith("#") or sum(map(bool, rows[0][1])) == 1):
            rows = rows[1:]
    elif dialect.separator != ",":
        return None
    if not rows or any(column.mapped_to for column in kind.columns):
        return None
    number, first = rows[0]
    width = max(index + 1 for index, cell in enumerate(first) if cell)
    fitting = sum(len(cells) == len(first) for _, cells in rows)
    if not least <= width <= len(order) + kind.spare or 2 * fitting <= len(rows):
        return None
    if "rating" in order:
        try:
            parse_rating(first[2])
        except ValueError:
            return None
        # A small fourth number may be the rating, after a column of row numbers.
        if width == 4 and len(first[3]) < 5:
            return None
    else:
        ids = [index for index, name in enumerate(order) if name.endswith("_id")]
        numbered = [all(re.search("[0-9]", "".join(c[i : i + 1])) for i in ids) for _, c in rows]
        if _known_count(first) or not (numbered[0] or (least == 1 and not any(numbered))):
            return None
        if least == 1 and "\t" in first[0]:
            return None
        if len(ids) < len(order) and (
            dialect.separator == " " or _is_prose(first[0], dialect, kind)
        ):
            return None
    positions = {name: index for index, name in enumerate(order[: len(first)])}
    return DelimitedShape(("",) * len(first), positions, dialect=dialect, first_line=number)


def _is_prose(first_cell: str, dialect: Dialect, kind: Kind) -> bool:
    """Whether a line of two cells is a sentence, as in a crawl's notes, and no id with a post."""
    return kind.name == "posts" and (dialect.separator == "，" or " " in first_cell)
