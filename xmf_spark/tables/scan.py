"""Any source as typed, unchecked rows that know where they came from.

They are a flow, or for tables that go on in the JVM a DataFrame.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from urllib.parse import quote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from xmf_spark.cores import task_count
from xmf_spark.errors import InputError
from xmf_spark.tables.flow import Batches, Flow, Tally
from xmf_spark.tables.frame_fields import flatten_frame
from xmf_spark.tables.ids import IS_ROUNDED, build_normalized_id_sql
from xmf_spark.tables.kinds import Kind, Role
from xmf_spark.tables.layout import Layout, Reading, inspect_file, require_columns
from xmf_spark.tables.listing import CATALOG_PREFIX, SourceFile
from xmf_spark.tables.pieces import PIECE_BYTES, Piece, read_piece, split_file
from xmf_spark.tables.values import FILE, LINE, PROBLEM, arrow_schema, convert, with_times

# A crawler leaves tens of thousands of small files; tasks inspect and read the rest of those.
# Given more paths than this, Spark would spend a task on listing each.
_INSPECTED_AT_ONCE = 32
_SMALL_PARQUET_BYTES = 512 * 1024
# Each group of like Parquet files is a branch of Spark's plan.
_MAX_PARQUET_GROUPS = 64
FILE_COST_BYTES = 64 * 1024
_FEWEST_TASK_BYTES = 2 * 1024 * 1024
# Those that Arrow trims, so that an id does not depend on which of the two read its file.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

_WHOLE = ("tinyint", "smallint", "int", "bigint")
# The types that need no parsing, and so stay in the JVM.
_READY: dict[Role, tuple[str, ...]] = {
    "id": ("string", *_WHOLE),
    "post_id": ("string", *_WHOLE),
    "text": ("string",),
    "unused_time": ("timestamp",),
}
_SPARK_TYPES = {
    pa.string(): "string",
    pa.large_string(): "string",
    pa.int8(): "tinyint",
    pa.int16(): "smallint",
    pa.int32(): "int",
    pa.int64(): "bigint",
}


Groups = dict[object, list[tuple[SourceFile, Layout]]]


@dataclass(frozen=True, kw_only=True)
class Origin:
    name: str
    files: Sequence[SourceFile] = ()
    # What Python tasks read of the files.
    pieces: Sequence[Piece] = ()
    # All column names of a DataFrame or catalog table.
    frame_columns: Sequence[str] = ()

    @property
    def headers(self) -> set[tuple[str, ...]]:
        """The column names of the DataFrame, or of each file that the driver inspected."""
        inspected = {piece.layout.header for piece in self.pieces if piece.layout}
        return inspected or {tuple(self.frame_columns)}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


@dataclass(frozen=True, kw_only=True)
class Scan(Origin):
    """`rows` has the kind's columns, FILE, LINE and PROBLEM."""

    rows: DataFrame
    # The columns that were seen when the source was inspected.
    present: frozenset[str]

    def position(self) -> list[Column]:
        """Sorts rows as they stand in the source. It is short, since it goes through shuffles."""
        if len(self.files) < 2:
            return [F.col(LINE)]
        shared = os.path.commonpath([file.path for file in self.files])
        return [F.substring(FILE, len(shared), 2**30), F.col(LINE)]


def catalog_table(spark: SparkSession, name: str) -> DataFrame:
    try:
        frame = spark.table(name)
        frame.schema  # noqa: B018 (Spark Connect looks the table up only now)
    except AnalysisException as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{CATALOG_PREFIX}{name} can't be read: {reason}") from None
    return frame


def scan_frame(frame: DataFrame, name: str, reading: Reading) -> Scan:
    cells = own_cells(frame, name, reading)
    if _is_ready(reading.kind, dict(cells.dtypes)):
        places = F.lit(name).alias(FILE), F.lit(None).cast("long").alias(LINE)
        rows = _from_ready(cells.select("*", *places), reading.kind)
    else:
        rows = flow_of_cells(cells, name, reading).frame()
    return Scan(name=name, rows=rows, present=frozenset(cells.columns))


