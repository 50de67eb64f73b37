"""The device on which torch trains."""

import os
import warnings

import torch

from xmf_spark.errors import InputError


def select_device(requested: str, gpu_address: str | None = None) -> torch.device:
    """Return the device for `requested`: auto, cpu or cuda.

    `gpu_address` is the index or UUID of the GPU that Spark assigned. Default: the first GPU.
    """
    if requested == "cpu":
        return torch.device("cpu")
    # Spark's discovery script numbers GPUs as nvidia-smi does, and CUDA by default does not.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    try:
        with warnings.catch_warnings():
            # torch also warns of an unsupported GPU or driver, which is handled below.
            warnings.filterwarnings("ignore", category=UserWarning, module=r"torch\.cuda")
            if not torch.cuda.is_available():
                raise RuntimeError("no GPU is visible, or this build has no CUDA support")
            device = torch.device("cuda", _find_gpu_index(gpu_address))
            # A GPU for which this build has no kernels is available, and fails only in use.
            torch.ones(1, device=device).tanh().item()
        return device
    except RuntimeError as error:
        if requested == "auto":
            return torch.device("cpu")
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"--device cuda: torch {torch.__version__} can't train on the executor's GPU: {cause}. "
            "Use --device auto or cpu, or install a build of torch that supports the GPU."
        ) from None


def _find_gpu_index(address: str | None) -> int:
    """Return torch's index, which counts only the GPUs in CUDA_VISIBLE_DEVICES."""
    if address is None:
        return 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "").split(",")
    if address in visible:
        return visible.index(address)
    if address.isdecimal():
        return int(address)
    for index in range(torch.cuda.device_count()):
        if address.endswith(str(torch.cuda.get_device_properties(index).uuid)):
            return index
    raise RuntimeError(f"Spark assigned the GPU {address}, which is not visible")
