"""The resources that Spark has given to the running task."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import TaskContext

from xmf_spark.errors import InputError


def get_assigned_gpu() -> str | None:
    """Return the address of the task's first GPU, or None if Spark assigned none."""
    task = TaskContext.get()
    gpus = task.resources().get("gpu") if task else None
    return gpus.addresses[0] if gpus and gpus.addresses else None


@contextmanager
def explain_address_space_limit() -> Iterator[None]:
    """Turn a failed import of torch under RLIMIT_AS into an InputError that gives the fix.

    Only workers that xmf-spark's daemon did not start, such as a notebook's, have Spark's limit.
    """
    try:
        yield
    except (ImportError, OSError, MemoryError) as error:
        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        if limit == resource.RLIM_INFINITY or isinstance(error, ModuleNotFoundError):
            raise
        raise InputError(
            f"torch can't be loaded in {limit / 2**30:.1f} GB of address space ({error}). "
            "spark.executor.pyspark.memory and `ulimit -v` limit address space, not resident "
            "memory. Remove the limit, and set spark.executor.memoryOverhead instead."
        ) from None
