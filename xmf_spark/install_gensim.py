"""Build gensim from its source distribution, and install it for this Python.

    python -m xmf_spark.install_gensim

gensim has no wheel past Python 3.13. Delete this module when it has one.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

VERSION = "4.4.0"
SHA256 = "a3f5b626da5518e79a479140361c663089fe7998df8ba52d56e1ded71ac5bdf5"
BUILD_TOOLS = """\
  Debian, Ubuntu:  sudo apt install g++ python3-dev
  Fedora, RHEL:    sudo dnf install gcc-c++ python3-devel
  macOS:           xcode-select --install"""


def require_build_tools() -> None:
    # As in setuptools, the environment overrides the compilers that Python was built with.
    commands = [os.environ.get(name) or sysconfig.get_config_var(name) for name in ("CC", "CXX")]
    compilers = [command.split()[0] for command in commands]
    missing = [compiler for compiler in compilers if not shutil.which(compiler)]
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        missing.append("Python.h")
    if missing:
        sys.exit(f"Building gensim needs {' and '.join(missing)}. To install:\n{BUILD_TOOLS}")


def run_pip(*arguments: str | Path) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    if subprocess.run(command).returncode:
        sys.exit("gensim was not installed. Fix the cause above, and run this command again.")


def download_source(directory: Path) -> Path:
    """pip checks the hash before it runs any of the archive's code."""
    requirements = directory / "requirements.txt"
    requirements.write_text(f"gensim=={VERSION} --hash=sha256:{SHA256}\n")
    run_pip("download", "--no-deps", "--no-binary=gensim", "-r", requirements, "-d", directory)
    with tarfile.open(directory / f"gensim-{VERSION}.tar.gz") as archive:
        archive.extractall(directory)
    return directory / f"gensim-{VERSION}"


def patch_source(source: Path) -> None:
    # The C files do not compile on Python 3.14. With one missing, Cython regenerates them all.
    (source / "gensim/models/nmf_pgd.c").unlink()
    # The archive lacks fastss.pyx, which only Levenshtein similarity needs.
    for name, marker in ("setup.py", "fastss"), ("gensim/similarities/__init__.py", "levenshtein"):
        lines = (source / name).read_text("utf-8").splitlines(keepends=True)
        (source / name).write_text("".join(line for line in lines if marker not in line), "utf-8")


def main() -> None:
    require_build_tools()
    print(f"Building gensim {VERSION}, for word2vec and doc2vec. This takes a minute or two.")
    with tempfile.TemporaryDirectory(prefix="xmf-gensim-") as directory:
        source = download_source(Path(directory))
        patch_source(source)
        run_pip("install", source)


if __name__ == "__main__":
    main()
