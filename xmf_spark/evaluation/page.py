"""The report as one HTML page that loads nothing and runs nothing."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from xmf_spark.evaluation.report import Report
from xmf_spark.evaluation.statistics import Gain
from xmf_spark.evaluation.studies import NO_POSTS
from xmf_spark.evaluation.summary import gain_key
from xmf_spark.evaluation.tables import LABELS, Column, Table, shown

# The share of a plot's width that stays free on each side, in percent.
MARGIN = 3


@dataclass(frozen=True)
class Mark:
    """A gain and its interval. Places are percentages of the plot's width."""

    label: str
    text: str
    place: float
    low: float
    high: float
    tone: str


@dataclass(frozen=True)
class Plot:
    heading: str
    zero: float
    marks: list[Mark]


def write_page(report: Report, path: Path) -> None:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    page = environment.from_string(template).render(
        report=report, labels=LABELS, shown=shown, plot_of=plot_of
    )
    path.write_text(page, "utf-8")


def plot_of(table: Table) -> Plot | None:
    """The table's gains over no posts or, if it has none, over its first rival."""
    columns = [column for column in table.columns if column.key.startswith(gain_key(""))]
    columns.sort(key=lambda column: column.key != gain_key(NO_POSTS))
    return _plot(table, columns[0]) if columns else None


def _plot(table: Table, column: Column) -> Plot | None:
    rows = [(row, gain) for row in table.rows if isinstance(gain := row.get(column.key), Gain)]
    if not rows:
        return None
    ends = [end for _, gain in rows for end in (gain.value, gain.low, gain.high) if end is not None]
    least, most = min(0, *ends), max(0, *ends)

    def place(value: float) -> float:
        return round(MARGIN + (100 - 2 * MARGIN) * (value - least) / (most - least or 1), 2)

    telling = [key for key in ("domain", "users") if len({row[key] for row, _ in rows}) > 1]
    marks = []
    for row, gain in rows:
        text, stars, _ = shown(gain, column)
        marks.append(
            Mark(
                label=" · ".join(str(row[key]) for key in (*telling, "model")),
                text=text + stars,
                place=place(gain.value),
                low=place(gain.value if gain.low is None else gain.low),
                high=place(gain.value if gain.high is None else gain.high),
                tone="unsure" if not stars else "better" if gain.value > 0 else "worse",
            )
        )
    return Plot(column.heading, place(0), marks)
