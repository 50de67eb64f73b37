import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from xmf_spark.distributed.packing import pack
from xmf_spark.distributed.session import cluster_defaults
from xmf_spark.distributed.shipping import environment_settings
from xmf_spark.errors import InputError

PACKAGE = Path(__file__).parents[2] / "xmf_spark"
LOADED = """
import ctypes, sqlite3, ssl, sys, wanted
print(*(getattr(module, "__file__", None) or "" for module in list(sys.modules.values())))
print(open("/proc/self/maps").read())
"""
KERNEL = """
from xmf_spark.kernels.probe import twice
assert twice(1) == 2
print(len(twice.stats.cache_hits))
"""
PROBE = """
from xmf_spark.kernels.compiling import compiled
@compiled()
def twice(value):
    return 2 * value
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Packing is for Linux.")
def test_a_packed_python_needs_nothing_from_where_it_was_packed(tmp_path):
    for name in ("wanted", "xmf_spark"):
        (tmp_path / "site" / name).mkdir(parents=True)
        (tmp_path / "site" / name / "__init__.py").touch()
    pack(tmp_path / "packed.tar.gz", [tmp_path / "site"])
    moved = tmp_path / "with space"
    moved.mkdir()
    subprocess.run(["tar", "xf", "../packed.tar.gz"], cwd=moved, check=True)
    command = ["./with space/bin/python", "-c", LOADED]
    loaded = subprocess.check_output(command, cwd=tmp_path, env={"PATH": os.defpath}, text=True)
    assert f"{moved}/packages/wanted/__init__.py" in loaded
    outside = [word for word in loaded.replace(str(moved), "own").split() if word.startswith("/")]
    assert not [path for path in outside if "python" in path or "libssl" in path]
    assert not (moved / "packages/xmf_spark").exists()


@pytest.mark.parametrize(
    ("master", "key"), [("yarn", "spark.yarn.dist.archives"), ("k8s://host", "spark.archives")]
)
def test_the_environment_joins_the_users_own_archives(master, key):
    given = {"spark.master": master, key: "own.zip", "spark.xmf.environment": "hdfs:///e.tar.gz"}
    assert environment_settings(given) == {
        key: "own.zip,hdfs:///e.tar.gz#xmf-environment",
        "spark.pyspark.python": "./xmf-environment/bin/python",
    }


def test_a_chosen_python_beats_the_checkouts_archive(monkeypatch):
    monkeypatch.setenv("XMF_ENVIRONMENT", "missing.tar.gz")
    assert environment_settings({"spark.master": "yarn", "spark.pyspark.python": "own"}) == {}
    with pytest.raises(InputError, match=r"there is no /.*missing\.tar\.gz"):
        environment_settings({"spark.master": "yarn"})


def test_a_container_has_room_for_the_python_of_each_task():
    given = {"spark.master": "yarn", "spark.executor.cores": "6", "spark.task.cpus": "2"}
    assert cluster_defaults(given)["spark.executor.minMemoryOverhead"] == "6144m"


def test_kernels_are_compiled_again_only_when_their_source_changes(tmp_path):
    def hits(place, comment=""):
        kernels = tmp_path / place / "xmf_spark/kernels"
        kernels.mkdir(parents=True)
        shutil.copy(PACKAGE / "kernels/compiling.py", kernels)
        (kernels / "probe.py").write_text(PROBE)
        (kernels / "__init__.py").write_text(comment)
        (kernels.parent / "__init__.py").touch()
        # Nothing can be written in an archive, nor in this home.
        archive = shutil.make_archive(str(tmp_path / place), "zip", tmp_path / place)
        environment = {"PYTHONPATH": archive, "HOME": os.devnull, "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-c", KERNEL]
        return int(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert [hits("first"), hits("moved"), hits("edited", "# In another file.")] == [0, 1, 0]


def test_kernels_are_never_taken_from_a_folder_that_others_can_write(tmp_path, monkeypatch):
    from xmf_spark.kernels.compiling import cache_folder

    name = f"xmf-kernels-{os.getuid()}"
    (tmp_path / "open" / name).mkdir(parents=True)
    (tmp_path / "open" / name).chmod(0o777)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "open"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    assert cache_folder.__wrapped__() == tmp_path / "own" / name
