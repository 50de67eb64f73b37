"""Release 0.1.0 stored an id such as 4411.0 as it was spelled, and the reader now gives 4411."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xmf_spark.store.encoders import StoredEncoder
from xmf_spark.store.recommenders import load_item_ids, load_recommender
from xmf_spark.store.stored_ids import normalize_id_column

STORE = Path(__file__).with_name("format-1") / "on-topic-store"


def write_float_ids(path, column_name):
    """Rename the ids to 0.0, 1.0 and so on, and return them as the reader spells them."""
    table = pq.read_table(path)
    ids = [str(index) for index in range(len(table))]
    column_index = table.schema.get_field_index(column_name)
    pq.write_table(table.set_column(column_index, column_name, [[f"{i}.0" for i in ids]]), path)
    return ids


def test_a_stored_model_knows_its_float_ids_as_the_reader_spells_them(tmp_path):
    directory = shutil.copytree(next(STORE.glob("versions/*/domain-0")), tmp_path / "model")
    user_ids = write_float_ids(directory / "users.parquet", "user_id")
    item_ids = write_float_ids(directory / "items.parquet", "item_id")
    model = load_recommender(directory)
    assert model.user_ids.to_pylist() == user_ids
    assert model.item_ids.to_pylist() == load_item_ids(directory).to_pylist() == item_ids


def test_a_stored_encoder_finds_an_author_with_a_float_id(tmp_path):
    directory = shutil.copytree(next(STORE.glob("encoders/*")), tmp_path / "encoder")
    write_float_ids(directory / "users/part-00000.parquet", "user_id")
    authors = StoredEncoder("key", directory).load_users(True, pa.array(["3"]))
    assert authors.user_ids.to_pylist() == ["3"]


def test_two_stored_spellings_of_one_id_stay_distinct():
    table = pa.table({"user_id": ["7", "7.0", "8.0", "1.23457E+17"]})
    expected = ["7", "7.0", "8", "1.23457E+17"]
    assert normalize_id_column(table, "user_id")["user_id"].to_pylist() == expected
