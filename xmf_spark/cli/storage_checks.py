"""Storage problems as the command line reports them."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from urllib.parse import unquote

from xmf_spark import errors
from xmf_spark.distributed import s3_settings
from xmf_spark.distributed.startup import prefer_installed_pyspark

_TASK_ERROR = re.compile(
    r"xmf_spark\.errors\.(StorageAccessError|TransientStorageError|SourceChangedError): (.*)"
)
# The other subclasses of FAILED_READ_FILE are about a table's schema.
_JVM_READ_ERROR = re.compile(
    r"\[FAILED_READ_FILE\.(?:FILE_NOT_EXIST|CANNOT_READ_FILE_FOOTER|NO_HINT)\] "
    r"Encountered error while reading file (\S+)\. "
)


def unwrap_storage_error(error: BaseException) -> BaseException:
    """The storage error that failed a Spark job, if one did, or else `error`.

    Only the text of a task's exception reaches the driver.
    """
    if not type(error).__module__.startswith(("py4j", "pyspark")):
        return error
    text = str(error)
    if match := _TASK_ERROR.search(text):
        return getattr(errors, match[1])(match[2])
    if (match := _JVM_READ_ERROR.search(text)) and "OutOfMemoryError" not in text:
        # Imported here, so that --help does not load Arrow.
        from xmf_spark.tables.parquet_pages import find_corrupt_page

        if match[1].startswith("file:") and (corruption := find_corrupt_page(unquote(match[1]))):
            return corruption
        causes = re.findall(r"Caused by: (.*)", text)
        return errors.TransientStorageError(
            f"Spark could not read {match[1]}{f' ({causes[-1]})' if causes else ''}. It may have "
            "changed while the job was reading it. Run the job again."
        )
    return error


def check_s3_locations(locations: Iterable[object], job: str, verbose: bool) -> None:
    """Call before the first request to any of `locations`. Those outside S3 are ignored."""
    s3_settings.check_s3_settings(locations, partial(_load_hadoop_settings, job, verbose))


def _load_hadoop_settings(job: str, verbose: bool) -> Mapping[str, str]:
    prefer_installed_pyspark()
    from pyspark.sql import SparkSession

    from xmf_spark.distributed.session import _connect_to_jvm, is_submitted

    if spark := SparkSession.getActiveSession():
        return s3_settings.read_session_settings(spark)
    # `xmf models` needs no Java. For any other job, the session reuses this JVM.
    if job == "models" and not is_submitted():
        return {}
    return s3_settings.read_jvm_settings(_connect_to_jvm(verbose))
