"""Struct columns and auxiliary fields of a DataFrame, as flat columns."""

from collections.abc import Iterator, Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from xmf_spark.tables import social_fields as social
from xmf_spark.tables.fields import match_fields
from xmf_spark.tables.kinds import Kind


def flatten_frame(frame: DataFrame, kind: Kind, where: str) -> DataFrame:
    """A frame in which `kind.match` finds the columns, with nested and auxiliary fields applied."""
    fields = dict(_list_frame_fields(frame.schema, ()))
    names = [name for name in fields if name not in frame.columns]
    header = [name for name in frame.columns if name in fields] + names
    positions = match_fields(kind, header, where, struct_fields=set(names))
    if header == frame.columns and positions == kind.match(header, where):
        return frame
    if kind.lacking(positions):
        return frame.select(*(fields[name].alias(name) for name in header))
    columns = _resolve_columns({name: fields[header[index]] for name, index in positions.items()})
    return frame.select(
        *(columns[c.name].alias(c.mapped_to or c.name) for c in kind.columns if c.name in columns)
    )


def _list_frame_fields(schema: StructType, path: tuple[str, ...]) -> Iterator[tuple[str, Column]]:
    for field in schema.fields:
        keys = (*path, field.name)
        if isinstance(field.dataType, StructType):
            yield from _list_frame_fields(field.dataType, keys)
        else:
            quoted = ("`" + key.replace("`", "``") + "`" for key in keys)
            yield ".".join(keys), F.col(".".join(quoted))


def _resolve_columns(fields: Mapping[str, Column]) -> dict[str, Column]:
    """`social_fields.resolve_fields`, for rows that stay in the JVM."""
    resolved = dict(fields)
    for column, name in social.list_auxiliary(fields, social.OVERRIDE):
        override = F.nullif(fields[name].cast("string"), F.lit(""))
        resolved[column] = F.coalesce(override, resolved[column].cast("string"))
    for column, name in social.list_auxiliary(fields, social.TITLE):
        title, body = fields[name].cast("string"), resolved[column].cast("string")
        joined = F.concat_ws("\n", title, F.when(~body.isin(*social.REMOVED_BODIES), body))
        resolved[column] = F.when(title.isNull(), body).otherwise(joined)
    for column, name in social.list_auxiliary(fields, social.REPOST_FLAG):
        is_set = ~fields[name].cast("string").rlike(social.UNSET_PATTERN)
        resolved[column] = F.when(is_set, None).otherwise(resolved[column])
    for column, name in social.list_auxiliary(fields, social.REPOST_TYPE):
        is_repost = fields[name].cast("string").rlike(social.REPOST_TYPE_PATTERN)
        resolved[column] = F.when(is_repost, None).otherwise(resolved[column])
    return resolved
