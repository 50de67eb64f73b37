"""`train` again after 1% more posts have come, against the first night's `read` and `tokenize`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from benchmarks.speed.commands import Run, first_files, row_count, train

NEW_SHARE = 0.01


def add_posts(data: Path, posts: Path) -> int:
    """A file of posts with new ids, by people drawn from all accounts. Their texts are reused."""
    count = round(NEW_SHARE * row_count(posts))
    people = pq.read_table(data / "accounts")["social_id"]
    new = {
        "user_id": people.take(np.random.default_rng(0).integers(len(people), size=count)),
        "post_id": [f"new{number}" for number in range(count)],
        "text": ds.dataset(posts).head(count, columns=["text"])["text"],
    }
    pq.write_table(pa.table(new), posts / "second-night.parquet")
    return count


def compare(data: Path, folder: Path, first: Run) -> None:
    """`first` trained in `folder`, on the posts there."""
    count = add_posts(data, folder / "posts")
    second = train(data, folder)
    before, after = (run.stages["read"] + run.stages["tokenize"] for run in (first, second))
    print(f"A second night with {count:,} new posts\n  {'train':<14}{second}")
    print(
        f"  read + tokenize: {before:.1f} s, then {after:.1f} s  {before / after:.1f}x", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the output of `xmf sample`")
    parser.add_argument("--share", type=float, default=1.0, help="of the posts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        first_files(options.data / "posts", options.share, folder / "posts")
        compare(options.data, folder, train(options.data, folder))


if __name__ == "__main__":
    main()
