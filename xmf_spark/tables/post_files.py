"""Post files read for a cache: a row's fate here depends on its own file alone.

Duplicates and accounts, which depend on other files, are left to the cache's reader.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables.bad_rows import BadRow, bad_rows_in, first_bad_rows
from xmf_spark.tables.checks import Checked
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.pieces import Piece, read_piece
from xmf_spark.tables.reader import posts_reading
from xmf_spark.tables.scan import FILE_COST_BYTES, Origin, flow_of_pieces, pieces_of
from xmf_spark.tables.source_file import SourceFile
from xmf_spark.tables.values import FILE, LINE

# How many rows each file has for each reason; None stands for the good ones.
FileTally = Counter[tuple[str, str | None]]

_LINES_KEPT_TOGETHER = 512
# Reading is about this many times as quick as segmenting.
_MOST_SHARERS = 8
_NAME = np.dtype([("check", "<i8"), ("hash", "<u4")])


@dataclass(frozen=True)
class Portion:
    """A piece, or if `sharers` tasks each read it, the runs of lines that are one task's turn."""

    piece: Piece
    size: int
    turn: int = 0
    sharers: int = 1


class PostFiles:
    def __init__(self, files: Sequence[SourceFile], inputs: InputSettings) -> None:
        self.reading = posts_reading(inputs)
        pieces = pieces_of(files, self.reading)
        self._origin = Origin(name=str(inputs.posts), files=files, pieces=pieces)
        self.size = self._origin.size + FILE_COST_BYTES * len(files)

    def portions(self, task_count: int) -> list[Portion]:
        """All rows, in portions that are no larger than a task's share if that can be helped."""
        pieces = self._origin.pieces
        piece_counts = Counter(piece.file.path for piece in pieces)
        portions = []
        for piece in pieces:
            size = (piece.file.size + FILE_COST_BYTES) // piece_counts[piece.file.path]
            sharers = min(max(round(size * task_count / self.size), 1), _MOST_SHARERS)
            portions += [Portion(piece, size // sharers, turn, sharers) for turn in range(sharers)]
        return portions

    def bad_rows(self, spark: SparkSession, count: int) -> list[BadRow]:
        """The first `count`."""
        scanned = flow_of_pieces(spark, self._origin.pieces, self.reading)
        bad = bad_rows_in(scanned, count, self.reading)
        return first_bad_rows(bad, count, self._origin, self.reading)


def good_posts(portion: Portion, reading: Reading, tally: FileTally) -> Iterator[pa.RecordBatch]:
    """file, line, user_id, text, hash and check. All rows go into `tally`.

    The last two are 32 and 64 bits of hash that name a post, or null if it has no id.
    """
    path = portion.piece.file.path
    for batch in read_piece(portion.piece, reading):
        if portion.sharers > 1:
            runs = batch[LINE].to_numpy() // _LINES_KEPT_TOGETHER
            batch = batch.filter(runs % portion.sharers == portion.turn)
        checked = Checked(batch, reading)
        good = checked.good_rows()
        tally[path, None] += len(good)
        tally.update({(path, why): rows.true_count for why, rows in checked.left_out.items()})
        columns = {"file": good[FILE], "line": good[LINE]}
        columns |= {"user_id": good["user_id"], "text": good["text"]}
        yield pa.record_batch(columns | hash_post_ids(good["user_id"], good["post_id"]))


def hash_post_ids(user_ids: pa.Array, post_ids: pa.Array) -> dict[str, pa.Array]:
    # No UTF-8 text holds the byte between them.
    ids = (user_ids.cast(pa.binary()), post_ids.cast(pa.binary()))
    keys = pc.binary_join_element_wise(*ids, b"\xff").drop_null().to_numpy(zero_copy_only=False)
    digests = b"".join([blake2b(key, digest_size=_NAME.itemsize).digest() for key in keys])
    has_id = post_ids.is_valid().to_numpy(zero_copy_only=False)
    names = np.zeros(len(has_id), _NAME)
    names[has_id] = np.frombuffer(digests, _NAME)
    return {part: pa.array(names[part].copy(), mask=~has_id) for part in ("hash", "check")}
