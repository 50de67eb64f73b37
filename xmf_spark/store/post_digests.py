"""The digests of an encoder's posts, in its `posts` directory. Earlier releases stored none."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xmf_spark.disk import entries
from xmf_spark.store.files import whole_file


def write_digest_part(encoder_directory: Path, part_index: int, digests: pa.Table) -> None:
    with whole_file(encoder_directory / "posts" / f"part-{part_index:05}.parquet") as draft:
        # Without Arrow's schema, a reader gets user_id as plain strings.
        pq.write_table(
            digests, draft, use_dictionary=["user_id"], write_statistics=False, store_schema=False
        )


def list_digest_parts(encoder_directory: Path) -> list[Path]:
    return [path for path in entries(encoder_directory / "posts") if path.match("part-*.parquet")]


def read_digest_part(part: Path) -> pa.Table:
    with part.open("rb") as file:
        return pq.ParquetFile(file).read()
