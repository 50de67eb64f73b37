"""Which fields of a record hold a table's columns.

A nested field has a dotted name (`user.id`), whether it comes from JSON, a struct or a flattened
CSV. `social_fields` has the names that social sites use.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from xmf_spark.tables.kinds import Kind, plain_name
from xmf_spark.tables.social_fields import (
    make_override_name,
    select_post_fields,
    select_repost_types,
)

# Keys under which APIs and exports wrap a record. Any other object, such as `quoted_status` or
# `includes`, describes something else, so its fields never stand in for the record's.
ENVELOPES = frozenset(
    (
        *("data", "result", "results", "response", "payload", "node", "hits", "_source", "value"),
        *("tweet", "post", "status", "mblog"),
    )
)


def match_fields(
    kind: Kind,
    names: Sequence[str],
    where: str,
    constants: Collection[str] = (),
    struct_fields: Collection[str] = (),
) -> dict[str, int]:
    """`select_fields` for a fixed header: each field's index in `names`."""
    _, selected = select_fields(kind, names, where, constants, struct_fields)
    return {column: names.index(name) for column, name in selected.items()}


def select_fields(
    kind: Kind,
    names: Sequence[str],
    where: str,
    constants: Collection[str] = (),
    struct_fields: Collection[str] = (),
    root: str = "",
    is_sample: bool = False,
) -> tuple[str, dict[str, str]]:
    """The prefix of the record's own fields, and the field of each column or auxiliary name.

    Args:
        constants: Columns that have a value even if no field matches.
        struct_fields: Those of `names` that yield to a top-level column.
        root: The prefix, such as `data.`, at or below which the record lies.
        is_sample: Whether other records may have fields that are not in `names`.
    """
    select = partial(_select_below, kind, names, where, struct_fields, is_sample)
    candidates = []
    for prefix in _list_prefixes(names, root):
        selected = select(prefix)
        for outer in _list_ancestors(prefix):
            _inherit_ids(selected, select(outer), kind)
        if prefix.endswith("post.") and kind.name == "posts" and "text" in selected:
            # Bluesky's feeds say beside the post's envelope that it is a repost.
            outer = prefix.removesuffix("post.")
            types = select_repost_types(_list_below(names, outer), is_sample)
            selected |= {f"{key}:outer": outer + name for key, name in types.items()}
        candidates.append((prefix, selected))
        if not kind.lacking([*selected, *constants]):
            break
    return min(candidates, key=lambda candidate: len(kind.lacking([*candidate[1], *constants])))


def _list_below(names: Sequence[str], prefix: str) -> list[str]:
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def _list_prefixes(names: Sequence[str], root: str) -> list[str]:
    """`root` and the envelopes below it, the outermost first."""
    prefixes = {root}
    for name in names:
        prefix = root
        for key in name.removeprefix(root).split(".")[:-1] if name.startswith(root) else ():
            if key not in ENVELOPES:
                break
            prefix += f"{key}."
            prefixes.add(prefix)
    return sorted(prefixes, key=lambda prefix: (prefix.count("."), prefix))


def _list_ancestors(prefix: str) -> Iterator[str]:
    keys = prefix.split(".")[:-1]
    return ("".join(f"{key}." for key in keys[:depth]) for depth in reversed(range(len(keys))))


def _select_below(
    kind: Kind,
    names: Sequence[str],
    where: str,
    struct_fields: Collection[str],
    is_sample: bool,
    prefix: str,
) -> dict[str, str]:
    """Each column's field among those that start with `prefix`."""
    below = _list_below(names, prefix)
    mapped = {column.mapped_to for column in kind.columns}
    primary = [
        name
        for name in below
        if "." not in name or name in mapped or prefix + name not in struct_fields
    ]
    selected = {column: primary[index] for column, index in kind.match(primary, where).items()}
    if struct_fields:
        nested = [name for name in below if "." in name and name not in selected.values()]
        for column in kind.columns:
            if column.name not in selected and (index := column.find(nested, where)) is not None:
                selected[column.name] = nested[index]
    if kind.name == "posts":
        selected = select_post_fields(selected, below, kind, is_sample)
    # A mapping may give the whole path from the top of the record.
    absolute = {
        column.name: column.mapped_to
        for column in kind.columns
        if column.mapped_to and column.mapped_to in names and column.mapped_to not in below
    }
    return {column: prefix + name for column, name in selected.items()} | absolute


def _inherit_ids(selected: dict[str, str], outer: dict[str, str], kind: Kind) -> None:
    """`{"user": {"id": 7}, "posts": [...]}` names the user once, for all of the rows."""
    for column in kind.columns:
        name = outer.get(column.name)
        if column.role != "id" or name is None or name in selected.values():
            continue
        if plain_name(name) == "id" or (column.mapped_to and column.name in selected):
            continue
        inner = selected.get(column.name)
        if inner is None:
            selected[column.name] = name
        elif kind.name == "posts" and plain_name(name) == "userid":
            # weiboSpider leaves each post's own `user_id` blank.
            selected[column.name], selected[make_override_name(column.name, 0)] = name, inner
