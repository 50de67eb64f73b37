"""A seekable byte stream that survives transient storage failures."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from xmf_spark.errors import SourceChangedError
from xmf_spark.retries import call_with_retries


class RetryingReader(io.RawIOBase):
    """The first `size` bytes of the file that `open_file` opens, again after each failure."""

    def __init__(self, open_file: Callable[[], IO[bytes]], size: int, location: str) -> None:
        self._open_file, self._size, self._location = open_file, size, location
        self._file: IO[bytes] | None = None
        self._offset = 0
        self.failure: OSError | None = None
        """The storage error that ended the reading. zipfile and Arrow may raise another instead."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._size}[whence]
        if offset < 0:
            raise OSError("an offset in it lies before its start")
        self._offset = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        byte_count = min(len(buffer), self._size - self._offset)
        if byte_count <= 0:
            return 0
        try:
            content = call_with_retries(
                lambda: self._read(byte_count), f"{self._location} can't be read"
            )
        except FileNotFoundError:
            self.failure = create_change_error(self._location)
            raise self.failure from None
        except OSError as error:
            self.failure = error
            raise
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)

    def close(self) -> None:
        self._close_file()
        super().close()

    def _read(self, byte_count: int) -> bytes:
        try:
            if self._file is None:
                self._file = self._open_file()
            if self._file.tell() != self._offset:
                self._file.seek(self._offset)
            if content := self._file.read(byte_count):
                return content
            raise EOFError(f"it ended after {self._offset:,} of {self._size:,} bytes")
        except Exception:
            self._close_file()
            raise

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            # Nothing was written, so a failure to close loses nothing.
            with suppress(Exception):
                file.close()


def create_change_error(location: str) -> SourceChangedError:
    return SourceChangedError(
        f"{location} was modified or removed while the job was reading it. Run the job again once "
        "it is completely written."
    )
