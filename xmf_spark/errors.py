"""Failures that are the user's to fix, each with its exit status."""

from xmf_spark.escaping import escape_lines


class XmfError(Exception):
    """A failure whose message is all that the user needs: no stack trace is shown."""

    exit_status = 1

    def __str__(self) -> str:
        """Messages quote users' values, so characters that a terminal would execute are escaped."""
        return escape_lines(super().__str__())


class InputError(XmfError):
    """Bad options or input. The message says where, what, and what to do."""

    exit_status = 2


class EmptyTableError(InputError):
    """A table has no rows to use."""


class DiagnosticError(XmfError):
    """A failure whose message quotes Java or the executors, and is printed on several lines."""


class SetupError(DiagnosticError, InputError):
    """Spark or the executors are misconfigured."""


class NewerFormatError(InputError):
    """Something stored was written by a later release. It is not damaged, and is never removed."""


class QualityError(XmfError):
    """A new model failed its quality check. It is kept, and not published."""

    exit_status = 3


class StorageAccessError(InputError, OSError):
    """Storage refused a request and would refuse it again, as for a missing permission."""


class TransientStorageError(OSError):
    """A storage failure that a later attempt may not have. Its exit status is 1.

    It is not an XmfError, so that it fails its task and Spark retries the task.
    """


class SourceChangedError(TransientStorageError):
    """An input changed between its listing and the end of its reading."""
