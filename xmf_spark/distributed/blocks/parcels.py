"""Objects handed between processes, with their arrays in a file that is mapped rather than read.

A task then touches only the rows that it needs, the workers of a machine share one copy, and no
array crosses a JVM's heap. The pickle itself goes by Spark, so no stored file is ever run as code.
"""

import io
import mmap
import pickle
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.cloudpickle import CloudPickler

from xmf_spark.disk import local_copy

# Arrays that come to less than this travel inside the pickle.
_LEAST_FILE_BYTES = 200_000
_ALIGNMENT = 64


@dataclass(frozen=True)
class Parcel[Content]:
    skeleton: bytes
    path: Path | None = None
    spans: tuple[tuple[int, int], ...] = ()
    is_kept: bool = False

    def open(self) -> Content:
        """Changes to the result stay in this process."""
        if self.path is None:
            return pickle.loads(self.skeleton)
        with local_copy(self.path, self.is_kept) as local, local.open("rb") as file:
            view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.skeleton, buffers=(view[first:end] for first, end in self.spans))


def pack[Content](content: Content, folder: Path, is_kept: bool = False) -> Parcel[Content]:
    """One that `is_kept` is opened in many jobs, and has a file however small it is.

    Each call takes a new name, so what a killed task left behind is never read.
    """
    buffers: list[pickle.PickleBuffer] = []
    skeleton = _pickled(content, buffer_callback=buffers.append)
    if sum(buffer.raw().nbytes for buffer in buffers) < (1 if is_kept else _LEAST_FILE_BYTES):
        return Parcel(_pickled(content))
    path, spans, end = folder / uuid.uuid4().hex, [], 0
    with path.open("wb") as file:
        for buffer in buffers:
            first = end + file.write(bytes(-end % _ALIGNMENT))
            end = first + file.write(buffer.raw())
            spans.append((first, end))
    return Parcel(skeleton, path, tuple(spans), is_kept)


class _Pickler(CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy would write a strided view into the pickle.
        if type(value) is np.ndarray and not value.flags.forc:
            return value.copy().__reduce_ex__(5)
        return super().reducer_override(value)


def _pickled(content: object, **options: Any) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, protocol=5, **options).dump(content)
    return stream.getvalue()
