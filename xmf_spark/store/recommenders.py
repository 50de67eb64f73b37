"""One domain's model as a folder: ids in Parquet, arrays in safetensors, the rest in JSON."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.sparse import csr_array

from xmf_spark.disk import local_copy
from xmf_spark.models.fitted import Fit
from xmf_spark.models.ids import rows_of
from xmf_spark.models.recommender import BASES, Recommender
from xmf_spark.models.remote import runs_of
from xmf_spark.models.stored_ratings import CACHED_GROUP_COUNT, StoredRatings
from xmf_spark.store.files import read_json, reading, whole_file, whole_folder, write_json
from xmf_spark.store.model_cache import ModelCache
from xmf_spark.store.records import flattened, rebuilt
from xmf_spark.store.stored_ids import normalize_id_column

# Scoring reads the ratings of a row group's users together.
_RATINGS_PER_ROW_GROUP = 1_000_000
# What the models of earlier releases lack.
_ADDED_FIELDS: dict[str, Any] = {"prior.linked": None, "prior.word_variance": 0.0, "evidence": None}
_USERS = pa.schema(
    {
        "user_id": pa.string(),
        "basis": pa.string(),
        "rated": pa.large_list(pa.int32()),
        "ratings": pa.large_list(pa.float32()),
    }
)


def save_recommender(recommender: Recommender, folder: Path) -> None:
    flat = flattened(recommender.fit)
    items = {"item_id": recommender.item_ids, "title": recommender.titles}
    arrays = {key: flat.pop(key) for key in list(flat) if isinstance(flat[key], np.ndarray)}
    with whole_folder(folder) as draft:
        with whole_file(draft / "users.parquet") as file:
            _write_users(recommender, file)
        with whole_file(draft / "items.parquet") as file:
            pq.write_table(pa.table(items), file)
        with whole_file(draft / "factors.safetensors") as file:
            file.write_bytes(save(arrays))
        write_json(draft / "model.json", flat)


def load_recommender(folder: Path) -> Recommender:
    return _CACHE.load(folder)


def is_loaded(folder: Path) -> bool:
    return folder in _CACHE


def _read_recommender(folder: Path) -> tuple[Recommender, int]:
    """Return the model, and an upper estimate of the bytes that it holds while it is in use."""
    with reading(folder, SafetensorError):
        with (folder / "users.parquet").open("rb") as file:
            source = pq.ParquetFile(file)
            users, footer = source.read(["user_id", "basis"]), source.metadata
        if _has_unnormalized_ids(folder):
            users = normalize_id_column(users, "user_id")
        items = _read_items(folder)
        with local_copy(folder / "factors.safetensors") as path:
            flat = _ADDED_FIELDS | load_file(path) | read_json(folder / "model.json")
        sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        read = partial(_read_ratings, folder, footer, len(items))
        # Recommending packs a copy of the item factors, and reads row groups of ratings.
        byte_count = users.nbytes + items.nbytes + _estimate_rating_bytes(footer)
        byte_count += 2 * sum(part.nbytes for part in flat.values() if isinstance(part, np.ndarray))
        recommender = Recommender(
            user_ids=users["user_id"].combine_chunks(),
            item_ids=items["item_id"].combine_chunks(),
            basis=np.append(rows_of(users["basis"], BASES), 0),
            titles=items["title"].combine_chunks(),
            rated=StoredRatings(sizes, read, len(items)),
            fit=rebuilt(Fit, flat),
        )
    return recommender, byte_count


def _estimate_rating_bytes(footer: pq.FileMetaData) -> int:
    column_index = _USERS.get_field_index("ratings")
    groups = map(footer.row_group, range(footer.num_row_groups))
    counts = sorted(group.column(column_index).num_values for group in groups)
    return 8 * sum(counts[-CACHED_GROUP_COUNT:])


# A version never changes, so a worker that is reused can keep the models that it has loaded.
_CACHE = ModelCache(_read_recommender, max_bytes=512 * 2**20, min_count=4)


def has_ranking(folder: Path) -> bool:
    with reading(folder):
        # Only a part that is absent has a key of its own.
        return "ranking" not in read_json(folder / "model.json")


def load_rating_scale(folder: Path) -> tuple[float, float]:
    with reading(folder):
        low, high = read_json(folder / "model.json")["factors.scale"]
        return low, high


def load_item_ids(folder: Path) -> pa.Array:
    with reading(folder):
        return _read_items(folder)["item_id"].combine_chunks()


def _read_items(folder: Path) -> pa.Table:
    with (folder / "items.parquet").open("rb") as file:
        items = pq.ParquetFile(file).read()
    return normalize_id_column(items, "item_id") if _has_unnormalized_ids(folder) else items


def _has_unnormalized_ids(folder: Path) -> bool:
    # The release that added this field also began to normalize ids.
    return "prior.word_variance" not in read_json(folder / "model.json")


def _write_users(recommender: Recommender, path: Path) -> None:
    # A dictionary of item numbers is slow to build, and no smaller.
    with pq.ParquetWriter(
        path, _USERS, use_dictionary=["basis", "ratings.list.element"], write_statistics=False
    ) as writer:
        for rows, run in runs_of(recommender.rated, entries=_RATINGS_PER_ROW_GROUP):
            lists = (
                pa.LargeListArray.from_arrays(run.indptr, part) for part in (run.indices, run.data)
            )
            columns = [recommender.user_ids[rows], BASES.take(recommender.basis[rows]), *lists]
            writer.write_table(pa.table(columns, _USERS.names).cast(_USERS))


def _read_ratings(folder: Path, footer: pq.FileMetaData, items: int, group: int) -> csr_array:
    with reading(folder), (folder / "users.parquet").open("rb") as file:
        users = pq.ParquetFile(file, metadata=footer).read_row_group(group, ["rated", "ratings"])
    rated, ratings = users["rated"].combine_chunks(), users["ratings"].combine_chunks()
    parts = np.array(ratings.values), np.array(rated.values), np.array(rated.offsets, np.int32)
    return csr_array(parts, shape=(len(users), items))
