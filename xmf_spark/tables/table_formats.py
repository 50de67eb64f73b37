"""Directories in which a commit log, and not the listing, says which files are data.

The logs of Spark's streaming file sink and of Databricks' commit protocol name whole files, and
are applied here. Formats that also delete single rows are refused.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote

from xmf_spark.errors import InputError, SourceChangedError, StorageAccessError
from xmf_spark.tables.directory_tree import DirectoryTree, FileInfo, get_name
from xmf_spark.uris import build_uri

_FORMAT_MARKERS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}
_ICEBERG_METADATA = re.compile(r"v?\d[^.]*(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text")
_HIVE_ACID_DIRECTORY = re.compile(r"(delete_)?delta_\d{7}_\d{7}(_\w+)?|base_\d{7}(_v\d+)?")
_SINK_LOG = "_spark_metadata"
_SINK_BATCH = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION_MARKER = re.compile(r"_(started|committed)_((?:vacuum)?\d+)")
_TRANSACTION_ID = re.compile(r"-tid-(\d+)-")


def select_committed_files(tree: DirectoryTree, files: Iterable[FileInfo]) -> list[FileInfo]:
    """`files` without the uncommitted and the deleted ones.

    Raises InputError if one is in a Delta, Hudi, Iceberg or transactional Hive table.
    """
    by_directory: dict[str, list[FileInfo]] = defaultdict(list)
    for file in files:
        by_directory[file["name"].rpartition("/")[0]].append(file)
    checked: set[str] = set()
    sink_logs: dict[str, set[str] | None] = {}
    committed = []
    for directory, candidates in by_directory.items():
        resolved = tree.resolve_links(directory or "/")
        _refuse_table_formats(tree, resolved, checked)
        if (sink_names := _find_sink_log(tree, resolved, sink_logs)) is not None:
            candidates = [file for file in candidates if get_name(file) in sink_names]
        # A single file's directory is listed only if Spark may have written the file.
        if tree.is_listed(directory) or any(get_name(f).startswith("part-") for f in candidates):
            candidates = _apply_transaction_markers(tree, directory, candidates)
        committed += candidates
    if by_directory and not committed:
        raise InputError(
            f"{tree.source} has only files that their commit log ({_SINK_LOG} or _committed_*) "
            "does not list, or lists as removed. Name the whole directory of a finished write."
        )
    return committed


def _refuse_table_formats(tree: DirectoryTree, directory: str, checked: set[str]) -> None:
    """Check `directory` and those of its ancestors that are not in `checked`."""
    # A role may be limited to a prefix, above which nothing can be checked.
    with suppress(StorageAccessError):
        while directory and directory not in checked:
            checked.add(directory)
            parent, _, name = directory.rpartition("/")
            for marker, format_name in _FORMAT_MARKERS.items():
                if tree.has_entry(directory, marker):
                    raise _create_format_error(tree, directory, format_name)
            if _HIVE_ACID_DIRECTORY.fullmatch(name):
                raise _create_format_error(tree, parent, "a transactional Hive")
            is_iceberg_directory = parent and name in ("data", "metadata")
            if is_iceberg_directory and _has_iceberg_metadata(tree, parent):
                raise _create_format_error(tree, parent, "an Iceberg")
            directory = parent


def _has_iceberg_metadata(tree: DirectoryTree, directory: str) -> bool:
    return tree.has_entry(directory, "metadata") and any(
        map(_ICEBERG_METADATA.fullmatch, tree.list_if_exists(f"{directory}/metadata"))
    )


def _create_format_error(tree: DirectoryTree, root: str, format_name: str) -> InputError:
    return InputError(
        f"{tree.source}: {build_uri(tree.system, tree.source, root)} is {format_name} table, whose "
        "files also hold deleted and uncommitted rows. Give it as table:NAME from Spark's catalog, "
        "or export it to Parquet."
    )


def _find_sink_log(
    tree: DirectoryTree, directory: str, logs: dict[str, set[str] | None]
) -> set[str] | None:
    """The committed file names, if `directory` is a streaming sink or lies in one."""
    if directory not in logs:
        parent, _, name = directory.rpartition("/")
        is_sink = False
        with suppress(StorageAccessError):
            is_sink = tree.has_entry(directory, _SINK_LOG)
        if is_sink:
            logs[directory] = _read_sink_log(tree, f"{directory}/{_SINK_LOG}")
        else:
            # Above the input, only a chain of partitions leads to a sink.
            is_nested = parent and ("=" in name or tree.is_listed(parent))
            logs[directory] = _find_sink_log(tree, parent, logs) if is_nested else None
    return logs[directory]


def _read_sink_log(tree: DirectoryTree, log_directory: str) -> set[str]:
    """File names are unique in a sink, and unlike the log's absolute URIs they survive a move."""
    matches = filter(None, map(_SINK_BATCH.fullmatch, tree.list_if_exists(log_directory)))
    batches = sorted((int(match[1]), match[0]) for match in matches)
    # A compacted batch repeats all earlier ones.
    start = max((i for i, (_, name) in enumerate(batches) if name.endswith(".compact")), default=0)
    committed: set[str] = set()
    for _, batch_name in batches[start:]:
        with _read_log_file(tree, f"{log_directory}/{batch_name}") as content:
            version, *lines = content.splitlines()
            if version != b"v1":
                raise ValueError("its version is not v1")
            for entry in map(json.loads, lines):
                name = unquote(entry["path"].rpartition("/")[2])
                if entry.get("action") == "delete":
                    committed.discard(name)
                else:
                    committed.add(name)
    return committed


def _apply_transaction_markers(
    tree: DirectoryTree, directory: str, files: list[FileInfo]
) -> list[FileInfo]:
    """Databricks' protocol. A file whose transaction has no marker left is committed."""
    names: Iterable[str] = ()
    with suppress(StorageAccessError):
        names = tree.list_if_exists(directory or "/")
    transactions: set[str] = set()
    added: set[str] = set()
    removed: set[str] = set()
    for marker in filter(None, map(_TRANSACTION_MARKER.fullmatch, names)):
        transactions.add(marker[2])
        if marker[1] == "committed":
            with _read_log_file(tree, f"{directory}/{marker[0]}") as content:
                changes = json.loads(content)
                added.update(changes["added"])
                removed.update(changes.get("removed", ()))

    def is_committed(name: str) -> bool:
        match = _TRANSACTION_ID.search(name)
        return name not in removed and (name in added or not match or match[1] not in transactions)

    return [file for file in files if is_committed(get_name(file))] if transactions else files


@contextmanager
def _read_log_file(tree: DirectoryTree, path: str) -> Iterator[bytes]:
    """Yield the file's content. A failure to parse it in the block is an InputError."""
    uri = build_uri(tree.system, tree.source, path)
    try:
        yield tree.read_bytes(path)
    except FileNotFoundError:
        raise SourceChangedError(
            f"{uri} was removed while being read. Run the job again."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{uri} is not a valid commit log ({error}), so the committed files are unknown. Give "
            "the table as table:NAME from Spark's catalog, or export it to Parquet."
        ) from None
