"""CPUs, GPUs and address space."""

import subprocess
import sys

import pytest
import torch

from tests.evaluation import town
from tests.workflows.jobs import refusal, run, saved
from xmf_spark.cores import count_task_slots
from xmf_spark.distributed.session import cluster_defaults
from xmf_spark.errors import InputError
from xmf_spark.text.device import select_device

LIMITED_IMPORT = """
import mmap, resource
from xmf_spark.distributed.task_resources import explain_address_space_limit
resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
with explain_address_space_limit():
    mmap.mmap(-1, 2**34)
"""


@pytest.mark.parametrize(
    ("cores", "cpus", "expected"),
    [(4, None, 4), (4, "0.5", 8), (1, "0.1", 10), (4, "1.5", 2), (6, " 2.0", 3), (1, "2", 1)],
)
def test_task_slots_follow_fractional_cpus(cores, cpus, expected):
    assert count_task_slots(cores, cpus) == expected


def test_a_container_has_memory_for_each_fractional_task():
    given = {"spark.master": "yarn", "spark.executor.cores": "2", "spark.task.cpus": "0.5"}
    assert cluster_defaults(given)["spark.executor.minMemoryOverhead"] == "8192m"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_an_address_space_limit_is_named_as_the_cause():
    result = subprocess.run([sys.executable, "-c", LIMITED_IMPORT], capture_output=True, text=True)
    assert "8.0 GB of address space" in result.stderr
    assert "spark.executor.memoryOverhead" in result.stderr


@pytest.fixture
def fake_gpus(monkeypatch):
    """GPU 0 has no kernels in this build of torch, and the others have."""

    def allocate(size, device):
        if device.index == 0:
            raise RuntimeError("CUDA error: no kernel image is available\nDetails")
        return torch.zeros(size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", allocate)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_the_assigned_gpu_is_selected(fake_gpus, monkeypatch):
    assert select_device("auto", "3") == torch.device("cuda:3")
    assert select_device("cpu", "3") == torch.device("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert select_device("cuda", "3") == torch.device("cuda:1")


def test_a_gpu_without_kernels_is_skipped_unless_it_was_requested(fake_gpus):
    assert select_device("auto") == torch.device("cpu")
    with pytest.raises(InputError, match=r"no kernel image is available\. Use --device auto"):
        select_device("cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="It needs a machine without a GPU.")
def test_the_device_reaches_the_task_and_is_not_stored(spark, tmp_path, capsys):
    options = {"posts": saved(town.posts(), tmp_path / "p.parquet"), "store": tmp_path / "store"}
    assert "--device cuda" in refusal("embed", capsys, device="cuda", **options)
    for device in ("cpu", "auto"):
        run("embed", tmp_path, device=device, **options)
    (record,) = options["store"].glob("encoders/*/encoder.json")
    assert '"device":' not in record.read_text()
