"""Pack this Python and its packages into one archive, which runs wherever it is unpacked.

A virtual environment only links to its interpreter, so `venv-pack` needs the same Python at the
same path on every executor. This archive holds the interpreter too.
"""

import argparse
import io
import os
import re
import site
import subprocess
import sys
import sysconfig
import tarfile
import uuid
from collections.abc import Iterator
from pathlib import Path

_PYTHON = f"python{sysconfig.get_python_version()}"
_LAUNCHER = f"""#!/bin/sh
root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
export PYTHONHOME="$root" PYTHONNOUSERSITE=1
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$root/packages"
export LD_LIBRARY_PATH="$root/libraries${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
exec "$root/bin/{_PYTHON}" "$@"
"""
_UNUSED_IN_STDLIB = re.compile(
    r"(site-packages|dist-packages|test|idlelib|ensurepip|config-.*|sitecustomize\.py)$"
    r"|lib-dynload/_tkinter|.*\.opt-\d\.pyc$"
)
# Executors have Spark's jars, and get xmf_spark with each run.
_UNUSED_IN_PACKAGES = re.compile(r"(xmf_spark|pip|pyspark/(jars|examples)|torch/(include|test))$")
# The C library must match the system's loader.
_OF_THE_SYSTEM = re.compile(r"lib(c|m|dl|rt|util|pthread|resolv)\.so|ld-")


def pack(output: Path, package_folders: list[Path]) -> None:
    """Write `output`, whose `bin/python` is the Python to run. Earlier folders come first."""
    output.parent.mkdir(parents=True, exist_ok=True)
    draft = output.with_name(f".{output.name}.{uuid.uuid4().hex}")
    try:
        with tarfile.open(
            draft, "w:gz", compresslevel=1, dereference=True, format=tarfile.GNU_FORMAT
        ) as archive:
            launcher = tarfile.TarInfo("bin/python")
            launcher.size, launcher.mode = len(_LAUNCHER), 0o755
            archive.addfile(launcher, io.BytesIO(_LAUNCHER.encode()))
            for name, path in _members(package_folders).items():
                archive.add(path, name)
        draft.replace(output)
    finally:
        draft.unlink(missing_ok=True)


def _members(package_folders: list[Path]) -> dict[str, Path]:
    interpreter = Path(sys.executable).resolve()
    stdlib = Path(sysconfig.get_path("stdlib"))
    members = dict(_files(stdlib, f"{sys.platlibdir}/{_PYTHON}", _UNUSED_IN_STDLIB))
    binaries = [interpreter, *(path for path in members.values() if path.suffix == ".so")]
    members[f"bin/{_PYTHON}"] = interpreter
    members |= {f"libraries/{path.name}": path for path in _linked_libraries(binaries)}
    for folder in reversed(package_folders):
        members |= _files(folder, "packages", _UNUSED_IN_PACKAGES)
    return members


def _files(root: Path, prefix: str, unused: re.Pattern[str]) -> Iterator[tuple[str, Path]]:
    for parent, folders, names in os.walk(root, followlinks=True):
        place = Path(parent).relative_to(root)
        folders[:] = [name for name in folders if not unused.match(str(place / name))]
        for name in (place / name for name in names):
            if (root / name).is_file() and not unused.match(str(name)):
                yield f"{prefix}/{name}", root / name


def _linked_libraries(binaries: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    paths = map(Path, re.findall(r"=> (/.+) \(0x", listing))
    return {path for path in paths if not _OF_THE_SYSTEM.match(path.name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the archive to write, named *.tar.gz")
    output = parser.parse_args().output
    if not output.name.endswith(".tar.gz") or output.is_dir():
        parser.error(f"{output}: Spark unpacks by the name, so name a file that ends in .tar.gz.")
    if sys.platform != "linux":
        parser.error("pack on Linux, on the same kind of processor as the executors have.")
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    pack(output, [Path(folder) for folder in sys.path if folder in installed])
    print(f"Packed {_PYTHON} and its packages in {output}: {output.stat().st_size / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main()
