"""Reads files as a task does, without Spark."""

from xmf_spark.tables.kinds import kind_named
from xmf_spark.tables.layout import Reading, inspect_file
from xmf_spark.tables.listing import list_files
from xmf_spark.tables.pieces import read_piece, split_file


def parse(path, kind="ratings", columns=None, piece_bytes=2**30, rating_scale=None, **options):
    reading = Reading(
        kind_named(kind, {kind: columns or {}}, rating_scale), domain="film", **options
    )
    return [
        row
        for file in list_files(str(path))
        for piece in split_file(file, inspect_file(file, reading), piece_bytes)
        for batch in read_piece(piece, reading)
        for row in batch.to_pylist()
    ]


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def cells(rows, *names):
    names = names or ("user_id", "item_id", "rating")
    return [tuple(row[name] for name in names) for row in rows if not row["_problem"]]


def problems(rows):
    return {row["_line"]: row["_problem"] for row in rows if row["_problem"]}
