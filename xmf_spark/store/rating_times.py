"""When a model's ratings were given, in its `times` directory. Only fold-in reads it.

index.json      the names of the parts. Models of earlier releases have none
part-*.parquet  user_id, item_id, time_us (since 1970), for each rating that has a timestamp
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from xmf_spark.disk import path_exists
from xmf_spark.encoded import only_used
from xmf_spark.store.files import read_json, reading, whole_file, write_json

TIME_COLUMN = "time_us"
ID_COLUMNS = ("user_id", "item_id")
# A rating without a timestamp is the oldest.
NO_TIME = np.iinfo(np.int64).min
_DICTIONARY_BYTES = 16 * 2**20


def write_time_part(model_directory: Path, part_index: int, ratings: pa.Table) -> str:
    """Write `ratings`, whose ID_COLUMNS are dictionary-encoded, and return the file's name."""
    name, ratings = f"part-{part_index:05}.parquet", ratings.unify_dictionaries()
    columns = {column: only_used(ratings[column].combine_chunks()) for column in ID_COLUMNS}
    with whole_file(model_directory / "times" / name) as draft:
        pq.write_table(
            pa.table(columns | {TIME_COLUMN: ratings[TIME_COLUMN]}),
            draft,
            use_dictionary=list(ID_COLUMNS),
            dictionary_pagesize_limit=_DICTIONARY_BYTES,
            column_encoding={TIME_COLUMN: "DELTA_BINARY_PACKED"},
            write_statistics=False,
        )
    return name


def write_time_index(model_directory: Path, part_names: Sequence[str]) -> None:
    write_json(_get_index_path(model_directory), {"parts": list(part_names)})


def has_rating_times(model_directory: Path) -> bool:
    return path_exists(_get_index_path(model_directory))


def load_rating_times(model_directory: Path, pairs: pa.Table) -> np.ndarray:
    """Return the stored time, or NO_TIME, of each row of `pairs` (user_id, item_id)."""
    times, index_path = np.full(len(pairs), NO_TIME), _get_index_path(model_directory)
    queries = pairs.select(ID_COLUMNS).append_column("row", pa.array(np.arange(len(pairs))))
    user_ids = pairs["user_id"].unique()
    with reading(index_path.parent):
        for name in read_json(index_path)["parts"]:
            with index_path.with_name(name).open("rb") as file:
                part = pq.ParquetFile(file).read()
            part = part.filter(pc.is_in(part["user_id"], user_ids))
            part = part.cast(pa.schema([*queries.select(ID_COLUMNS).schema, part.field(2)]))
            matches = queries.join(part, list(ID_COLUMNS), join_type="inner")
            times[np.asarray(matches["row"])] = np.asarray(matches[TIME_COLUMN])
    return times


def _get_index_path(model_directory: Path) -> Path:
    return model_directory / "times" / "index.json"
