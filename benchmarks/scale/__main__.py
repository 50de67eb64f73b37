"""Past one machine, on the loopback cluster of two one-core workers. The data is synthetic.

python -m benchmarks.scale FOLDER [WORK ...]

`jobs` trains and scores at 1 and 10 times the paper's ratings. `als` races the blocked solver and
Spark ALS on the largest domain. `sweep` measures what one sweep of the default model moves and
takes. The data is written into FOLDER once.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.scale.data import write_data

WORK = ("jobs", "als", "sweep")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", nargs="*", help=f"some of {', '.join(WORK)}; default: all")
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    options = parser.parse_args()
    folders = [write_data(options.folder.resolve(), scale) for scale in options.scales]
    for work in options.work or WORK:
        own = folders if work == "jobs" else folders[-1:]
        subprocess.run([sys.executable, "-m", f"benchmarks.scale.{work}", *own], check=True)


if __name__ == "__main__":
    main()
