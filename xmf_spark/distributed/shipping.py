"""Getting this code, and a Python for it, to a cluster's executors.

The code is small, and goes with every run. The packed environment holds none of it, so it needs
packing again only when a package changes.
"""

import hashlib
import os
import zipfile
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from pyspark import SparkContext

from xmf_spark.disk import folder_until_exit
from xmf_spark.errors import InputError

ENVIRONMENT = "spark.xmf.environment"
# The daemon starts before a task's code is on the path, so it travels as a file of its own.
DAEMON = "xmf_daemon"
_UNPACKED = "xmf-environment"


def environment_settings(given: Mapping[str, str]) -> dict[str, str]:
    """What `--archives` and the choice of Python would set for the packed environment, if any."""
    archive = given.get(ENVIRONMENT)
    if archive is None and "spark.pyspark.python" not in given:
        # spark-submit.sh names the checkout's archive here.
        archive = os.environ.get("XMF_ENVIRONMENT")
    if not archive:
        return {}
    if ":/" not in archive:
        path = Path(archive).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"{ENVIRONMENT}: there is no {path}. Build it with pack.sh.")
        archive = path.as_uri()
    key = "spark.yarn.dist.archives" if given["spark.master"] == "yarn" else "spark.archives"
    return {
        key: ",".join(filter(None, [given.get(key), f"{archive}#{_UNPACKED}"])),
        "spark.pyspark.python": f"./{_UNPACKED}/bin/python",
    }


def ship_code(context: SparkContext) -> None:
    """Put this package ahead of any other copy that the executors have."""
    context.addPyFile(str(_parcel()))


def ship_daemon(context: SparkContext) -> None:
    context.addFile(str(_parcel().with_name(f"{DAEMON}.py")))


def code_name() -> str:
    """The name of the shipped archive, which changes with its content."""
    return _parcel().name


@cache
def _parcel() -> Path:
    """Executors fetch it from this path whenever they start, so it stays until the end."""
    folder = folder_until_exit("xmf-code-")
    contents = dict(_contents(files("xmf_spark"), "xmf_spark"))
    (folder / f"{DAEMON}.py").write_bytes(contents["xmf_spark/distributed/startup.py"])
    digest = hashlib.sha256(repr(contents).encode()).hexdigest()[:16]
    path = folder / f"xmf_spark-{digest}.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def _contents(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for child in sorted(folder.iterdir(), key=lambda child: child.name):
        if child.is_file():
            yield f"{prefix}/{child.name}", child.read_bytes()
        elif child.is_dir() and child.name != "__pycache__":
            yield from _contents(child, f"{prefix}/{child.name}")
