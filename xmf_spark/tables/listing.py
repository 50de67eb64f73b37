"""From a file, directory, glob or URI to the files that it names."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote

from xmf_spark.errors import InputError, StorageAccessError
from xmf_spark.tables.directory_tree import DirectoryTree, FileInfo, is_directory_info
from xmf_spark.tables.ignored_names import is_ignored_name, select_data_entries
from xmf_spark.tables.retrying_reader import create_change_error
from xmf_spark.tables.source_file import SourceFile
from xmf_spark.tables.table_formats import select_committed_files
from xmf_spark.uris import (
    build_uri,
    is_http_url,
    is_uri,
    normalize_location,
    open_file_system,
    strip_query,
)

CATALOG_PREFIX = "table:"
DOMAIN_MARK = "{domain}"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_WILDCARD = re.compile(r"[*?\[]")


def list_files(source: str, domains: tuple[str, ...] = ()) -> list[SourceFile]:
    """The files of `source`, in order of name. With no domain named, `{domain}` matches any."""
    system, pattern = open_file_system(source)
    tree = DirectoryTree(system, source)
    files: dict[str, SourceFile] = {}
    for domain in domains if DOMAIN_MARK in source and domains else (None,):
        base, roots = _find_roots(tree, pattern.replace(DOMAIN_MARK, domain or "*"))
        found: list[FileInfo] = []
        for root in roots:
            root_domain = domain
            if domain is None and DOMAIN_MARK in pattern:
                if not (match := re.fullmatch(_domain_regex(pattern), root["name"].rstrip("/"))):
                    continue
                root_domain = match["domain"]
            found += (info | {DOMAIN_MARK: root_domain} for info in _walk(tree, root))
        if not found:
            shown = source.replace(DOMAIN_MARK, domain or DOMAIN_MARK)
            raise InputError(f"{shown}: no such file, or no files in it. Check the path.")
        # An HTTP server may answer any request, also one for a commit log.
        for info in found if is_http_url(source) else select_committed_files(tree, found):
            file = _describe(info, build_uri(system, source, info["name"]), base, bool(domains))
            files[file.path] = file
    return sorted(files.values())


def absolute(source: str) -> str:
    """The same source, named so that it can be listed from any working folder."""
    return normalize_location(source) if is_uri(source) else open_file_system(source)[1]


def _find_roots(tree: DirectoryTree, path: str) -> tuple[str, Iterable[FileInfo]]:
    """The deepest directory that `path` names without a wildcard, and what `path` matches."""
    wildcard = _WILDCARD.search(strip_query(path))
    try:
        # A name with brackets in it is a name before it is a glob.
        if info := tree.get_info(path):
            return path if is_directory_info(info) else path.rpartition("/")[0], [info]
    except StorageAccessError:
        if not wildcard:
            raise
    if not wildcard:
        return path, []
    base = path[: path.rfind("/", 0, wildcard.start()) + 1]
    return base, _match_glob(tree, base, path.removeprefix(base).split("/"))


def _match_glob(tree: DirectoryTree, directory: str, parts: list[str]) -> Iterator[FileInfo]:
    part, *rest = parts
    entries = tree.list_if_exists(directory)
    if part == "**" and rest:
        yield from _match_glob(tree, directory, rest)
        for entry in select_data_entries(entries.values()):
            if is_directory_info(entry) and not entry.get("islink"):
                yield from _match_glob(tree, entry["name"], parts)
        return
    matches = {name: entry for name, entry in entries.items() if fnmatchcase(name, part)}
    if part in entries:
        selected = [entries[part]]
    elif is_ignored_name(part, is_directory=bool(rest)):
        # A pattern such as *.log asks for them. As in a shell, only a dot matches a leading dot.
        selected = [entry for name, entry in matches.items() if name[0] != "." or part[0] == "."]
    else:
        selected = select_data_entries(matches.values())
    for entry in selected:
        if not rest:
            yield entry
        elif is_directory_info(entry):
            yield from _match_glob(tree, entry["name"], rest)


def _domain_regex(pattern: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\{domain\}|\*\*/?|[*?]|\[[^\]]+\])", pattern)
    first = parts.index(DOMAIN_MARK)
    return "".join(
        ("(?P<domain>[^/]+)" if index == first else "(?P=domain)")
        if part == DOMAIN_MARK
        else wildcards.get(part, "[^/]" if index % 2 else re.escape(part))
        for index, part in enumerate(parts)
    )


def _walk(tree: DirectoryTree, info: FileInfo) -> Iterator[FileInfo]:
    path = info["name"]
    if is_directory_info(info):
        try:
            entries = tree.list_directory(path)
        except FileNotFoundError:
            raise create_change_error(tree.source) from None
        for entry in select_data_entries(entries.values()):
            yield from _walk(tree, entry)
    elif info["type"] == "file" and info["size"] is not None:
        yield info
    elif (target := tree.get_info(path)) and target["size"] is not None:
        yield target
    else:
        cause = "the server gives no size for it" if target else "it is a broken link"
        raise InputError(f"{path} can't be read: {cause}. Replace it with a local copy.")


def _describe(info: FileInfo, location: str, base: str, has_named_domain: bool) -> SourceFile:
    path = strip_query(info["name"])
    values = _get_partition_values(path, base)
    # The rows of `domain=movie/2024` would otherwise get the default domain.
    if not has_named_domain and (outer_domain := _get_partition_values(path, "").get("domain")):
        values.setdefault("domain", outer_domain)
    if domain := info[DOMAIN_MARK]:
        values["domain"] = domain
    return SourceFile.from_info(location, info, tuple(values.items()))


def _get_partition_values(path: str, base: str) -> dict[str, str]:
    """Hive's `name=value` directories below `base`, and those that `base` itself ends with.

    Any others are outside the dataset, as `user=alice` is for the input `user=alice/crawl`.
    """
    directories = path.split("/")[:-1]
    start = min(base.rstrip("/").count("/") + 1, len(directories)) if base else 0
    while start and "=" in directories[start - 1]:
        start -= 1
    pairs = (unquote(name).split("=", 1) for name in directories[start:] if "=" in name)
    return {name: "" if value == _HIVE_NULL else value for name, value in pairs}
