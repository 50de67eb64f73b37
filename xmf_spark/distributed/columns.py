"""Predictions as a column, beside whatever else a DataFrame holds."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from xmf_spark.distributed.scoring import PREDICTIONS, lookup_blocks, sort_loaded_first
from xmf_spark.errors import InputError
from xmf_spark.models.ids import rows_of
from xmf_spark.store.recommenders import load_recommender
from xmf_spark.store.version_record import StoredDomain
from xmf_spark.tables.flow import JVM_ROWS
from xmf_spark.tables.ids import normalize_ids


def predicted(
    models: list[StoredDomain],
    parts: Sequence[str],
    user: Column,
    item: Column,
    domain: Column | None,
) -> Column:
    """A struct of some of prediction, sd and basis. With one model, `domain` may be None.

    Text is slow to leave the JVM and to enter it, so none does without need.
    """
    result = pa.struct(map(PREDICTIONS.field, parts))

    def predict(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for block in lookup_blocks(batches, models):
            yield from _results(sort_loaded_first(models), block, result)

    ids = [user, item] if domain is None else [user, item, domain]
    pair = F.struct(*(column.alias(f"id{place}") for place, column in enumerate(ids)))
    # Spark's stubs lack the form that it recommends, where type hints tell the kind of function.
    return F.arrow_udf(predict, from_arrow_type(result))(pair)  # type: ignore[call-overload]


def _results(
    models: list[StoredDomain], pairs: pa.StructArray, result: pa.StructType
) -> Iterator[pa.StructArray]:
    names = [model.name for model in models]
    id_names = ("user_id", "item_id", "domain")
    users, items, *domains = map(_normalize_ids, pairs.flatten(), id_names, strict=False)
    owners = rows_of(domains[0], pa.array(names)) if domains else np.zeros(len(pairs), np.int32)
    if len(strays := np.flatnonzero(owners == len(names))):
        raise InputError(
            f'A row is in the domain "{domains[0][strays[0]].as_py()}", and the model has only '
            f"{', '.join(sorted(names))}. Filter the rows by domain first."
        )
    parts, places = [], []
    for number, model in enumerate(models):
        own = np.flatnonzero(owners == number)
        if len(own):
            columns = load_recommender(model.path).predictions(users.take(own), items.take(own))
            arrays = [columns[field.name].cast(field.type) for field in result]
            parts.append(pa.StructArray.from_arrays(arrays, fields=list(result)))
            places.append(own)
    results = parts[0]
    if len(parts) > 1:
        results = pa.concat_arrays(parts).take(np.argsort(np.concatenate(places), kind="stable"))
    for start in range(0, len(results), JVM_ROWS):
        yield results[start : start + JVM_ROWS]


def _normalize_ids(ids: pa.Array, column_name: str) -> pa.DictionaryArray:
    """The reader trims ids and respells floats, so a look-up has to do the same."""
    encoded = ids.dictionary_encode()
    distinct = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()))
    distinct = pc.coalesce(normalize_ids(distinct, column_name)[0], distinct)
    return pa.DictionaryArray.from_arrays(encoded.indices, distinct, safe=False)
