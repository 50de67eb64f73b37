"""Files that operating systems and viewers create in any directory that they open."""

import re

_SYSTEM_FILE = re.compile(
    r"""
      \.DS_Store | \._.* | \.localized | \.AppleDouble | Icon\r   # macOS
    | (eh)?Thumbs\.db | desktop\.ini | .*:Zone\.Identifier        # Windows
    | \.directory | @eaDir                                        # KDE, Synology
    | \.nfs[0-9a-f]{8,} | \.fuse_hidden[0-9a-f]+                  # deleted while open
    | \..+\.crc                                                   # Hadoop's local file system
    | \.ipynb_checkpoints | \.~lock\..*\# | ~\$.*                 # Jupyter, LibreOffice, Excel
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_system_file(name: str) -> bool:
    """Such a file holds nobody's data, so it is neither read nor protected from deletion."""
    return _SYSTEM_FILE.fullmatch(name) is not None
