"""Struct columns of Parquet and ORC, as columns with dotted names."""

from collections.abc import Iterable, Iterator

import pyarrow as pa


def flatten_schema(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[pa.Field]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from flatten_schema(field.type, f"{prefix}{field.name}.")
        else:
            yield field.with_name(prefix + field.name)


def get_column(batch: pa.RecordBatch, name: str) -> pa.Array:
    """The column that `flatten_schema` calls `name`. It is null where its struct is."""
    while name not in batch.schema.names:
        if not any(map(pa.types.is_struct, batch.schema.types)):
            raise KeyError(name)
        flat = pa.Table.from_batches([batch]).flatten()
        batch = pa.record_batch([c.combine_chunks() for c in flat.columns], flat.column_names)
    return batch.column(name)
