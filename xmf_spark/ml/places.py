"""Where a model is saved: on one of Spark's file systems, or else on one of fsspec's."""

import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter
from pyspark.sql import SparkSession

from xmf_spark import remote
from xmf_spark.disk import entries, is_remote, path_at, path_exists
from xmf_spark.distributed.s3_settings import check_s3_settings, read_session_settings
from xmf_spark.distributed.tasks import run_tasks
from xmf_spark.errors import InputError
from xmf_spark.store.bulk import copy_folder
from xmf_spark.store.files import read_json, whole_file


class SparkPlace:
    """Resolved as Spark resolves it, so that a pipeline's stages lie with the pipeline."""

    def __init__(self, spark: SparkSession, location: str) -> None:
        self._spark, self._location = spark, location
        self._path = self._hadoop_path(location)
        settings = spark._jsparkSession.sessionState().newHadoopConf()
        self._system = self._path.getFileSystem(settings)
        self._data = self._system.makeQualified(self._path.suffix("/data"))
        self._spread = partial(run_tasks, spark)
        uri = self._data.toUri()
        self._mounted = Path(uri.getPath()) if uri.getScheme() == "file" else None

    def exists(self) -> bool:
        return self._system.exists(self._path)

    def remove(self) -> None:
        self._system.delete(self._path, True)

    def put_metadata(self, instance: Any, extra: dict[str, Any]) -> None:
        DefaultParamsWriter.saveMetadata(instance, self._location, self._spark, extra)

    def metadata(self) -> dict[str, Any]:
        return DefaultParamsReader.loadMetadata(self._location, self._spark)

    def put_data(self, folder: Path) -> None:
        if self._mounted:
            copy_folder(folder, self._mounted, self._spread)
        elif not is_remote(folder):
            self._system.copyFromLocalFile(self._hadoop_path(f"file://{folder}"), self._data)
        else:
            with tempfile.TemporaryDirectory() as between:
                copy_folder(folder, Path(between))
                self.put_data(Path(between))

    def get_data(self, folder: Path) -> None:
        if self._mounted:
            copy_folder(self._mounted, folder, self._spread)
        elif is_remote(folder):
            with tempfile.TemporaryDirectory() as between:
                self.get_data(Path(between) / "data")
                copy_folder(Path(between) / "data", folder)
        elif self._system.exists(self._data):
            keep_source, without_crc_files = True, True
            copy = self._hadoop_path(f"file://{folder}")
            self._system.copyToLocalFile(not keep_source, self._data, copy, without_crc_files)

    def _hadoop_path(self, location: str) -> Any:
        jvm: Any = self._spark._jvm
        return jvm.org.apache.hadoop.fs.Path(location)


class FsspecPlace:
    def __init__(self, spark: SparkSession, location: str) -> None:
        check_s3_settings([location], partial(read_session_settings, spark))
        self._spark, self._folder = spark, path_at(location)
        self._spread = partial(run_tasks, spark)
        if not self._folder.name:
            raise InputError(f"{location} can't hold a model. Name a folder inside it.")
        remote.check_access(self._folder)

    def exists(self) -> bool:
        return path_exists(self._folder)

    def remove(self) -> None:
        # First, so that what a kill leaves can't be loaded.
        remote.remove(self._folder / "metadata")
        remote.remove(self._folder)

    def put_metadata(self, instance: Any, extra: dict[str, Any]) -> None:
        line = DefaultParamsWriter._get_metadata_to_save(instance, self._spark, extra)
        with whole_file(self._folder / "metadata" / "part-00000") as draft:
            draft.write_text(line + "\n", "utf-8")

    def metadata(self) -> dict[str, Any]:
        for part in entries(self._folder / "metadata"):
            if part.name.startswith("part-"):
                return read_json(part)
        raise InputError(f"{self._folder} holds no saved model.")

    def put_data(self, folder: Path) -> None:
        copy_folder(folder, self._folder / "data", self._spread)

    def get_data(self, folder: Path) -> None:
        copy_folder(self._folder / "data", folder, self._spread)


def place_at(spark: SparkSession, location: str) -> SparkPlace | FsspecPlace:
    try:
        return SparkPlace(spark, location)
    except Py4JJavaError as error:
        if not re.search("UnsupportedFileSystem|ClassNotFound", str(error)):
            raise
    return FsspecPlace(spark, location)
