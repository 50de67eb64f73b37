"""Whether a Parquet file that the JVM failed to read is corrupt."""

from collections import deque

from pyarrow import parquet

from xmf_spark.errors import InputError
from xmf_spark.tables.directory_tree import DirectoryTree
from xmf_spark.tables.source_file import SourceFile
from xmf_spark.uris import open_file_system


def find_corrupt_page(location: str) -> InputError | None:
    """The error for a page that can't be decoded, if the file has one and a valid footer.

    The footer is written last, so a file without one may still be in the course of being written.
    """
    footer = None
    try:
        system, path = open_file_system(location)
        if info := DirectoryTree(system, location).get_info(path):
            with SourceFile.from_info(location, info).open() as stream:
                file = parquet.ParquetFile(stream, page_checksum_verification=True)
                footer = file.metadata
                deque(file.iter_batches(), maxlen=0)
    except OSError:
        # A storage failure says nothing about the content.
        return None
    except InputError as error:
        return None if footer is None else error
    return None
