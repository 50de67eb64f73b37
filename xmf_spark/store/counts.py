"""Word counts on disk, as Arrow files.

A shard is a folder with one block of counts: `words.arrow` (word, total) and `users.arrow`
(user_id, posts, words, counts). For the encoders that learn from word order, `posts.arrow`
(user_id, words) lies beside them. Each write takes a new name, so what a failed task left behind
is never read.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from xmf_spark.disk import path_exists
from xmf_spark.store.files import discard
from xmf_spark.text.counting import CountBlock
from xmf_spark.text.users import Bags

_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


@dataclass(frozen=True)
class Shard:
    path: Path
    entries: int
    """How many (user, word) counts it holds."""
    posts: int

    def totals(self) -> pa.Table:
        return read_table(self.path / "words.arrow")

    def read_bags(self, word_count: int) -> Bags:
        """Bags with a column for each of the `word_count` rows of `totals`."""
        return Bags.from_table(read_table(self.path / "users.arrow"), word_count)

    def bags(self, vocabulary: pa.StringArray) -> Bags:
        words = self.totals()["word"]
        return self.read_bags(len(words)).translated(words, vocabulary)

    def read_digests(self) -> pa.Table | None:
        path = self.path / "digests.arrow"
        return read_table(path) if path_exists(path) else None

    def histories(self) -> pa.Table:
        return read_table(self.path / "posts.arrow")


@contextmanager
def counts_folder(parent: Path) -> Iterator[Path]:
    """Yield a folder for counts that are not kept."""
    folder = parent / "counts"
    folder.mkdir()
    try:
        yield folder
    finally:
        discard(folder)


def write_shard(folder: Path, block: CountBlock) -> Shard:
    path = folder / uuid.uuid4().hex
    path.mkdir()
    counts = block.bags.word_counts
    # SciPy's `sum` would first copy the counts as int64.
    totals = (np.ones(len(block.bags), np.int32) @ counts).astype(np.int64)
    _write(path / "words.arrow", pa.table({"word": block.words, "total": totals}))
    _write(path / "users.arrow", block.bags.to_table())
    if block.digests is not None:
        _write(path / "digests.arrow", block.digests)
    if block.posts is not None:
        authors = block.bags.user_ids.take(block.posts["author"])
        words = block.posts["words"].cast(pa.large_string())
        _write(path / "posts.arrow", pa.table({"user_id": authors, "words": words}))
    return Shard(path, counts.nnz, int(block.bags.post_counts.sum()))


def write_table(folder: Path, table: pa.Table, is_packed: bool = True) -> Path:
    path = folder / f"{uuid.uuid4().hex}.arrow"
    _write(path, table, _PACKED if is_packed else None)
    return path


def read_table(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """Only the `columns` that are asked for come off the disk."""
    with path.open("rb") as file:
        fields = columns and list(map(pa.ipc.open_file(file).schema.get_field_index, columns))
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return pa.ipc.open_file(file, options=options).read_all()


def _write(path: Path, table: pa.Table, options: pa.ipc.IpcWriteOptions | None = _PACKED) -> None:
    with path.open("wb") as file, pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table)
