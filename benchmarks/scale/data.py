"""The sample generator's ratings at a multiple of the paper's size, and a few posts each."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from xmf_spark.store.files import whole_folder
from xmf_spark.synthetic.world import World

POSTS_PER_USER = 10
TABLES = ("ratings", "posts", "accounts")
_BLOCKS_PER_FILE = 40


def write_data(parent: Path, scale: float) -> Path:
    folder = parent / f"{scale:g}x"
    if not folder.exists():
        blocks = World(scale).blocks
        lots = [blocks[first : first + _BLOCKS_PER_FILE] for first in blocks[::_BLOCKS_PER_FILE]]
        with whole_folder(folder) as draft, ProcessPoolExecutor() as pool:
            list(pool.map(partial(_write_files, draft, scale), lots))
    return folder


def _write_files(folder: Path, scale: float, blocks: range) -> None:
    world = World(scale, seed=2)
    world.size, world.blocks = replace(world.size, posts_per_user=POSTS_PER_USER), blocks
    tables = {name: world.table(name) for name in TABLES[1:]}
    tables["ratings"] = pa.concat_tables(world.ratings(own.name) for own in world.size.domains)
    for name, table in tables.items():
        (folder / name).mkdir(exist_ok=True)
        pq.write_table(table, folder / name / f"{blocks.start:06}.parquet")
