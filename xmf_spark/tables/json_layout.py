"""Where a JSON file keeps its rows, and the dotted names of their fields."""

import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any

from xmf_spark.errors import InputError
from xmf_spark.tables import limits
from xmf_spark.tables.fields import ENVELOPES, select_fields
from xmf_spark.tables.json_records import (
    Record,
    Records,
    expand_pages,
    is_empty_page,
    parse_json_document,
    parse_json_lines,
)
from xmf_spark.tables.kinds import Kind, plain_name
from xmf_spark.tables.source_file import SourceFile

_SAMPLE_RECORDS = 1000
_SAMPLE_PAGES = 20
_MAX_DEPTH = 6
# Lists whose rows belong to the user or item that the outer object names. A post's `comments`
# or `replies` do not.
_OWNED_LISTS = ENVELOPES | {"weibo", "posts", "tweets", "statuses", "feed", "items", "ratings"}
_OWNED_LISTS |= {"reviews", "records", "rows", "children", "orderedItems", "edges"}


@dataclass(frozen=True)
class JsonShape:
    is_lines: bool = False
    """Whether each line is one object, so that an invalid line costs no other."""

    list_path: tuple[str, ...] = ()
    """The keys that lead from each top-level object to its rows. Empty if it is a row itself."""

    record_prefix: str = ""
    """The dotted path of the object that has the row's own fields, such as `tweet.`."""


@dataclass(frozen=True)
class JsonFields:
    shape: JsonShape
    names: tuple[str, ...]
    positions: dict[str, int]
    """The index in `names` of each column and auxiliary field."""


def read_json_records(
    stream: IO[bytes], file: SourceFile, encoding: str, shape: JsonShape
) -> Records:
    """All of the file's rows."""
    with io.TextIOWrapper(stream, encoding, "surrogateescape", newline="") as text:
        if shape.is_lines:
            records = parse_json_lines(limits.read_lines(text, file))
        else:
            records = parse_json_document(limits.read_chunks(text, file), file.path)
        if shape.list_path:
            records = expand_pages(records, shape.list_path, "line" if shape.is_lines else "object")
        yield from records


def inspect_json(
    lines: list[str], file: SourceFile, kind: Kind, encoding: str, constants: Collection[str]
) -> JsonFields | None:
    """None if the file has no rows.

    `lines` are the file's first, and `constants` the columns that its path gives.
    """
    sample = [record for _, record in parse_json_lines(lines) if isinstance(record, dict)]
    opening = next(line.strip() for line in lines if line.strip())
    # A document can also put each object on a line of its own.
    shape = JsonShape(is_lines=bool(sample) and opening[0] == "{" and opening[-1] not in "[{")
    if not shape.is_lines or all(map(is_empty_page, sample)):
        with file.open() as stream:
            found = (record for _, record in read_json_records(stream, file, encoding, shape))
            objects = (r for r in found if isinstance(r, dict) and not is_empty_page(r))
            sample = _take_sample(objects)
    if not sample:
        return None
    for record in sample:
        limits.require_column_count(len(record), file.path)

    def match(records: list[Record], path: tuple[str, ...]) -> JsonFields:
        return _match_records(records, replace(shape, list_path=path), kind, file.path, constants)

    def is_complete(fields: JsonFields) -> bool:
        return not kind.lacking([*fields.positions, *constants])

    top_level = match(sample, ())
    # `{"id": 3, "name": "Watchlist", "items": [...]}` is not a table of one item.
    is_wrapper = len(sample) == 1 and opening == "{" and kind.name != "posts"
    if is_complete(top_level) and not is_wrapper:
        return top_level
    paths = dict.fromkeys(path for record in sample for path in _find_lists(record, (), kind))
    rows = {path: _sample_rows(sample, path) for path in paths}
    lists = {path: match(rows[path], path) for path in paths if rows[path]}
    if complete := [path for path, fields in lists.items() if is_complete(fields)]:
        return lists[_choose_list(complete, kind, file.path)]
    if is_complete(top_level):
        return top_level
    if len(sample) == 1 and any(path[-1] in _OWNED_LISTS and not rows[path] for path in paths):
        return None
    # The error for the lacking column shows the likeliest names.
    return next((lists[path] for path in lists if path[-1] in _OWNED_LISTS), top_level)


