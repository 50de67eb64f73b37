"""Flags, made from the fields of the settings groups."""

from collections.abc import Collection, Iterable
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from xmf_spark.settings.group import Group
from xmf_spark.settings.layers import TABLES, flag_of, holds

_PATHS = {
    *TABLES,
    "store",
    "output",
    "pairs",
    "users",
    "only_items",
    "exclude_items",
    "dictionary",
    "stop_words",
    "bad_rows_dir",
}


def options_of(
    groups: Iterable[type[Group]], without: Collection[str], positional: Collection[str]
) -> list[click.Parameter]:
    """Flags that hand on what was typed, or None. The groups do the checking."""
    return [
        click.Argument([name], required=False) if name in positional else _option(name, info)
        for group in groups
        for name, info in group.model_fields.items()
        if name not in without and not holds(info.annotation, dict)
    ]


def run_options() -> list[click.Parameter]:
    """The flags about the run itself, which every job has."""
    return [
        click.Option(
            ["--config"], metavar="FILE", help="Settings in TOML. Default: conf/xmf.toml."
        ),
        click.Option(
            ["--summary"], metavar="FILE", help="Write row counts, times and metrics as JSON."
        ),
        click.Option(["--verbose"], is_flag=True, help="Show Spark's log as well."),
    ]


def _option(name: str, info: FieldInfo) -> click.Option:
    flag = flag_of(name)
    description = " ".join((info.description or "").split())
    if info.annotation is bool:
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=description)
    if info.is_required():
        description += " Required."
    elif info.default not in (None, ()):
        values = info.default if isinstance(info.default, tuple) else [info.default]
        description += f" Default: {','.join(map(str, values))}."
    metavar = "PATH" if name in _PATHS else _metavar(info.annotation)
    return click.Option([flag], metavar=metavar, help=description)


def _metavar(annotation: Any) -> str:
    parts = [part for part in get_args(annotation) if part is not type(None)]
    if get_origin(annotation) is Literal:
        return "|".join(map(str, parts))
    if get_origin(annotation) is tuple:
        return ",".join(map(_metavar, parts))
    if parts:
        return "|".join(filter(None, map(_metavar, parts)))
    names = ((int, "N"), (float, "NUMBER"), (str, "TEXT"), (..., "..."))
    return next((name for kind, name in names if annotation is kind), "")
