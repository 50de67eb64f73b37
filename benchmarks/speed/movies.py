"""The ratings and the options that the solver's benchmarks share."""

import argparse
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

DOMAIN = "movie"


def parse_options(description: str | None, repeats: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the output of `xmf sample`")
    parser.add_argument("--repeats", type=int, default=repeats)
    parser.add_argument("--ranks", type=int, nargs="+", default=[5, 32, 64])
    parser.add_argument("--ratings", type=int, help="use only the first so many")
    return parser.parse_args()


def movie_ratings(data: Path, count: int | None = None) -> pa.Table:
    columns, only = ["domain", "user_id", "item_id", "rating"], [("domain", "=", DOMAIN)]
    return pq.read_table(data / "ratings", columns=columns, filters=only)[:count]
