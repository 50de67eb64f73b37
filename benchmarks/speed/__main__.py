"""xmf-spark beside its peers, on synthetic data that the `sample` job wrote.

python -m benchmarks.speed DATA [WORK ...]

Each work runs in a process of its own. For its options, run it alone:
python -m benchmarks.speed.WORK --help

`full_size` includes `words`, `second_night` and `autoencoder`, which can also be run alone.
"""

import argparse
import subprocess
import sys

WORK = ("sweeps", "to_rmse", "scoring", "full_size", "wide")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the output of `xmf sample --scale paper`")
    parser.add_argument("work", nargs="*", help=f"some of {', '.join(WORK)}; default: all")
    options = parser.parse_args()
    for work in options.work or WORK:
        subprocess.run([sys.executable, "-m", f"benchmarks.speed.{work}", options.data], check=True)


if __name__ == "__main__":
    main()
