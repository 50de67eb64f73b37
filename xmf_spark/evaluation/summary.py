"""From one domain's finished cells to its rows of the report."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from xmf_spark.evaluation.cells import Outcome, Variant
from xmf_spark.evaluation.lists import LENGTH, coverage
from xmf_spark.evaluation.statistics import mean, paired_gain, root_mean
from xmf_spark.evaluation.studies import ACCURACY, BASELINE, Line, Study
from xmf_spark.evaluation.tables import LABELS, Column, Table, Value

LISTS = "lists"

# A variant's outcome on each fold of a line's split.
Outcomes = Callable[[Line, Variant], Sequence[Outcome]]


def gain_key(rival: str) -> str:
    return "gain_over_" + rival.lower().replace(" ", "_").replace("-", "_")


def summarise(
    domain: str, item_count: int, studies: Sequence[Study], outcomes: Outcomes
) -> Iterator[Table]:
    def heard(line: Line, variant: Variant) -> list[Outcome]:
        audience = line.audience
        parts = (
            part.where((audience.fewest <= part.trained) & (part.trained <= audience.most))
            for part in outcomes(line, variant)
        )
        return [part for part in parts if len(part.users)]

    for study in studies:
        yield _errors(domain, study, heard)
        if study.name == ACCURACY:
            yield _lists(domain, item_count, study, heard)


def _errors(domain: str, study: Study, outcomes: Outcomes) -> Table:
    rows = []
    for line in study.lines:
        if not (parts := outcomes(line, line.variant)):
            continue
        own = Outcome.pooled(parts)
        row: dict[str, Value] = {
            **_labels(domain, line),
            "ratings": int(own.tested.sum()),
            "rmse": root_mean(own.users, own.squared, own.tested),
            "mae": mean(own.users, own.absolute, own.tested),
        }
        for name, variant in line.rivals:
            rival = Outcome.pooled(outcomes(line, variant))
            row[gain_key(name)] = paired_gain(own.users, own.squared, rival.squared, own.tested)
        if study.name == ACCURACY and line.variant != BASELINE:
            row["calibration"] = mean(own.users, own.standardised, own.tested)
        rows.append(row)
    rivals = dict.fromkeys(name for line in study.lines for name, _ in line.rivals)
    columns = [
        *LABELS,
        Column("ratings", "Ratings tested", ","),
        Column("rmse", "RMSE", ".4f"),
        Column("mae", "MAE", ".4f"),
    ]
    if study.name == ACCURACY:
        columns.append(Column("calibration", "Mean (error/sd)²", ".2f"))
    columns += [Column(gain_key(name), f"Gain over {name}, %", "+.2f") for name in rivals]
    return Table(study.name, study.title, study.explanation, tuple(columns), tuple(rows))


def _lists(domain: str, item_count: int, study: Study, outcomes: Outcomes) -> Table:
    rows = []
    for line in study.lines:
        parts = [part.where(~np.isnan(part.ndcg)) for part in outcomes(line, line.variant)]
        if not (parts := [part for part in parts if len(part.users)]):
            continue
        own = Outcome.pooled(parts)
        each = np.ones(len(own.users))
        row: dict[str, Value] = {
            **_labels(domain, line),
            "lists": len(each),
            "ndcg": mean(own.users, own.ndcg, each),
            "recall": mean(own.users, own.recall, each),
            "coverage": float(np.mean([coverage(part.lists, item_count) for part in parts])),
        }
        if line.variant == BASELINE:
            row["model"] = "most popular"
        rows.append(row)
    return Table(
        LISTS,
        f"Top-{LENGTH} lists",
        "Each user's list is drawn from all items that they have not rated in training. It should "
        "find their relevant held-out ratings: those in the top quarter of the scale or of the "
        "training ratings. Coverage is the share of the catalogue in one fold's lists. Higher is "
        "better.",
        (
            *LABELS,
            Column("lists", "Lists", ","),
            Column("ndcg", f"NDCG@{LENGTH}", ".4f"),
            Column("recall", f"Recall@{LENGTH}", ".4f"),
            Column("coverage", "Coverage", ".1%"),
        ),
        tuple(rows),
    )


def _labels(domain: str, line: Line) -> dict[str, Value]:
    return {"domain": domain, "users": line.audience.name, "model": line.label}
