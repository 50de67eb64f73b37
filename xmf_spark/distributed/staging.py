"""Tables laid down in the workspace once, for any number of tasks to pick up."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from xmf_spark.store.rating_times import ID_COLUMNS, TIME_COLUMN
from xmf_spark.tables.flow import Batches, Tally
from xmf_spark.tables.parts import write_parts
from xmf_spark.tables.table import Table
from xmf_spark.tables.task_table import TaskTable

_PIECE_ROWS = 1_000_000
# In a tally: the ratings that have a timestamp.
_TIMED_ROWS = "timed rows"


@dataclass(frozen=True)
class Piece:
    """As much of a part as is comfortable to hold at once."""

    part: Path
    row_groups: range

    def read(
        self,
        domain: str | None = None,
        ids: tuple[str, ...] = (),
        without: tuple[str, ...] = (),
        with_times: bool = False,
    ) -> pa.Table:
        """A domain's rows and those of no domain, with the `ids` columns dictionary-encoded."""
        without = without if with_times else (*without, TIME_COLUMN)
        with self.part.open("rb") as file:
            source = pq.ParquetFile(file, read_dictionary=ids)
            columns = [name for name in source.schema_arrow.names if name not in without]
            return _rows_of_domain(source.read_row_groups(self.row_groups, columns), domain)

    def read_times(self) -> pa.Table:
        """domain, user_id, item_id (dictionary-encoded) and TIME_COLUMN, where there is a time."""
        ids = ("domain", *ID_COLUMNS)
        with self.part.open("rb") as file:
            source = pq.ParquetFile(file, read_dictionary=ids)
            return source.read_row_groups(self.row_groups, [*ids, TIME_COLUMN]).drop_null()


@dataclass(frozen=True)
class StagedTable:
    folder: Path
    names: tuple[str, ...]
    """Of the parts. Any other file in the folder is from a failed or a twin task."""

    counts: dict[str, int] = field(default_factory=dict)
    """For ratings, the rows of each domain, in order of name."""

    has_times: bool = False
    """For ratings, whether any has a timestamp."""

    def parts(self) -> list[Path]:
        return [self.folder / name for name in self.names]

    def row_count(self) -> int:
        return sum(_footer(part).num_rows for part in self.parts())

    def pieces(self) -> list[Piece]:
        pieces = []
        for part in self.parts():
            footer = _footer(part)
            groups = range(footer.num_row_groups)
            step = max(_PIECE_ROWS * len(groups) // max(footer.num_rows, 1), 1)
            pieces += [Piece(part, groups[first : first + step]) for first in groups[::step] or [0]]
        return pieces

    def read(
        self,
        domain: str | None = None,
        ids: tuple[str, ...] = (),
        without: tuple[str, ...] = (),
        with_times: bool = False,
    ) -> pa.Table:
        pieces = self.pieces()
        return pa.concat_tables(piece.read(domain, ids, without, with_times) for piece in pieces)


def _footer(part: Path) -> pq.FileMetaData:
    with part.open("rb") as file:
        return pq.read_metadata(file)


def _rows_of_domain(table: pa.Table, domain: str | None) -> pa.Table:
    if domain is None:
        return table
    keep = pc.equal(table["domain"], domain).fill_null(True)
    return table if pc.all(keep).as_py() else table.filter(keep)


def stage(table: Table, folder: Path) -> StagedTable:
    return StagedTable(folder, tuple(write_parts(table.rows(), folder)))


def stage_ratings(ratings: TaskTable, details: tuple[str, ...], folder: Path) -> StagedTable:
    """Stage ids, ratings, the `details` columns, and TIME_COLUMN, which is read only on request."""
    columns = ["domain", *ID_COLUMNS, "rating", *details]
    rows = ratings.rows(*dict.fromkeys([*columns, "timestamp"]))

    def append_times(batches: Batches, tally: Tally) -> Batches:
        for batch in batches:
            times = batch["timestamp"].cast(pa.int64())
            tally[_TIMED_ROWS] += len(times) - times.null_count
            yield batch.select(columns).append_column(TIME_COLUMN, times)

    schema = pa.schema([*map(rows.schema.field, columns), (TIME_COLUMN, pa.int64())])
    names = write_parts(rows.then(append_times, schema), folder)
    return StagedTable(folder, tuple(names), ratings.domain_counts(), rows.tally()[_TIMED_ROWS] > 0)