def _take_sample(objects: Iterator[Record]) -> list[Record]:
    sample: list[Record] = []
    row_count = 0
    for record in objects:
        sample.append(record)
        # A page counts as its rows, or a file of long pages would be read whole.
        row_count += 1 + sum(len(value) for value in record.values() if isinstance(value, list))
        if row_count >= _SAMPLE_RECORDS and len(sample) >= _SAMPLE_PAGES:
            break
    return sample


def _sample_rows(pages: list[Record], path: tuple[str, ...]) -> list[Record]:
    rows = (row for _, row in expand_pages(enumerate(pages), path, ""))
    return list(islice((row for row in rows if isinstance(row, dict)), _SAMPLE_RECORDS))


def _find_lists(record: Record, path: tuple[str, ...], kind: Kind) -> Iterator[tuple[str, ...]]:
    """The paths of the lists that lie below _OWNED_LISTS, or on the path of a mapped column."""
    for key, value in record.items():
        if isinstance(value, list):
            yield (*path, key)
        elif (
            isinstance(value, dict)
            and len(path) < _MAX_DEPTH
            and (key in _OWNED_LISTS or _is_mapped((*path, key), kind))
        ):
            yield from _find_lists(value, (*path, key), kind)


def _is_mapped(path: tuple[str, ...], kind: Kind) -> bool:
    return any((c.mapped_to or "").startswith(_make_prefix(path)) for c in kind.columns)


def _make_prefix(path: Iterable[str]) -> str:
    return "".join(f"{key}." for key in path)


def _choose_list(paths: list[tuple[str, ...]], kind: Kind, where: str) -> tuple[str, ...]:
    paths = (
        [path for path in paths if _is_mapped(path, kind)]
        or [path for path in paths if path[-1] in _OWNED_LISTS]
        or paths
    )
    if len(paths) > 1:
        first, second = (".".join(path) for path in paths[:2])
        column = [column.name for column in kind.columns if column.required][-1]
        raise InputError(
            f'{where}: the lists "{first}" and "{second}" could each hold the {kind.name}. Give '
            f'a field\'s whole path in the config file: columns.{kind.name}.{column} = "{first}.…".'
        )
    return paths[0]


def _match_records(
    records: list[Record], shape: JsonShape, kind: Kind, where: str, constants: Collection[str]
) -> JsonFields:
    path = shape.list_path
    root = _make_prefix(path)
    found = dict.fromkeys(name for record in records for name in _list_names(record, "", 0))
    if path and path[-1] not in _OWNED_LISTS and not _is_mapped(path, kind):
        found = dict.fromkeys(name for name in found if name.startswith(root))
    # `userId` in one record and `user_id` in another are one column. A top-level name wins.
    mapped = {column.mapped_to for column in kind.columns}
    by_rank = sorted(found, key=lambda name: (name not in mapped, name.count(".")))
    spellings = {plain_name(name): name for name in reversed(by_rank)}
    names = [name for name in found if spellings[plain_name(name)] == name]
    prefix, selected = select_fields(kind, names, where, constants, root=root, is_sample=True)
    if not kind.lacking([*selected, *constants]):
        names = list(dict.fromkeys([*names, *selected.values()]))
    positions = {column: names.index(name) for column, name in selected.items() if name in names}
    return JsonFields(replace(shape, record_prefix=prefix), tuple(names), positions)


def _list_names(record: dict[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for key, value in record.items():
        if not isinstance(value, dict):
            yield prefix + key
        elif depth < _MAX_DEPTH:
            yield from _list_names(value, f"{prefix}{key}.", depth + 1)
