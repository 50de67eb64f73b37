"""Keeping the secrets of a URI out of messages and records."""

import re

# An unescaped key may hold slashes, so only a port tells a host from a user.
_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:(?!\d+/)\S*@")
# A signed link's query. In other URIs, ? is a wildcard.
_QUERY = re.compile(r"(https?://[^\s?]+\?)[^\s\"']*[^\s\"'.,:]")


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1***", _PASSWORD.sub("***@", text))
