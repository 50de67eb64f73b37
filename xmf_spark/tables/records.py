"""Lines of delimited text, to records that know their line."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from xmf_spark.tables import limits

BOM = "\ufeff"
# Stands in for a separator of two characters, which the csv module does not take.
_UNIT = "\x1f"
# `1.` or `•` before a tab starts an item of a list in a text, and is no id.
_LIST_MARKER = re.compile(r"\W*|\w{1,2}[.):]")
_DIGITS = re.compile(r"[0-9]+")


@dataclass(frozen=True)
class Dialect:
    separator: str
    # Spark writes \" for a quote, where others double it.
    backslashes: bool = False
    padded: bool = False
    # Database dumps part their cells with tabs, and give quotes no meaning.
    quoted: bool = True
    # The number of fields in a row, or 0 to trust every pair of quotes. See `_joins_rows`.
    width: int = 0


def quoting_fits(lines: Iterable[str], dialect: Dialect) -> bool:
    """Whether the quotes in a file's first lines obey the dialect. The last may stay open."""
    try:
        deque(_reader(_with_one_separator(lines, dialect), dialect), maxlen=0)
    except csv.Error as error:
        return "end of data" in str(error)
    return True


def _with_one_separator(lines: Iterable[str], dialect: Dialect) -> Iterator[str]:
    if dialect.separator == "::":
        return (line.replace("::", _UNIT) for line in lines)
    if dialect.separator == " ":
        return (line.replace("\t", " ").strip() + "\n" for line in lines)
    return iter(lines)


def _reader(lines: Iterator[str], dialect: Dialect) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE))
    return csv.reader(
        lines,
        delimiter=dialect.separator.replace("::", _UNIT),
        strict=True,
        skipinitialspace=dialect.padded or dialect.separator == " ",
        escapechar="\\" if dialect.backslashes else None,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
    )


def delimited_records(
    lines: Iterable[str], dialect: Dialect
) -> Iterator[tuple[int, list[str] | str]]:
    """Each record's first line number, with its cells or with why it has none."""
    separator = dialect.separator.replace("::", _UNIT)
    source = _with_one_separator(lines, dialect)
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        record_size = 0
        while line := again.popleft() if again else next(source, ""):
            record_size = record_size + len(line) if taken else 0
            taken.append(line)
            if record_size > limits.MAX_LINE:
                raise csv.Error("the quoted record is longer than MAX_LINE")
            yield line

    def parse_unclosed(line: str) -> list[str] | str:
        if separator in ("\t", _UNIT):
            return line.rstrip("\r\n").split(separator)
        return f"a quote is not closed, or not doubled: {line.strip()[:60]}"

    number = 1
    while True:
        with suppress(csv.Error):
            for cells in _reader(feed(), dialect):
                if len(taken) > 1 and _joins_rows(taken, separator, dialect.width):
                    break
                yield number, cells
                number += len(taken)
                taken.clear()
        if not taken:
            return
        # A stray quote costs its own line, never the rows that it swallowed.
        yield number, parse_unclosed(taken[0])
        # A quote that one of these lines left open would fail on the same last line, so each is
        # parsed alone. Trying again from each would take quadratic time.
        for line in taken[1:-1]:
            number += 1
            try:
                yield number, next(_reader(iter([line]), dialect), [])
            except csv.Error:
                yield number, parse_unclosed(line)
        again.extendleft(taken[1:][-1:])
        number += 1
        taken.clear()


def _joins_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether the `lines` of one quoted field are whole rows between two stray quotes."""
    if width < 2 or separator not in lines[-1] or sum(line.count('"') for line in lines) != 2:
        return False
    rows = [line.split(separator) for line in lines if line.strip()]
    if any(len(row) != width or _LIST_MARKER.fullmatch(row[0]) for row in rows):
        return False
    if separator in ("\t", "|", _UNIT):
        return True
    # Prose has commas too, so the lines must also start with ids of one pattern, such as `u17`.
    patterns = {_DIGITS.sub("0", row[0]) for row in rows}
    return len(patterns) == 1 and "0" in patterns.pop() and len(rows) + width > 4


def record_start(window: bytes, dialect: Dialect) -> int | None:
    """Where a record starts in bytes cut from the middle of a file; None if that is not clear.

    Seen from inside a quoted cell, the closing quote stands where none may open. So a line starts
    a record if every quote after it opens or closes a cell.
    """
    edge = re.escape(dialect.separator[0].encode()) + rb"\r\n"
    escaped = rb"\\." if dialect.backslashes else rb'""'
    body = rb'(?<![^%b ])"(?:[^"%b]++|%b)*+' % (edge, rb"\\" * dialect.backslashes, escaped)
    well_quoted = re.compile(rb'(?:[^"]*+%b"(?=[%b]))*+[^"]*+(%b)?' % (body, edge, body), re.S)
    end = window.rfind(b"\n") + 1
    start = 0
    for _ in range(100):
        start = window.find(b"\n", start) + 1
        if not 0 < start < end:
            break
        match = well_quoted.fullmatch(window, start, end)
        # A cell that stays open for most of the window may be a closing quote, misread.
        if match and len(match[1] or b"") < len(window) // 4:
            return start
    return None
