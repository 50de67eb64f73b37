"""The quality check on simulated nights of dated data, and on corrupted exports. It needs no JVM.

python -m benchmarks.quality_gate DATA [--sets imdb ...] [--nights 20] [--sweeps 45] [--model mf]

DATA has a directory for each set, with ratings.parquet and perhaps posts.parquet. Models are
trained without posts, and the check of posts runs on their bags of words. The exit status is 1
after a false alarm or a missed corruption.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from xmf_spark.distributed.solving import build_metrics
from xmf_spark.evaluation.gate.comparison import compare_with_current, find_ratings_drift
from xmf_spark.evaluation.gate.posts_drift import find_posts_drift, sample_authors
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import solve, tune
from xmf_spark.models.ids import IndexedRatings, numbered, rows_of
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.models.validation_sample import ValidationSample
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings
from xmf_spark.text.lexicon import read_lexicon
from xmf_spark.text.reviews import count_reviews
from xmf_spark.text.users import UserText, members
from xmf_spark.workflows.quality import ModelSummary, Verdict, check_quality

SETS = ("imdb", "movielens-100k", "douban")
SCHEDULES = ("growth and churn", "sliding window")
# Each night this fraction of users and of items is deleted, and of ratings is edited.
CHURN = 0.01
PAIR = ["user_id", "item_id"]

type Corruption = Callable[[pd.DataFrame], pd.DataFrame]


def shuffle_column(column: str) -> Corruption:
    return lambda rows: rows.assign(**{column: rows[column].sample(frac=1, random_state=1).array})


def permute_labels(column: str) -> Corruption:
    def corrupt(rows: pd.DataFrame) -> pd.DataFrame:
        codes, labels = pd.factorize(rows[column])
        return rows.assign(**{column: np.random.default_rng(1).permutation(labels)[codes]})

    return corrupt


def corrupt_third(rows: pd.DataFrame, corrupt: Corruption) -> pd.DataFrame:
    is_corrupted = np.random.default_rng(2).random(len(rows)) < 1 / 3
    return pd.concat([rows[~is_corrupted], corrupt(rows[is_corrupted])])


CORRUPTIONS: dict[str, Corruption] = {
    "swapped columns": lambda rows: rows.assign(user_id=rows.item_id, item_id=rows.user_id),
    "shuffled item column": shuffle_column("item_id"),
    "shuffled user column": shuffle_column("user_id"),
    "permuted item ids": permute_labels("item_id"),
    "permuted user ids": permute_labels("user_id"),
    "prefixed item ids": lambda rows: rows.assign(item_id="v2_" + rows.item_id),
    "prefixed user ids": lambda rows: rows.assign(user_id="v2_" + rows.user_id),
    "float ids": lambda rows: rows.assign(user_id=rows.user_id + ".0", item_id=rows.item_id + ".0"),
    "timestamps": lambda rows: rows.assign(rating=1.7e9 + 60.0 * np.arange(len(rows))),
    "zeros": lambda rows: rows.assign(rating=0.0),
    "constant": lambda rows: rows.assign(rating=rows.rating.max()),
    "reversed scale": lambda rows: rows.assign(
        rating=rows.rating.max() + rows.rating.min() - rows.rating
    ),
    "shuffled ratings": shuffle_column("rating"),
    "doubled scale": lambda rows: rows.assign(rating=2 * rows.rating),
    "halved scale": lambda rows: rows.assign(rating=np.ceil(rows.rating / 2)),
}


@dataclass(frozen=True)
class TrainedModel:
    ratings: IndexedRatings
    summary: ModelSummary
    samples: list[ValidationSample]
    recommender: Recommender


def index_ratings(rows: pd.DataFrame) -> IndexedRatings:
    rows = rows.drop_duplicates(PAIR, keep="last")
    ids = {column: pa.array(rows[column]).cast(pa.string()) for column in PAIR}
    return IndexedRatings.of("default", pa.table(ids | {"rating": rows.rating.to_numpy(float)}))


def train_model(rows: pd.DataFrame, settings: ModelSettings, seed: int = 0) -> TrainedModel:
    domain = Domain(index_ratings(rows))
    data, titles = domain.training(), pa.nulls(len(domain.item_ids), pa.string())
    with Solver() as solver:
        tuning = tune(data, settings, seed, solver)
        fit = solve(data, settings, tuning, seed, solver)
    metrics = build_metrics(domain, data, tuning) | {"posts": None}
    return TrainedModel(
        domain.indexed,
        ModelSummary(metrics, TextSettings().model_dump() | settings.model_dump()),
        tuning.samples,
        Recommender.of(domain.user_ids, domain.item_ids, titles, data.ratings, data, fit),
    )


def check_model(new: TrainedModel, current: TrainedModel | None) -> Verdict:
    if current is None:
        return check_quality(new.summary, None, None)
    comparison = compare_with_current(new.ratings, new.samples, current.recommender, "current")
    return check_quality(new.summary, current.summary, comparison)


def simulate_exports(rows: pd.DataFrame, schedule: str, night_count: int) -> Iterator[pd.DataFrame]:
    """Yield a first export of the older half of `rows`, and then one for each night.

    After 20 nights, every row has arrived.
    """
    generator, rows = np.random.default_rng(0), rows.sort_values("timestamp", ignore_index=True)
    half, is_deleted = len(rows) // 2, np.zeros(len(rows), bool)
    for night in range(night_count + 1):
        offset = night * half // 20
        if schedule == "sliding window":
            yield rows[offset : half + offset]
            continue
        yield rows[: half + offset][~is_deleted[: half + offset]]
        for column in rows.columns.intersection(PAIR):
            codes, labels = pd.factorize(rows[column])
            is_deleted |= (generator.random(len(labels)) < CHURN)[codes]
        if "rating" in rows:
            is_edited = generator.random(len(rows)) < CHURN
            rows = rows.assign(
                rating=rows.rating.mask(is_edited, generator.permutation(rows.rating))
            )


class Report:
    def __init__(self) -> None:
        self.error_count = 0

    def add(self, label: str, findings: list[str], is_expected: bool) -> None:
        is_error = bool(findings) != is_expected
        self.error_count += is_error
        if findings or is_error:
            outcome = "held: " + "; ".join(findings) if findings else "published"
            print(f"  {'ERROR ' * is_error}{label}: {outcome}", flush=True)


def check_ratings(rows: pd.DataFrame, settings: ModelSettings, nights: int, report: Report) -> None:
    for schedule in SCHEDULES:
        current, seconds = None, Counter[str]()
        for night, export in enumerate(simulate_exports(rows, schedule, nights)):
            started = time.process_time()
            previous, current = current, train_model(export, settings, seed=night)
            trained = time.process_time()
            report.add(f"{schedule}, night {night}", check_model(current, previous).failures, False)
            seconds.update(train=trained - started, check=time.process_time() - trained)
        share = seconds["check"] / seconds["train"]
        print(f"  {schedule}: {nights} nights; the check took {share:.1%} of training's CPU time")
        assert previous is not None
        for name, corrupt in CORRUPTIONS.items():
            for extent, bad in (
                ("all", corrupt(export)),
                ("third", corrupt_third(export, corrupt)),
            ):
                # Drift holds a version whatever its metrics are, so that needs no training.
                drift = find_ratings_drift(index_ratings(bad), previous.recommender)
                findings = (
                    [drift] if drift else check_model(train_model(bad, settings), previous).failures
                )
                report.add(f"{name} ({extent})", findings, True)


def check_posts(posts: pd.DataFrame, nights: int, report: Report) -> None:
    text = TextSettings()
    counted = count_reviews(pa.chunked_array([pa.array(posts.text)]), read_lexicon(text))
    columns = np.sort(np.argsort(-counted.counts.sum(axis=0))[: text.vocabulary_size])
    counts, words = counted.counts[:, columns], counted.words.take(columns)

    def build_bags(rows: pd.DataFrame) -> tuple[pa.Array, csr_array]:
        user_ids, users = numbered(pa.chunked_array([pa.array(rows.user_id)]))
        return user_ids, members(users, len(user_ids)) @ counts[rows.post.to_numpy()]

    def find_drift(*exports: pd.DataFrame) -> list[str]:
        bags = list(map(build_bags, exports))
        authors = sample_authors(bags[0][0], bags[1][0])
        unused = np.zeros(len(authors))
        stored, new = (
            UserText(authors, unused, unused, matrix[rows_of(authors, ids)]) for ids, matrix in bags
        )
        return list(filter(None, [find_posts_drift(stored, words, new, words)]))

    posts = posts.drop(columns="text").assign(post=np.arange(len(posts)))
    for schedule in SCHEDULES:
        exports = list(simulate_exports(posts, schedule, nights))
        for night in range(1, len(exports)):
            findings = find_drift(exports[night - 1], exports[night])
            report.add(f"posts, {schedule}, night {night}", findings, False)
        print(f"  posts, {schedule}: {nights} nights")
        previous, export = exports[-2:]
        is_chosen = pd.factorize(export.user_id)[0] % 3 == 0
        permute = permute_labels("user_id")
        for name, bad in (
            ("shuffled author column", shuffle_column("user_id")(export)),
            ("permuted author ids", permute(export)),
            ("a third of them", pd.concat([export[~is_chosen], permute(export[is_chosen])])),
        ):
            report.add(name, find_drift(previous, bad), True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--nights", type=int, default=20, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--sweeps", type=int, default=45)
    parser.add_argument("--model", default="bayes", choices=("bayes", "mf", "pmf"))
    options = parser.parse_args()
    settings, report = ModelSettings(model=options.model, sweeps=options.sweeps), Report()
    for name in options.sets:
        print(name, flush=True)
        # Only one of douban's domains is dated.
        columns = [*PAIR, "rating", "timestamp"]
        rows = pd.read_parquet(options.data / name / "ratings.parquet", columns=columns).dropna()
        check_ratings(rows, settings, options.nights, report)
        if (path := options.data / name / "posts.parquet").exists():
            check_posts(pd.read_parquet(path).dropna(), options.nights, report)
    print(f"False alarms and missed corruptions: {report.error_count}")
    sys.exit(report.error_count > 0)


if __name__ == "__main__":
    main()
