import pytest

from xmf_spark.errors import InputError
from xmf_spark.runlog import RunLog
from xmf_spark.synthetic.world import World
from xmf_spark.workflows.sample import sample_table, write_sample


def test_spark_makes_the_worlds_rows_on_any_number_of_partitions(spark):
    expected = World("small", 7).table("follows")
    for partitions in (1, 3):
        made = sample_table(spark, "follows", "small", 7, partitions).collect()
        assert made.to_pydict() == expected.to_pydict()


def test_nothing_is_written_if_one_table_would_replace_the_users_files(spark, tmp_path):
    (tmp_path / "items").mkdir()
    (tmp_path / "items" / "mine.csv").write_text("item_id,title\n")
    with pytest.raises(InputError, match="items"):
        write_sample(spark, str(tmp_path), "small", 0, RunLog())
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["items", "mine.csv"]