def own_cells(frame: DataFrame, name: str, reading: Reading) -> DataFrame:
    """The frame's columns that are the kind's, under our names."""
    frame = flatten_frame(frame, reading.kind, name)
    positions = reading.kind.match(frame.columns, name)
    require_columns(reading, list(positions), frame.columns, name)
    return frame.select(*(named_column(frame.columns[i]).alias(n) for n, i in positions.items()))


def flow_of_cells(
    cells: DataFrame, name: str, reading: Reading, header: Sequence[str] = ()
) -> Flow:
    """`header` has the column names of the DataFrame that `cells` were selected from."""

    def parse(batches: Batches, _: Tally) -> Batches:
        for batch in batches:
            arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
            arrays |= {FILE: pa.repeat(name, len(batch)), LINE: pa.nulls(len(batch), pa.int64())}
            typed = convert(arrays, reading.kind, lambda: reading.day_first, header)
            yield with_times(typed, reading.kind)

    return Flow(
        cells.sparkSession, cells.drop(*reading.unread), arrow_schema(reading.kind), (parse,)
    )


def scan_files(
    spark: SparkSession,
    files: Sequence[SourceFile],
    name: str,
    reading: Reading,
    sought: str | None = None,
) -> Scan:
    """If any file has the column `sought`, the result's `present` is sure to show it."""
    kind = reading.kind
    groups, pieces, present = _planned(files, reading, sought, partial(_spark_reads, kind=kind))
    frames = [_scan_parquet(spark, [f for f, _ in g], g[0][1], kind) for g in groups.values()]
    if pieces or not frames:
        frames.append(flow_of_pieces(spark, pieces, reading).frame())
    rows = reduce(DataFrame.unionByName, frames)
    return Scan(name=name, files=files, pieces=pieces, rows=rows, present=present)


def pieces_of(files: Sequence[SourceFile], reading: Reading) -> list[Piece]:
    """All of the files, for Python tasks to read."""
    return _planned(files, reading, None, lambda *_: False)[1]


def _planned(
    files: Sequence[SourceFile],
    reading: Reading,
    sought: str | None,
    spark_reads: Callable[[SourceFile, Layout], bool],
) -> tuple[Groups, list[Piece], frozenset[str]]:
    """Groups of like files for the JVM, pieces of the other files, and the columns seen."""
    groups: Groups = defaultdict(list)
    pieces: list[Piece] = []
    present: set[str] = set()
    for index, file in enumerate(files):
        can_wait = index >= _INSPECTED_AT_ONCE and (sought is None or sought in present)
        small = _SMALL_PARQUET_BYTES if ".parquet" in file.path else PIECE_BYTES
        if can_wait and file.size < small:
            pieces.append(Piece(file))
            continue
        layout = inspect_file(file, reading)
        present.update(layout.positions, layout.constants)
        key = (*_own_types(layout).items(), *layout.constants.items(), file.path.count("/"))
        has_room = key in groups or len(groups) < _MAX_PARQUET_GROUPS
        is_one_of_many = index >= _INSPECTED_AT_ONCE and file.size < small
        if spark_reads(file, layout) and has_room and not is_one_of_many:
            groups[key].append((file, layout))
        else:
            pieces += split_file(file, layout)
    return groups, pieces, frozenset(present)


