"""The segmented posts of one source and lexicon, in `<store>/post-cache/<key>`.

`index.json` names the files that are cached, and the segments and shards that hold them. Those
never change, and whatever the index does not name is removed. One run at a time holds a cache.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import Timeout
from pydantic import TypeAdapter

from xmf_spark import remote
from xmf_spark.disk import (
    entries,
    is_directory,
    is_remote,
    path_exists,
    remove_if_empty,
)
from xmf_spark.locks import Lock
from xmf_spark.store.files import discard, is_unfinished, store_root, whole_file
from xmf_spark.store.segments import Segment

_FOLDER = "post-cache"
_KEY = re.compile("[0-9a-f]{16}")
_OWN_ENTRY = re.compile(r"[0-9a-f]{32}(\.arrow)?")


@dataclass(frozen=True)
class CachedFile:
    fingerprint: str | None
    read: int
    dropped: dict[str, int]
    bad_rows: list[tuple[str | None, str]]
    """The place and the reason of each."""


@dataclass(frozen=True)
class Index:
    posts: str = ""
    accounts: str | None = None
    accounts_fingerprint: str | None = None
    last_used: float = 0.0
    method: int = 1
    """A cache that was made by an earlier method is never used again."""
    files: dict[str, CachedFile] = field(default_factory=dict)
    """Segments may also hold other files, which are waiting to be taken out."""
    segments: list[Segment] = field(default_factory=list)

    @property
    def entries(self) -> list[str]:
        shards = [segment.counted.name for segment in self.segments if segment.counted]
        return [segment.name for segment in self.segments] + shards


# The index, and each entry's seal.
_STORED = TypeAdapter(tuple[Index, dict[str, str]])


@dataclass(frozen=True)
class PostCache:
    folder: Path

    @staticmethod
    def at(store: str, causes: object) -> PostCache:
        """`causes` are all that decides which words a file's posts have."""
        return PostCache(store_root(store) / _FOLDER / _digest(ascii(causes).encode()))

    @staticmethod
    def all_in(store: str | Path) -> list[PostCache]:
        folders = filter(is_directory, entries(store_root(store) / _FOLDER))
        return [PostCache(folder) for folder in folders if _KEY.fullmatch(folder.name)]

    @contextmanager
    def held(self, before_waiting: Callable[[], None] | None = None) -> Iterator[None]:
        """Keep other runs out. If one is in, wait, or without `before_waiting` raise Timeout."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = Lock(self.folder.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if before_waiting is None:
                raise
            before_waiting()
            lock.acquire()
        try:
            self.folder.mkdir(exist_ok=True)
            yield
        finally:
            try:
                self._remove_unnamed()
            finally:
                lock.release()

    def load(self) -> Index:
        """The index, less whatever is damaged."""
        index, seals = self._stored()
        broken = {name for name in index.entries if seals[name] != self._seal(name)}
        lost = {path for one in index.segments if one.name in broken for path in one.files}
        segments = [
            replace(one, counted=None) if one.counted and one.counted.name in broken else one
            for one in index.segments
            if one.name not in broken
        ]
        files = {path: file for path, file in index.files.items() if path not in lost}
        return replace(index, files=files, segments=segments)

    def save(self, index: Index) -> None:
        # An entry keeps its first seal, so that damage during a run is not taken for the original.
        known = self._stored()[1]
        seals = {name: known.get(name) or self._seal(name) for name in index.entries}
        content = _STORED.dump_json((index, seals))
        with whole_file(self._index) as draft:
            draft.write_bytes(b'["%b",%b]' % (_digest(content).encode(), content))

    def forget(self) -> None:
        self._index.unlink(missing_ok=True)

    @property
    def _index(self) -> Path:
        return self.folder / "index.json"

    def _stored(self) -> tuple[Index, dict[str, str]]:
        with suppress(FileNotFoundError, ValueError):
            digest, content = self._index.read_bytes()[2:-1].split(b'",', 1)
            if digest.decode() == _digest(content):
                return _STORED.validate_json(content)
        return Index(), {}

    def _seal(self, name: str) -> str:
        """Differs once the entry has been written to, or has lost a file."""
        path = self.folder / name
        if is_remote(path):
            stats = remote.listing(path) or ({name: path.stat()} if path_exists(path) else {})
            # One request gives whole seconds where another gives their fractions.
            return " ".join(f"{s.st_size}@{int(s.st_mtime)}" for _, s in sorted(stats.items()))
        files = sorted(path.iterdir()) if is_directory(path) else [path] * path_exists(path)
        return " ".join(f"{stat.st_size}@{stat.st_mtime_ns}" for stat in map(Path.stat, files))

    def _remove_unnamed(self) -> None:
        named = self._stored()[1]
        for path in entries(self.folder):
            if path.name not in named and (
                _OWN_ENTRY.fullmatch(path.name) or is_unfinished(path.name)
            ):
                discard(path)
        remove_if_empty(self.folder)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
