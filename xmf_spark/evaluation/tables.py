"""The report's tables, before they take any format."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from xmf_spark.evaluation.statistics import Estimate, Gain

Value = str | int | float | Estimate | None


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    format: str | None = None
    """How its numbers are shown, as a format specification. None for text."""


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    explanation: str
    columns: tuple[Column, ...]
    rows: tuple[dict[str, Value], ...]
    """Values by their column's key. A row may lack some."""


DOMAIN = Column("domain", "Domain")
LABELS = (DOMAIN, Column("users", "Users"), Column("model", "Model"))


def merged(tables: Iterable[Table]) -> list[Table]:
    """Put the domains' tables of one name under each other, and drop those without rows."""
    by_name: dict[str, Table] = {}
    for table in tables:
        first = by_name.get(table.name, replace(table, rows=()))
        columns = tuple(dict.fromkeys(first.columns + table.columns))
        by_name[table.name] = replace(first, columns=columns, rows=first.rows + table.rows)
    return [table for table in by_name.values() if table.rows]


def shown(value: Value, column: Column) -> tuple[str, str, str]:
    """A value as people read it: itself, its stars, and its interval."""
    if value is None or column.format is None:
        return "" if value is None else str(value), "", ""
    if not isinstance(value, Estimate):
        return format(value, column.format), "", ""
    stars = ""
    if isinstance(value, Gain) and value.p is not None:
        stars = "**" if value.p < 0.01 else "*" if value.p < 0.05 else ""
    interval = ""
    if value.low is not None:
        interval = f"{value.low:{column.format}} to {value.high:{column.format}}"
    return format(value.value, column.format), stars, interval