def named_column(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def _own_types(layout: Layout) -> dict[str, tuple[str, str]]:
    """For each of our columns in a Parquet file, its name there and its type in Spark."""
    if layout.format != "parquet":
        return {}
    return {
        name: (layout.header[index], _spark_type(layout.types[index]))
        for name, index in layout.positions.items()
    }


def _spark_type(type: pa.DataType) -> str:
    if pa.types.is_dictionary(type):
        type = type.value_type
    if pa.types.is_timestamp(type) and type.unit != "ns":
        return "timestamp"
    return _SPARK_TYPES.get(type, "other")


def _is_ready(kind: Kind, types: Mapping[str, str]) -> bool:
    return all(types[c.name] in _READY[c.role] for c in kind.columns if c.name in types)


def _spark_reads(file: SourceFile, layout: Layout, kind: Kind) -> bool:
    types = {name: type for name, (_, type) in _own_types(layout).items()}
    types |= dict.fromkeys(layout.constants, "string")
    # Spark passes over hidden names, Hadoop's paths can't hold a colon, and its URIs need jars.
    unreachable = re.search(r"/[_.][^/]*$|:", file.path) or file.is_compressed
    is_flat_parquet = layout.format == "parquet" and layout.is_flat
    return is_flat_parquet and not unreachable and _is_ready(kind, types)


def _scan_parquet(
    spark: SparkSession, files: Sequence[SourceFile], layout: Layout, kind: Kind
) -> DataFrame:
    own = _own_types(layout)
    # With the schema given, Spark runs no job to find it.
    schema = ", ".join(f"`{name.replace('`', '``')}` {type}" for name, type in set(own.values()))
    paths = ["file://" + re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", file.path) for file in files]
    frame = spark.read.schema(schema).option("recursiveFileLookup", True).parquet(*paths)
    frame = frame.select(
        *(named_column(name).alias(ours) for ours, (name, _) in own.items()),
        *(F.lit(value).alias(ours) for ours, value in layout.constants.items()),
        _listed_path(files).alias(FILE),
        (F.col("_metadata.row_index") + 1).alias(LINE),
    )
    return _from_ready(frame, kind)


def _listed_path(files: Sequence[SourceFile]) -> Column:
    """Each row's file, as it was listed and not as Spark's URI. All lie at one depth."""
    if len(files) == 1:
        return F.lit(files[0].path)
    shared = files[0].path
    while not all(file.path.startswith(shared) for file in files):
        shared = shared[: shared.rfind("/", 0, -1) + 1]
    rests = [file.path.removeprefix(shared) for file in files]
    rest = F.substring_index("_metadata.file_path", "/", -1 - rests[0].count("/"))
    if any(quote(name, "/=") != name for name in rests):
        rest = F.url_decode(F.replace(rest, F.lit("+"), F.lit("%2B")))
    return F.concat(F.lit(shared), rest)


def flow_of_pieces(spark: SparkSession, pieces: Sequence[Piece], reading: Reading) -> Flow:
    cost = sum(file.size + FILE_COST_BYTES for file in {piece.file for piece in pieces})
    count = max(1, min(len(pieces), task_count(spark, cost, _FEWEST_TASK_BYTES, PIECE_BYTES)))

    def parse(task: int) -> Batches:
        for piece in pieces[task::count]:
            yield from (with_times(batch, reading.kind) for batch in read_piece(piece, reading))

    return Flow.of_tasks(spark, count, parse, arrow_schema(reading.kind))


def _from_ready(frame: DataFrame, kind: Kind) -> DataFrame:
    types = dict(frame.dtypes)
    cells, problems, trimmed = [], ["string(null)"], {}
    for own in from_arrow_schema(arrow_schema(kind)).fields[: len(kind.columns)]:
        name, type = own.name, types.get(own.name)
        if type is None:
            cell = "null"
        elif type == "string" and name.endswith("_id"):
            trimmed[name] = F.expr(f"nullif(btrim({name}, '{SPACES}'), '')")
            cell = build_normalized_id_sql(name)
            if name != "post_id":
                problem = f"""concat('{name} "', {name}, '" {IS_ROUNDED}')"""
                problems.append(f"if({cell} is null, {problem}, null)")
        elif type == "string":
            cell = f"nullif({name}, '')"
        else:
            cell = name
        cells.append(f"cast({cell} as {own.dataType.simpleString()}) as {name}")
    frame = frame.withColumns(trimmed)
    return frame.selectExpr(*cells, FILE, LINE, f"coalesce({', '.join(problems)}) as {PROBLEM}")
