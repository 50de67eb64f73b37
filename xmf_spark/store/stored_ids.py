"""Ids in models and encoders of release 0.1.0, whose reader kept spellings such as 4411.0."""

import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.tables.ids import normalize_ids


def normalize_id_column(table: pa.Table, column_name: str) -> pa.Table:
    """Respell the ids as the reader does, unless one lost digits or `table` has both spellings."""
    ids = table[column_name].combine_chunks()
    normalized, _ = normalize_ids(ids, column_name)
    is_usable = pc.and_(normalized.is_valid(), pc.invert(pc.is_in(normalized, ids)))
    column_index = table.schema.get_field_index(column_name)
    return table.set_column(column_index, column_name, pc.if_else(is_usable, normalized, ids))
