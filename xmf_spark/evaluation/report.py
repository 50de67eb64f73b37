"""The report, and its forms for programs, spreadsheets and papers."""

import csv
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from xmf_spark.evaluation.statistics import Estimate
from xmf_spark.evaluation.tables import Column, Table, Value, shown
from xmf_spark.evaluation.verdict import Verdict

FORMAT = 1

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_LATEX = str.maketrans(
    # Braces keep a row's first character from being read as an option of the `\\` before it.
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "²": r"\textsuperscript{2}",
    }
    | {chr(code): " " for code in (*range(32), 127)}
)


@dataclass(frozen=True)
class DomainNote:
    """What a domain's results were measured on."""

    fingerprint: str
    splits: str


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    tables: list[Table]
    notes: list[str]
    """What was skipped and why, and whatever else bears on reading the tables."""

    data: dict[str, DomainNote]
    settings: dict[str, Any]
    version: str


def write_json(report: Report, path: Path) -> None:
    content = asdict(report)
    content["tables"] = {table["name"]: table["rows"] for table in content["tables"]}
    text = json.dumps({"format": FORMAT, **content}, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", "utf-8")


def write_csv(table: Table, path: Path) -> None:
    """An estimate takes several columns: `rmse`, `rmse_low`, `rmse_high`."""
    rows = [
        {column.key: _csv_cells(row.get(column.key), column.key) for column in table.columns}
        for row in table.rows
    ]
    header = dict.fromkeys(
        name for column in table.columns for row in rows for name in row[column.key]
    )
    # Without the byte order mark, Excel misreads Chinese.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        for row in rows:
            writer.writerow({name: cell for cells in row.values() for name, cell in cells.items()})


def _csv_cells(value: Value, key: str) -> dict[str, object]:
    if isinstance(value, Estimate):
        parts = asdict(value)
        return {key: parts.pop("value")} | {f"{key}_{name}": part for name, part in parts.items()}
    return {key: f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value}


def write_latex(table: Table, path: Path) -> None:
    def cell(value: Value, column: Column) -> str:
        text, stars, _ = shown(value, column)
        return text.translate(_LATEX) + (f"$^{{{stars}}}$" if stars else "")

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    alignment = "".join("r" if column.format else "l" for column in table.columns)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{table.title.translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        line([column.heading.translate(_LATEX) for column in table.columns]),
        r"\hline",
        *(line([cell(row.get(each.key), each) for each in table.columns]) for row in table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    path.write_text("\n".join(lines) + "\n", "utf-8")
