"""Escaping of control characters, so that text from an input cannot control the terminal."""

import json
import re

# C0 and C1 controls, line separators, bidirectional overrides and isolates, and the surrogates
# that stand for undecodable bytes in file names.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_line(text: str) -> str:
    """Return `text` as one line. The escapes are JSON's, so a line of JSON stays valid."""
    return _CONTROL_CHARACTER.sub(lambda match: json.dumps(match[0])[1:-1], text)


def escape_lines(text: str) -> str:
    """Return `text` with its line feeds kept, and all other control characters escaped."""
    return "\n".join(escape_line(line.expandtabs()) for line in text.split("\n"))
