"""Between the caller's columns and types, and the tables' own names and text ids."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from xmf_spark.errors import InputError
from xmf_spark.tables.ids import build_normalized_id_sql
from xmf_spark.tables.kinds import KINDS, kind_named
from xmf_spark.tables.scan import SPACES, named_column

_NESTED = (T.StructType, T.ArrayType)
_EXACT_INTEGER_LIMITS = {"float": 2**24, "double": 2**53}


@dataclass(frozen=True)
class Matched:
    """A caller's DataFrame, and its field for each of a kind of table's columns that it has."""

    frame: DataFrame
    kind: str
    fields: dict[str, T.StructField]

    @classmethod
    def of(
        cls, frame: DataFrame, kind: str, named: Mapping[str, str], insist: bool = True
    ) -> Matched:
        """Without `insist`, a column that is `named` may also go by one of its usual names."""
        if not isinstance(frame, DataFrame):
            raise TypeError(f"{kind} must be a Spark DataFrame, not {type(frame).__name__}.")
        named = {ours: name for ours, name in named.items() if ours in KINDS[kind].names}
        matcher, where = kind_named(kind, {kind: named}), f"The {kind} DataFrame"
        positions = matcher.match(frame.columns, where)
        present = {name.lower() for name in frame.columns}
        lacking = [name for name in named.values() if insist and name.lower() not in present]
        if lacking := lacking or matcher.lacking(positions):
            raise InputError(
                f"{where} has no {lacking[0]} column (its columns: {', '.join(frame.columns)}). "
                "Rename one, or set userCol, itemCol or ratingCol."
            )
        return cls(frame, kind, {ours: frame.schema[index] for ours, index in positions.items()})

    def column(self, ours: str) -> Column:
        field = self.fields[ours]
        column = named_column(field.name)
        is_id = ours == "domain" or ours.endswith("_id")
        return id_as_text(column, field.dataType) if is_id else column

    def id_for_python(self, ours: str) -> Column:
        """Integers stay as they are: Python has only the distinct ones to spell."""
        field = self.fields[ours]
        is_integer = isinstance(field.dataType, T.IntegralType)
        return named_column(field.name) if is_integer else self.column(ours)

    def table(self) -> DataFrame:
        """What the jobs' reader takes."""
        return self.frame.select(*(self.column(ours).alias(ours) for ours in self.fields))

    def cast_ids(self) -> DataFrame:
        """As `table`, but with all columns under their own names, which can identify an export."""
        return self.frame.withColumns(
            {field.name: self.column(ours) for ours, field in self.fields.items()}
        )


def id_as_text(ids: Column, type: T.DataType) -> Column:
    """The id as a file would spell it, so that 7, 7.0 and "7" are one id."""
    if isinstance(type, T.FractionalType):
        whole = ids.try_cast("long")
        text = F.when(ids == whole, whole.cast("string")).otherwise(ids.cast("string"))
        if limit := _EXACT_INTEGER_LIMITS.get(type.typeName()):
            # The reader refuses this spelling as a rounded id.
            text = F.when(F.abs(ids) >= limit, F.format_string("%.5e", ids)).otherwise(text)
        return F.when(~F.isnan(ids), text)
    if isinstance(type, T.BinaryType):
        return F.hex(ids)
    if isinstance(type, _NESTED):
        return F.to_json(ids)
    return ids.cast("string")


def normalize_user_ids() -> Column:
    """user_id as the reader would have it. It is slow, so it is for few rows."""
    return F.expr(build_normalized_id_sql(f"btrim(user_id, '{SPACES}')"))


def id_from_text(text: Column, type: T.DataType) -> Column:
    """Null where no value of the type is spelled so, such as 007 for an integer."""
    if isinstance(type, T.StringType):
        return text
    if isinstance(type, T.BinaryType):
        ids = F.unhex(text)
    else:
        ids = F.from_json(text, type) if isinstance(type, _NESTED) else text.try_cast(type)
    return F.when(id_as_text(ids, type) == text, ids)
