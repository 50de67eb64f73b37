"""Saving in Spark's layout: JSON in `metadata`, files in `data`."""

from functools import partial
from pathlib import Path
from typing import Any, Self

from pyspark.ml.util import (
    DefaultParamsReader,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)

from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.ml.places import place_at
from xmf_spark.ml.scratch import scratch_of
from xmf_spark.store.files import check_format
from xmf_spark.store.seals import damage
from xmf_spark.store.versions import FORMAT


class Saveable(MLWritable, MLReadable):
    def _to_saved(self) -> tuple[dict[str, Any], Path | None]:
        """What there is to save besides the Params: JSON, and perhaps a sealed folder."""
        raise NotImplementedError

    @classmethod
    def _from_saved(cls, state: dict[str, Any], folder: Path | None) -> Self:
        raise NotImplementedError

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)


class _Writer(MLWriter):
    def __init__(self, instance: Any) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str) -> None:
        if self.shouldOverwrite:
            place_at(self.sparkSession, str(path)).remove()
        self.saveImpl(path)

    def saveImpl(self, path: str) -> None:
        place = place_at(self.sparkSession, str(path))
        if place.exists():
            raise FileExistsError(f"{path} exists. To replace it: write().overwrite().save(path).")
        state, folder = self._instance._to_saved()
        if folder:
            place.put_data(folder)
        # Last, so that a save that was cut short can't be loaded.
        own = {"format": FORMAT, "has_data": folder is not None, **state}
        place.put_metadata(self._instance, {"xmf": own})


class _Reader(MLReader):
    def __init__(self, kind: Any) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        metadata = place_at(self.sparkSession, str(path)).metadata()
        if metadata["class"].rpartition(".")[2] != self._kind.__name__:
            raise InputError(f"{path} holds a {metadata['class']}, not {self._kind.__name__}.")
        state = metadata["xmf"]
        check_format(Path(path), state["format"], FORMAT)
        instance = self._kind._from_saved(state, self._fetch(path) if state["has_data"] else None)
        instance._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(instance, metadata)
        return instance

    def _fetch(self, path: str) -> Path:
        """A copy that tasks can open, and that outlasts a save over `path`."""
        spark = self.sparkSession
        folder = scratch_of(spark).new_path()
        place_at(spark, str(path)).get_data(folder)
        if how := damage(folder, spread=partial(run_tasks, spark)):
            raise InputError(f"{path} is damaged ({how}). Fit and save the model again.")
        return folder
