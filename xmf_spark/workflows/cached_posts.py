"""Word counts of post files, for which only new and changed files are segmented."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from xmf_spark.distributed.segmenting import count_segments, keep_only, packed, segment_posts
from xmf_spark.errors import InputError
from xmf_spark.runlog import RowCounts, RunLog
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.store.counts import Shard, write_table
from xmf_spark.store.post_cache import CachedFile, Index, PostCache
from xmf_spark.tables.bad_rows import BadRow, allow_bad_rows
from xmf_spark.tables.checks import BAD_ROW, reasons_of
from xmf_spark.tables.listing import CATALOG_PREFIX, SourceFile, absolute, list_files
from xmf_spark.tables.post_files import PostFiles
from xmf_spark.tables.reader import files_fingerprint, fingerprint, read_accounts
from xmf_spark.tables.source_file import require_local_files_unchanged
from xmf_spark.tables.table import record_rows, require_rows, row_counts
from xmf_spark.text.fingerprint import compute_tokenizer_fingerprint
from xmf_spark.text.lexicon import Lexicon

# Raise this with any change to the cache's files, or that reads other posts from the same file.
_METHOD = 3
_PACKAGES = ("chardet",)
# Long enough for a monthly job.
_IDLE_SECONDS = 35 * 24 * 3600


@dataclass(frozen=True)
class CountedPosts:
    shards: list[Shard]
    rows: RowCounts | None = None
    """The fate of the posts' rows, if they came from a table."""
    bad_rows_file: Path | None = None


def get_code_versions() -> list[object]:
    """The versions of all code between a file and its words, for the keys of cached results."""
    return [_METHOD, *map(version, _PACKAGES), compute_tokenizer_fingerprint()]


def cache_for(store: str, inputs: InputSettings, lexicon: Lexicon) -> PostCache:
    reading = absolute(str(inputs.posts)), sorted(inputs.columns.get("posts", {}).items())
    return PostCache.at(store, [reading, inputs.encoding, lexicon, get_code_versions()])


def forget_removed_posts(spark: SparkSession, store: str, log: RunLog) -> None:
    """Take changed and removed files out of every cache that no other run holds."""
    if caches := PostCache.all_in(store):
        with log.stage("read", "Checking the cache for removed posts"):
            for cache in caches:
                # Timeout is one too. Another source's cache is no reason for this run to fail.
                with suppress(OSError), cache.held():
                    _clear(spark, cache)


def _clear(spark: SparkSession, cache: PostCache) -> None:
    index = cache.load()
    files, accounts = [], None
    if time.time() - index.last_used < _IDLE_SECONDS and index.method >= _METHOD:
        with suppress(InputError):
            files = list_files(index.posts)
            accounts = index.accounts and fingerprint(index.accounts)
    index = _unchanged(spark, cache, index, files)
    if index.accounts and not (accounts and accounts == index.accounts_fingerprint):
        # Counts are filed under the ids that the accounts gave.
        index = replace(index, segments=[replace(one, counted=None) for one in index.segments])
    if index.files:
        cache.save(index)
    else:
        cache.forget()


class CachedPosts:
    """The listed `files` of `inputs.posts`, and their cache, which the caller holds."""

    def __init__(
        self,
        spark: SparkSession,
        inputs: InputSettings,
        files: Sequence[SourceFile],
        cache: PostCache,
    ) -> None:
        self._spark, self._inputs, self._cache = spark, inputs, cache
        self._source = str(inputs.posts)
        self._index = _unchanged(spark, cache, cache.load(), files)
        self._update(posts=absolute(self._source), last_used=time.time(), method=_METHOD)
        self.new_files = [file for file in files if file.path not in self._index.files]

    def count(self, lexicon: Lexicon, log: RunLog) -> CountedPosts:
        """What `read_posts` and `count_posts` would give, for as long as the cache is held."""
        spark, inputs, folder = self._spark, self._inputs, self._cache.folder
        source, stamp, accounts = inputs.accounts, None, None
        if source:
            with log.stage("read", "Reading accounts"):
                stamp, table = fingerprint(source), read_accounts(spark, inputs)
                accounts = write_table(folder, table.collect())
                table.record(log)
                source = source if source.startswith(CATALOG_PREFIX) else absolute(source)
        with log.stage("tokenize", "Counting words"):
            new_files = self._segment_new_files(lexicon)
            read, dropped, listing = self._checked(self._index.files | new_files)
            segments = packed(spark, folder, self._index.segments)
            segments, distinct = count_segments(spark, folder, segments, accounts)
            self._update(segments=segments, accounts=source, accounts_fingerprint=stamp)
        counted = [segment.counted for segment in segments if segment.counted]
        linked = sum(shard.linked for shard in counted)
        rows = row_counts(self._source, read, dropped, distinct, linked)
        record_rows(log, "posts", rows, listing)
        shards = [Shard(folder / shard.name, shard.entries, shard.posts) for shard in counted]
        return CountedPosts(shards, rows, listing)

    def _segment_new_files(self, lexicon: Lexicon) -> dict[str, CachedFile]:
        if not self.new_files:
            return {}
        posts = PostFiles(self.new_files, self._inputs)
        segments, tally = segment_posts(self._spark, posts, lexicon, self._cache.folder)
        require_local_files_unchanged(self.new_files)
        files = {}
        for file in self.new_files:
            dropped = {reason: tally[file.path, reason] for reason in reasons_of("posts")}
            read = tally[file.path, None] + sum(dropped.values())
            files[file.path] = CachedFile(files_fingerprint([file]), read, dropped, [])
        # The work on clean files is kept even if the others stop the job.
        clean = {path: file for path, file in files.items() if not file.dropped[BAD_ROW]}
        self._update(files=self._index.files | clean, segments=self._index.segments + segments)
        if count := sum(file.dropped[BAD_ROW] for file in files.values()):
            are_allowed = count <= self._inputs.max_bad_rows
            for row in posts.bad_rows(self._spark, count if are_allowed else 1):
                files[row.file].bad_rows.append((row.place, row.reason))
            if are_allowed:
                self._update(files=self._index.files | files)
        return files

    def _checked(self, files: dict[str, CachedFile]) -> tuple[int, dict[str, int], Path | None]:
        """The rows that were read, those dropped by reason, and the list of the bad ones."""
        read = sum(file.read for file in files.values())
        dropped = {r: sum(file.dropped[r] for file in files.values()) for r in reasons_of("posts")}
        listing = None
        if dropped[BAD_ROW]:
            rows = [BadRow(path, *row) for path in sorted(files) for row in files[path].bad_rows]
            listing = allow_bad_rows(rows, dropped[BAD_ROW], "posts", self._inputs)
        require_rows(self._source, "posts", read, dropped)
        return read, dropped, listing

    def _update(self, **changes: Any) -> None:
        self._index = replace(self._index, **changes)
        self._cache.save(self._index)


def _unchanged(
    spark: SparkSession, cache: PostCache, index: Index, files: Sequence[SourceFile]
) -> Index:
    """`index` with only those of its files that are listed just as they were."""
    now = {file.path: files_fingerprint([file]) for file in files}
    kept = {
        path: file
        for path, file in index.files.items()
        if file.fingerprint and file.fingerprint == now.get(path)
    }
    return replace(index, files=kept, segments=keep_only(spark, cache.folder, index.segments, kept))
