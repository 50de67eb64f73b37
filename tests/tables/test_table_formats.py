import json

import pyarrow.parquet as pq
import pytest

from tests.tables.test_listing import create_files, list_names
from xmf_spark.errors import InputError

PATTERNS = ["", "t", "t/data", "t/data/day=1", "t/data/day=1/a.parquet", "t/*/*/*.parquet", "**/a*"]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("marker", "format_name"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta"),
        (".hoodie/hoodie.properties", "a Hudi"),
        ("metadata/00001-5f2c.metadata.json", "an Iceberg"),
    ],
)
def test_any_path_into_a_table_format_is_refused(tmp_path, marker, format_name, pattern):
    create_files(tmp_path, [f"t/{marker}", "t/data/day=1/a.parquet"])
    with pytest.raises(InputError, match=rf"/t is {format_name} table.*table:NAME"):
        list_names(tmp_path, pattern)


def test_a_link_into_a_delta_table_is_refused(tmp_path):
    create_files(tmp_path, ["t/_delta_log/0.json", "t/day=1/a.parquet"])
    (tmp_path / "latest").symlink_to(tmp_path / "t/day=1")
    with pytest.raises(InputError, match="Delta"):
        list_names(tmp_path, "latest")


def test_a_transactional_hive_table_is_refused(tmp_path):
    create_files(tmp_path, ["t/delta_0000001_0000001_0000/bucket_00000"])
    with pytest.raises(InputError, match="/t is a transactional Hive table"):
        list_names(tmp_path, "t")


def test_plain_files_beside_a_table_are_read(tmp_path):
    create_files(tmp_path, ["t/_delta_log/0.json", "data/r.csv", "metadata/r.metadata.json"])
    create_files(tmp_path, ["delta_20240101_20240131/r.csv"])
    assert list_names(tmp_path, "delta_*") == ["delta_20240101_20240131/r.csv"]
    assert list_names(tmp_path, "data") == ["data/r.csv"]


def test_a_checkpoint_inside_a_streaming_sink_is_not_data(tmp_path):
    create_files(tmp_path, ["part-0.csv", "checkpoint/offsets/0", "_spark_metadata/0"])
    (tmp_path / "_spark_metadata/0").write_text('v1\n{"path":"file:/part-0.csv","action":"add"}')
    assert list_names(tmp_path) == ["part-0.csv"]


def test_a_streaming_sink_gives_only_its_committed_files(spark, tmp_path):
    source, sink = tmp_path / "source", tmp_path / "moved"
    source.mkdir()
    for number in range(3):
        (source / f"{number}.csv").write_text(f"{number},{number % 2}\n")
    spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", 2)
    rows = spark.readStream.option("maxFilesPerTrigger", 1).csv(str(source), "id int, day int")
    writer = rows.writeStream.partitionBy("day").trigger(availableNow=True)
    query = writer.start(str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "checkpoint"))
    query.awaitTermination()
    spark.conf.unset("spark.sql.streaming.fileSink.log.compactInterval")
    (tmp_path / "sink").rename(sink)
    assert (sink / "_spark_metadata/1.compact").exists()
    create_files(sink, ["day=0/part-00000-aborted.parquet"])

    def read_ids(pattern):
        tables = (pq.ParquetFile(sink / name).read() for name in list_names(sink, pattern))
        return sorted(id for table in tables for id in table["id"].to_pylist())

    assert read_ids("") == read_ids("*/*.parquet") == [0, 1, 2]
    assert read_ids("day=0") == [0, 2]
    with pytest.raises(InputError, match="commit log"):
        read_ids("day=0/part-00000-aborted.parquet")


@pytest.mark.parametrize("pattern", ["", "day=1", "*/*.parquet"])
def test_databricks_markers_hide_overwritten_and_uncommitted_files(tmp_path, pattern):
    vacuumed, overwritten, current, aborted = (f"part-0-tid-{n}-f3.parquet" for n in range(4))
    retried = "part-0-tid-2-e7.parquet"
    directory = tmp_path / "day=1"
    create_files(directory, [vacuumed, overwritten, current, retried, aborted])
    create_files(directory, ["_started_1", "_started_2", "_started_3"])
    for id, added, removed in [(1, [overwritten], []), (2, [current], [overwritten])]:
        changes = {"added": added, "removed": removed}
        (directory / f"_committed_{id}").write_text(json.dumps(changes))
    assert list_names(tmp_path, pattern) == [f"day=1/{vacuumed}", f"day=1/{current}"]
    assert list_names(directory, current) == [current]
    with pytest.raises(InputError, match="lists as removed"):
        list_names(directory, overwritten)


@pytest.mark.parametrize("name", ["_committed_1", "_spark_metadata/0"])
def test_an_invalid_commit_log_is_refused(tmp_path, name):
    create_files(tmp_path, [name, "part-0.parquet"])
    with pytest.raises(InputError, match=f"{name} is not a valid commit log"):
        list_names(tmp_path)
