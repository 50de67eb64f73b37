import csv
import io
import json
import random
import subprocess
import sys
import time

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xmf_spark.errors import InputError
from xmf_spark.tables import swap
from xmf_spark.tables.flow import Flow
from xmf_spark.tables.lines import csv_lines, json_lines
from xmf_spark.tables.output import check_output, write_output

REWRITER = """
import itertools, pathlib, sys
from xmf_spark.tables.swap import replacing
for turn in itertools.count():
    with replacing(pathlib.Path(sys.argv[1])) as draft:
        draft.mkdir()
        for part in "abc":
            (draft / f"{part}-{sys.argv[2]}-{turn}").write_text(f"{sys.argv[2]} {turn}")
    if turn == 0:
        print(flush=True)
"""


def publish(target, content):
    with swap.replacing(target) as draft:
        draft.mkdir()
        (draft / "part").write_text(content)


def test_output_replaces_its_own_and_survives_a_refusal(spark, tmp_path):
    def refuse():
        raise InputError("no")

    target = tmp_path / "new folder" / "out"
    assert write_output(Flow.of(spark.range(0)), target) == 0
    assert write_output(Flow.of(spark.range(3)), target) == 3
    with pytest.raises(InputError):
        write_output(Flow.of(spark.range(9)), target, "parquet", refuse)
    assert sorted(pd.read_parquet(target).id) == [0, 1, 2]
    assert spark.read.parquet(str(target)).count() == 3
    assert list(target.parent.iterdir()) == [target]


def test_csv_text_is_no_formula_and_ids_are_never_altered(spark, tmp_path):
    frame = spark.sql("""select '-07' user_id, '=1+1' title, ' a "b"' note, -1.5D score""")
    write_output(Flow.of(frame), tmp_path / "out", "csv")
    with pytest.raises(InputError, match=r"user_id .*--format parquet"):
        write_output(Flow.of(spark.sql("select '@ann' user_id")), tmp_path / "out", "csv")
    (part,) = (tmp_path / "out").glob("*.csv")
    assert list(csv.reader(part.read_text().splitlines()))[1] == ["-07", "'=1+1", ' a "b"', "-1.5"]
    write_output(Flow.of(frame), tmp_path / "out", "json")
    (part,) = (tmp_path / "out").glob("part*")
    assert json.loads(part.read_text())["title"] == "=1+1"


def test_a_failed_or_twin_attempt_adds_no_rows(spark, tmp_path):
    def rows(task):
        # What an attempt that died, or lost to its twin, leaves behind.
        (attempts,) = tmp_path.glob("*/attempts")
        pd.DataFrame({"n": [-1]}).to_parquet(attempts / f"part-{task:05}-lost.parquet")
        yield pa.record_batch({"n": [task]})

    flow = Flow.of_tasks(spark, 2, rows, pa.schema({"n": pa.int64()}))
    assert write_output(flow, tmp_path / "out") == 2
    assert sorted(pd.read_parquet(tmp_path / "out").n) == [0, 1]
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.none() | st.text('a,"\r\n\\ 甲'), st.floats(allow_nan=False, allow_infinity=False)
        )
    )
)
def test_lines_read_back_as_they_were(rows):
    records = [{"title": title, "score": score} for title, score in rows]
    schema = pa.schema({"title": pa.string(), "score": pa.float64()})
    batch = pa.RecordBatch.from_pylist(records, schema)
    cells = csv.reader(io.StringIO(csv_lines(batch).to_pybytes().decode(), newline=""))
    assert [(a, float(b)) for a, b in cells] == [(title or "", score) for title, score in rows]
    found = list(map(json.loads, json_lines(batch).to_pybytes().splitlines()))
    assert [(each.get("title"), each["score"]) for each in found] == rows
    assert all(isinstance(each["score"], float) for each in found)


def test_paths_that_xmf_did_not_write_are_refused(tmp_path):
    publish(tmp_path / "out", "ours")
    check_output(tmp_path / "out")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "out", tmp_path / "out/notes.txt"):
        with pytest.raises(InputError, match="did not write"):
            check_output(path)
    with pytest.raises(InputError, match="not a folder"):
        check_output(tmp_path / "out/notes.txt/below")


def test_a_file_added_during_the_run_is_not_lost(tmp_path):
    publish(tmp_path / "out", "old")
    with pytest.raises(InputError, match="notes"), swap.replacing(tmp_path / "out") as draft:
        draft.mkdir()
        (tmp_path / "out" / "notes").write_text("mine")
    assert (tmp_path / "out" / "notes").read_text() == "mine"


def test_output_is_replaced_where_folders_cannot_be_exchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    publish(tmp_path / "out", "old")
    publish(tmp_path / "out", "new")
    assert (tmp_path / "out" / "part").read_text() == "new"


def test_two_writers_killed_at_any_moment_leave_one_whole_output(tmp_path):
    target, pauses = tmp_path / "out", random.Random(0)
    for _ in range(5):
        commands = [[sys.executable, "-c", REWRITER, str(target), name] for name in "xy"]
        writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
        for writer in writers:
            writer.stdout.readline()
        time.sleep(pauses.uniform(0, 0.1))
        for writer in writers:
            writer.kill()
            writer.communicate()
        assert [writer.returncode for writer in writers] == [-9, -9]
        parts = [part.read_text() for part in target.glob("[abc]-*")]
        assert len(parts) == 3
        assert len(set(parts)) == 1
    publish(target, "rerun")
    assert (target / "part").read_text() == "rerun"
    assert not list(tmp_path.glob("_unfinished*/new"))


def test_parquet_holds_no_id_of_a_row_that_was_left_out(spark, tmp_path):
    ids = pa.array(["leaver", "stayer", None]).dictionary_encode()
    rows, schema = pa.record_batch({"user_id": ids[1:]}), pa.schema({"user_id": pa.string()})
    write_output(Flow.of_tasks(spark, 1, lambda _: [rows], schema), str(tmp_path / "o"), "parquet")
    (part,) = (tmp_path / "o").glob("*.parquet")
    assert pq.read_table(part)["user_id"].to_pylist() == ["stayer", None]
    assert b"leaver" not in part.read_bytes()
