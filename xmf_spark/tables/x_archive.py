"""An account's archive from X (Twitter), unpacked."""

import html
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from xmf_spark.errors import InputError, StorageAccessError
from xmf_spark.tables.json_layout import JsonShape, read_json_records
from xmf_spark.tables.json_records import X_ASSIGNMENT, Record, Records
from xmf_spark.tables.listing import SourceFile, list_files
from xmf_spark.uris import is_http_url

# The other tables hold other people's words (likes, messages), deleted posts, or no posts.
_POST_TABLES = ("tweets", "tweet", "community_tweet")
# Only `data/*.js` holds tables; the rest is media, and the archive's own viewer.
_SUPPORT_FILE = re.compile(
    r"(.*)/(assets/.+|data/[^/]+_media/.+|data/README\.txt|data/manifest\.js|Your archive\.html)"
)
# A long post and its truncated tweet share no id. They are matched by time, which can differ by
# a second or two, and by their first characters, since a thread's posts have one time.
_NOTE_OFFSETS = (0, -1, 1, -2, 2)
_NOTE_PREFIX_LENGTH = 40


def is_support_file(file: SourceFile) -> bool:
    match = _SUPPORT_FILE.fullmatch(file.path)
    # An HTTP server may answer any request, and a role may be limited to the input's prefix.
    if match and not is_http_url(file.path):
        with suppress(StorageAccessError):
            return _exists(file, f"{match[1]}/data/account.js")
    return False


def has_no_posts(start: str) -> bool:
    """Whether a file that starts with this text is a table of an archive, but not of posts."""
    match = X_ASSIGNMENT.match(start)
    return bool(match and match[1] not in _POST_TABLES)


def read_account_id(file: SourceFile) -> str:
    """The id in the `account.js` beside `file`. The tweets themselves name no author."""
    for account in _read_sibling(file, "account.js", "account"):
        if "accountId" in account:
            return str(account["accountId"])
    raise InputError(
        f"{file.path} is from an X archive, whose author is the accountId in account.js, and that "
        "is not beside it. Copy account.js there, or name the file after its author and set "
        'columns.posts.user_id = "{file}" in the config file.'
    )


def restore_long_posts(records: Records, file: SourceFile) -> Records:
    """`records`, with each truncated tweet's text replaced from the `note-tweet.js` beside it."""
    notes: dict[int | None, list[str]] = {}
    for note in _read_sibling(file, "note-tweet.js", "noteTweet"):
        if isinstance(core := note.get("core"), dict) and isinstance(core.get("text"), str):
            notes.setdefault(_parse_seconds(note.get("createdAt")), []).append(core["text"])
    for number, record in records:
        tweet = record.get("tweet", record) if notes and isinstance(record, dict) else None
        if isinstance(tweet, dict) and "…" in (text := str(tweet.get("full_text"))):
            seconds = _parse_seconds(tweet.get("created_at"))
            times = [seconds + offset for offset in _NOTE_OFFSETS] if seconds else []
            nearby = (note for time in times for note in notes.get(time, ()))
            plain = html.unescape(text)
            tweet["full_text"] = next((n for n in nearby if n[:_NOTE_PREFIX_LENGTH] in plain), text)
        yield number, record


def _parse_seconds(time: object) -> int | None:
    try:
        if str(time)[:4].isdigit():
            return int(datetime.fromisoformat(str(time)).timestamp())
        return int(datetime.strptime(str(time), "%a %b %d %H:%M:%S %z %Y").timestamp())
    except ValueError:
        return None


def _exists(file: SourceFile, path: str) -> bool:
    return replace(file, path=path).has_sibling(path.rpartition("/")[2])


def _read_sibling(file: SourceFile, name: str, envelope: str) -> list[Record]:
    if not file.has_sibling(name):
        return []
    (sibling,) = list_files(f"{file.path.rpartition('/')[0]}/{name}")
    with sibling.open() as stream:
        records = [record for _, record in read_json_records(stream, sibling, "utf-8", JsonShape())]
    found = (record.get(envelope) for record in records if isinstance(record, dict))
    return [record for record in found if isinstance(record, dict)]
