"""Predictions and lists, computed in blocks on the executors."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from xmf_spark.cores import core_count
from xmf_spark.distributed.user_posts import Writing
from xmf_spark.models.ids import rows_of
from xmf_spark.models.lists.reasons import Explainer
from xmf_spark.store.recommenders import is_loaded, load_recommender
from xmf_spark.store.version_record import StoredDomain
from xmf_spark.tables.flow import Batches, Flow, Tally, in_blocks
from xmf_spark.tables.values import constant

PREDICTIONS = pa.schema(
    {
        "domain": pa.string(),
        "user_id": pa.string(),
        "item_id": pa.string(),
        "prediction": pa.float64(),
        "sd": pa.float64(),
        "basis": pa.string(),
    }
)
LISTS = pa.schema(
    {
        "domain": pa.string(),
        "user_id": pa.string(),
        "rank": pa.int32(),
        "item_id": pa.string(),
        "score": pa.float64(),
        "prediction": pa.float64(),
        "basis": pa.string(),
        "title": pa.string(),
        "because": pa.string(),
    }
)
# In a tally: pairs whose user or item a model knows; and lists, all and those of known users.
KNOWN_PAIRS, ALL_LISTS, KNOWN_LISTS = "known pairs", "lists", "known lists"
# Looking ids up starts by hashing all the known ones, so as many are looked up at once.
LOOKUP_ROWS, _MOST_LOOKUP_ROWS = 250_000, 5_000_000
# Lists are made this many rows at a time, whatever k is.
_LIST_ROWS = 50_000


@dataclass(frozen=True)
class ListOptions:
    allowed: dict[str, np.ndarray] = field(default_factory=dict)
    """For each domain that has a restriction, whether each of its items may be listed."""

    explain_from: dict[str, Writing] | None = None
    """If lists are to be explained, what the users wrote, for each domain that has posts."""


_PLAIN = ListOptions()


def predict_pairs(pairs: Flow, models: list[StoredDomain]) -> Flow:
    """One prediction for each row of (domain, user_id, item_id) in the models' domains."""

    def predict(batches: Batches, tally: Tally) -> Batches:
        for block in lookup_blocks(batches, models):
            domains = pc.dictionary_encode(block["domain"])
            for model in sort_loaded_first(models):
                is_own = pc.equal(domains.dictionary, model.name).take(domains.indices)
                if is_own.true_count:
                    rows = block if is_own.true_count == len(block) else block.filter(is_own)
                    recommender = load_recommender(model.path)
                    columns = recommender.predictions(rows["user_id"], rows["item_id"])
                    tally[KNOWN_PAIRS] += columns["is_known"].true_count
                    yield _batch(model, columns, PREDICTIONS)

    return pairs.then(predict, PREDICTIONS)


def lists_for_all(
    spark: SparkSession, models: list[StoredDomain], k: int, options: ListOptions = _PLAIN
) -> Flow:
    """The top k of every user that each model knows."""
    schema, shares = _list_schema(models, options), core_count(spark)

    def recommend(share: int) -> Batches:
        for model in models:
            known = load_recommender(model.path).user_ids
            users = np.array_split(np.arange(len(known), dtype=np.int32), shares)[share]
            yield from _lists(model, known.take(users), users, k, options, schema)

    return Flow.of_tasks(spark, shares, recommend, schema)


def lists_for(
    users: Flow, models: list[StoredDomain], k: int, options: ListOptions = _PLAIN
) -> Flow:
    """The top k of each user_id in `users`, known or not.

    Each row is a pass over all items, so even a few users should be spread over the cores.
    """
    schema = _list_schema(models, options)

    def recommend(batches: Batches, tally: Tally) -> Batches:
        for block in lookup_blocks(batches, models):
            for model in sort_loaded_first(models):
                recommender = load_recommender(model.path)
                rows = rows_of(block["user_id"], recommender.user_ids)
                tally[ALL_LISTS] += len(rows)
                tally[KNOWN_LISTS] += int(np.count_nonzero(recommender.basis[rows]))
                # What users rated is stored in the order of their rows.
                order = np.argsort(rows)
                yield from _lists(
                    model, block["user_id"].take(order), rows[order], k, options, schema
                )

    return users.then(recommend, schema)


def sort_loaded_first(models: list[StoredDomain]) -> list[StoredDomain]:
    """In a fixed order, models that overflow the cache would each be evicted before their turn."""
    return sorted(models, key=lambda model: not is_loaded(model.path))


def lookup_blocks[Rows: (pa.RecordBatch, pa.Table, pa.Array)](
    parts: Iterable[Rows], models: list[StoredDomain]
) -> Iterator[Rows]:
    known = max(model.record.metrics["users"] + model.record.metrics["items"] for model in models)
    return in_blocks(parts, min(max(known, LOOKUP_ROWS), _MOST_LOOKUP_ROWS), math.inf)


def _list_schema(models: list[StoredDomain], options: ListOptions) -> pa.Schema:
    is_wanted = {
        "title": any(model.record.has_titles for model in models),
        "because": options.explain_from is not None,
    }
    return pa.schema(column for column in LISTS if is_wanted.get(column.name, True))


def _lists(
    model: StoredDomain,
    user_ids: pa.Array,
    users: np.ndarray,
    k: int,
    options: ListOptions,
    schema: pa.Schema,
) -> Iterator[pa.RecordBatch]:
    recommender = replace(load_recommender(model.path), allowed=options.allowed.get(model.name))
    explainer, word_counts, step = None, None, max(_LIST_ROWS // k, 8)
    if options.explain_from is not None:
        writing = options.explain_from.get(model.name)
        explainer = Explainer(recommender, writing.encoder.vocabulary() if writing else [])
        word_counts = writing.word_counts(user_ids) if writing else None
    for start in range(0, len(users), step):
        part = slice(start, start + step)
        columns = recommender.lists(user_ids[part], users[part], k)
        if explainer:
            words = None if word_counts is None else word_counts[part]
            columns["because"] = explainer.because(users[part], words, columns)
        yield _batch(model, columns, schema)


def _batch(model: StoredDomain, columns: dict[str, pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    columns = columns | {"domain": constant(model.name, len(columns["user_id"]))}
    return pa.record_batch([columns[name] for name in schema.names], schema.names)
