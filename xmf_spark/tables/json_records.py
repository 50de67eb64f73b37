"""JSON Lines and JSON documents, to numbered objects."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xmf_spark.errors import InputError
from xmf_spark.tables import limits
from xmf_spark.tables.records import BOM

Record = dict[str, Any]
# A row's number, with its object or with why it has none.
Records = Iterator[tuple[int, Record | str]]

# An X archive's files are JavaScript that assigns one JSON list.
X_ASSIGNMENT = re.compile(r"\s*window\.YTD\.(\w+)\.part[0-9]+\s*=")
_NOT_AN_OBJECT = "not a JSON object"
# An API page without results has no list at all.
_PAGE_METADATA = frozenset(("meta", "errors", "includes", "cursor", "__twarc"))
_SEPARATORS = re.compile(rf"[\s,;{BOM}]*")
# Numbers stay as they were written, so that an id such as 1.10 is not altered.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def parse_json_lines(lines: Iterable[str]) -> Records:
    for number, line in enumerate(lines, 1):
        if line := line.lstrip(BOM).strip():
            try:
                value = _JSON.decode(line)
            except ValueError, RecursionError:
                yield number, f"not valid JSON: {line[:60]}"
            else:
                yield number, value if isinstance(value, dict) else _NOT_AN_OBJECT


def parse_json_document(chunks: Iterator[str], where: str) -> Records:
    """The top-level values of a stream, with lists unpacked. One value is in memory at a time."""
    text = next(chunks, "").lstrip(BOM)
    offset = match.end() if (match := X_ASSIGNMENT.match(text)) else 0
    number, line, in_list = 0, 1, False
    while True:
        offset = _skip_separators(text, offset)
        if text.startswith("]" if in_list else "[", offset):
            offset, in_list = offset + 1, not in_list
            continue
        try:
            value, offset = _JSON.raw_decode(text, offset)
        except RecursionError:
            raise InputError(f"{where} is not valid JSON: it is nested too deeply.") from None
        except json.JSONDecodeError as error:
            # The value may go on in the next chunk. Doubling the text keeps retries linear.
            more = _read_characters(chunks, len(text) - offset)
            if not more and offset == len(text) and not in_list:
                return
            if not more or len(text) - offset > limits.MAX_JSON_VALUE:
                raise _make_error(error, where, line, bool(more)) from None
            line += text.count("\n", 0, offset)
            text, offset = text[offset:] + more, 0
        else:
            number += 1
            yield number, value if isinstance(value, dict) else _NOT_AN_OBJECT


def _skip_separators(text: str, offset: int) -> int:
    match = _SEPARATORS.match(text, offset)
    return match.end() if match else offset


def _read_characters(chunks: Iterator[str], count: int) -> str:
    """Over `count` characters unless the stream ends, or the text would pass its limit."""
    parts, remaining = [], min(count, limits.MAX_JSON_VALUE - count)
    for chunk in chunks:
        parts.append(chunk)
        if (remaining := remaining - len(chunk)) < 0:
            break
    return "".join(parts)


def _make_error(error: json.JSONDecodeError, where: str, line: int, has_more: bool) -> InputError:
    location = f"{where}, line {line + error.lineno - 1}"
    if has_more:
        return InputError(
            f"{location}: a JSON object is not valid, or is over the limit of "
            f"{limits.MAX_JSON_VALUE:,} characters. Write JSON Lines, one object per line."
        )
    return InputError(f"{location}: not valid JSON ({error.msg}). Fix the file.")


def is_empty_page(record: Record) -> bool:
    return bool(record) and _PAGE_METADATA.issuperset(record)


def expand_pages(pages: Records, path: Sequence[str], unit: str) -> Records:
    """One record for each element of the list at `path`, beside the rest of its page.

    Records are numbered anew, since a number identifies a row. `unit` is what `pages` counts.
    """

    def expand(number: int, page: Record | str) -> Iterable[Record | str]:
        if isinstance(page, str):
            return [f"{unit} {number} is {page}"]
        if is_empty_page(page):
            return []
        return _expand(page, path, f'{unit} {number} has no "{".".join(path)}" list')

    return enumerate((record for page in pages for record in expand(*page)), 1)


def _expand(page: Any, path: Sequence[str], problem: str) -> Iterator[Record | str]:
    if not isinstance(page, dict):
        yield _NOT_AN_OBJECT
    elif not path:
        yield page
    elif path[0] not in page:
        yield problem
    elif (child := page[path[0]]) is not None:
        for element in child if isinstance(child, list) else [child]:
            for record in _expand(element, path[1:], problem):
                yield record if isinstance(record, str) else page | {path[0]: record}
