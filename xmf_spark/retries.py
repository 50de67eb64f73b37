"""Classification of storage failures, and retries of the transient ones."""

import errno
import random
import re
import time
from collections.abc import Callable

from xmf_spark.errors import StorageAccessError, TransientStorageError, XmfError

# Spark's local master never retries a task, so these are the only retries that it gets.
MAX_ATTEMPTS = 6
FIRST_DELAY_SECONDS = 0.5
_RETRYABLE_CLIENT_STATUSES = (408, 429)
_PERMANENT_TYPES = (
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
    ImportError,
    NotImplementedError,
    TypeError,
    ValueError,
)
_PERMANENT_ERRNOS = (errno.ELOOP, errno.ENAMETOOLONG, errno.EROFS)
# gcsfs, pyarrow and botocore give these configuration errors no common type.
_PERMANENT_MESSAGE = re.compile(
    "Forbidden|Unable to load lib|HDFS connection failed|Unable to locate credentials"
    "|Partial credentials|The config profile|Parameter validation failed"
)


def call_with_retries[Result](operation: Callable[[], Result], failure_prefix: str) -> Result:
    """Return `operation()`, retrying transient failures with exponential backoff.

    Raises FileNotFoundError for a missing path, StorageAccessError for any other permanent
    failure, and TransientStorageError after MAX_ATTEMPTS. The last two start with `failure_prefix`.
    """
    attempt_count = 0
    while True:
        try:
            return operation()
        except XmfError, TransientStorageError, MemoryError:
            raise
        except Exception as error:  # Each fsspec driver has its own exception types.
            attempt_count += 1
            message = f"{failure_prefix}: {describe_error(error)}."
            if not is_transient(error):
                if _is_not_found(error):
                    raise FileNotFoundError(message) from None
                raise StorageAccessError(message) from None
            if attempt_count == MAX_ATTEMPTS:
                raise TransientStorageError(
                    f"{message} {MAX_ATTEMPTS} attempts failed. Run the job again."
                ) from None
        time.sleep(FIRST_DELAY_SECONDS * 2 ** (attempt_count - 1) * random.uniform(0.75, 1.25))


def is_transient(error: BaseException) -> bool:
    """Whether a later attempt may succeed. An unknown error counts as transient."""
    error = _unwrap_error(error)
    if status := _get_http_status(error):
        return status >= 500 or status in _RETRYABLE_CLIENT_STATUSES
    return not (
        isinstance(error, _PERMANENT_TYPES)
        or getattr(error, "errno", None) in _PERMANENT_ERRNOS
        or _PERMANENT_MESSAGE.match(str(error))
    )


def describe_error(error: BaseException) -> str:
    """The first line of the error's message, without a final period."""
    error = _unwrap_error(error)
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


def _is_not_found(error: BaseException) -> bool:
    error = _unwrap_error(error)
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    return is_missing or _get_http_status(error) in (404, 410)


def _unwrap_error(error: BaseException) -> BaseException:
    # fsspec's HTTP driver raises FileNotFoundError for every failure, even a timeout.
    cause = error.__cause__
    is_http = isinstance(error, FileNotFoundError) and str(error).startswith("http")
    return cause if cause and is_http else error


def _get_http_status(error: BaseException) -> int | None:
    """The error status of an aiohttp, gcsfs or Azure exception. s3fs translates its own."""
    values = (getattr(error, name, None) for name in ("status", "status_code", "code"))
    status = next((value for value in values if isinstance(value, int)), 0)
    return status if status >= 400 else None
