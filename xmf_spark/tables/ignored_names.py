"""Which entries of an input directory are not data, judged by their names."""

import re
from collections.abc import Iterable

from xmf_spark.system_files import is_system_file
from xmf_spark.tables.directory_tree import FileInfo, get_name, is_directory_info

_FLAGS = re.VERBOSE | re.IGNORECASE | re.DOTALL
_TABLE_EXTENSIONS = ("csv", "tsv", "tab", "psv", "dat", "jsonl", "ndjson", "parquet", "pq", "orc")
_COMPRESSION_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|zip)$")
_IGNORED_FILE = re.compile(
    r"""
    # Hidden files, among them the temporary files of rsync, Flink and editors.
      \..* | \#.*\# | .*~
    # Unfinished copies and downloads, and backups. Dask names its finished files 0.part, 1.part.
    | (?!\d+\.part$) .*\.(
          _COPYING_ | part | partial | filepart | tmp | temp | gstmp | (cr|op)?download
        | in-?progress | incomplete | pending | uploading | aria2 | !qb | !ut
        | lock | swp | bak | backup | old | orig
    )
    # The AWS CLI appends 8 hex digits to a download. 8 decimal digits are a date.
    | .*\.(csv|tsv|jsonl?|parquet|orc|gz|zst)\.(?!\d+$)[0-9a-f]{8}
    # Markers and metadata of Spark, Hadoop, Hive, Databricks and xmf.
    | _(success | (common_)?metadata | manifest | schema | tmp)(\..*)?
    | _(started|committed)_(vacuum)?\d+ | _(unfinished|xmf)-.* | .*_\$folder\$ | (?-i:_[A-Z_]+)
    # Documentation, media, logs and checksums.
    | (readme|licen[cs]e)(\.(txt|rst))?
    | .*\.(jpe?g | png | gif | webp | mp4 | mov | md | pdf | html? | log | crc | md5 | sha\d+)
    # weibo-crawler's state.
    | not_downloaded\.txt | weibodata\.db.*
    """,
    _FLAGS,
)
# Either metadata or data, such as the file of a user named _alice.
_AMBIGUOUS_FILE = re.compile(r"_|(readme|licen[cs]e)(?![a-z])", _FLAGS)
# Not every leading underscore: a crawler names its directories after users.
_IGNORED_DIRECTORY = re.compile(
    r"""
      \..* | [^=]*\.(tmp | download | _COPYING_)
    | _temporary | _(task_)?tmp\..* | _impala_insert_staging | __magic(_job-.*)? | _unfinished-.*
    | _spark_metadata | _delta_log
    | __MACOSX | lost\+found | \$RECYCLE\.BIN
    """,
    _FLAGS,
)


def is_ignored_name(name: str, is_directory: bool) -> bool:
    pattern = _IGNORED_DIRECTORY if is_directory else _IGNORED_FILE
    return is_system_file(name) or pattern.fullmatch(name) is not None


def select_data_entries(entries: Iterable[FileInfo]) -> list[FileInfo]:
    """The entries of one directory that hold data.

    A file with an ambiguous name is data if it has a table's extension, or the extension of an
    unambiguous data file beside it, or if there is nothing else.
    """
    selected: list[FileInfo] = []
    ambiguous: list[FileInfo] = []
    for entry in entries:
        name, is_directory = get_name(entry), is_directory_info(entry)
        if not is_ignored_name(name, is_directory):
            is_ambiguous = not is_directory and _AMBIGUOUS_FILE.match(name)
            (ambiguous if is_ambiguous else selected).append(entry)
    if not (selected and ambiguous):
        return selected or ambiguous
    extensions = {_get_extension(entry) for entry in selected if not is_directory_info(entry)}
    extensions.update(_TABLE_EXTENSIONS)
    return selected + [entry for entry in ambiguous if _get_extension(entry) in extensions]


def _get_extension(entry: FileInfo) -> str:
    _, dot, extension = _COMPRESSION_SUFFIX.sub("", get_name(entry).lower()).rpartition(".")
    return extension if dot else ""
