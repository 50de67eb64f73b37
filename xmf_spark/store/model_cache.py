"""A cache of loaded models, with a memory limit."""

from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path


class ModelCache[Model]:
    """Evicts the least recently used while it is over both `max_bytes` and `min_count` models."""

    def __init__(
        self, read: Callable[[Path], tuple[Model, int]], max_bytes: int, min_count: int
    ) -> None:
        """`read` returns the model in a directory, and its size in bytes."""
        self._read, self.max_bytes, self._min_count = read, max_bytes, min_count
        self._entries: OrderedDict[Path, tuple[Model, int]] = OrderedDict()

    def __contains__(self, directory: Path) -> bool:
        return directory in self._entries

    def load(self, directory: Path) -> Model:
        if entry := self._entries.pop(directory, None):
            self._entries[directory] = entry
            return entry[0]
        model, _ = self._entries[directory] = self._read(directory)
        total_bytes = sum(size for _, size in self._entries.values())
        while total_bytes > self.max_bytes and len(self._entries) > self._min_count:
            total_bytes -= self._entries.popitem(last=False)[1][1]
        return model
