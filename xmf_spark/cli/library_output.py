"""The two known messages of libraries that a job's users cannot act on."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def filter_library_output(verbose: bool) -> Iterator[None]:
    """Hide each by its text or its origin. With `verbose`, py4j's log stays."""
    with warnings.catch_warnings(), ExitStack() as stack:
        # The jobs exchange Arrow batches with Spark, and never use its pandas conversion.
        warnings.filterwarnings(
            "ignore", "PySpark does not yet fully support pandas", FutureWarning
        )
        if not verbose:
            for name in ("root", "py4j.clientserver", "py4j.java_gateway"):
                logger = logging.getLogger(name)
                logger.addFilter(_is_not_py4j_traceback)
                stack.callback(logger.removeFilter, _is_not_py4j_traceback)
        yield


def _is_not_py4j_traceback(record: logging.LogRecord) -> bool:
    """py4j logs a lost JVM, or Ctrl-C, and also raises it, which the job then reports."""
    return not (record.exc_info and Path(record.pathname).parent.name == "py4j")
