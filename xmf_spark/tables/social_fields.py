"""Posts as X, Mastodon, Bluesky, Reddit and Weibo structure them.

Beside a post's columns, readers fetch auxiliary fields, and `resolve_fields` applies them:

- `COLUMN:override:N` replaces the column where it is not empty; a higher N wins.
- `text:title` goes before the text.
- `text:repost-flag:N` and `text:repost-type:N` say that the text is someone else's.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.tables.kinds import Kind

OVERRIDE, TITLE, REPOST_FLAG, REPOST_TYPE = "override", "title", "repost-flag", "repost-type"
# Patterns for a field as a string, in the syntax that RE2 and Java share.
UNSET_PATTERN = r"(?i)^\s*(|0|0\.0|f|false|no|n|na|nan|none|null|\{\}|\[\])\s*$"
REPOST_TYPE_PATTERN = "retweeted|reasonRepost"
REMOVED_BODIES = ("", "[removed]", "[deleted]")

# For each column, the best name first. Account ids come before handles, which users can change.
_ALIASES = {
    "user_id": (
        *("user.id_str", "user.idstr", "user.id", "user_id_str", "author.did", "author.id"),
        *("author_id", "account.id", "did", "actor"),
    ),
    "post_id": ("id_str", "id", "uri", "commit.rkey"),
    "text": ("record.text", "commit.record.text", "object.content", "selftext"),
    "timestamp": (
        *("record.createdAt", "commit.record.createdAt", "created_utc", "publish_time"),
        "published",
    ),
}
_HANDLES = ("user.screen_name", "author.handle", "author.username", "account.acct")
# Where the APIs keep the whole text of a truncated post, the longest last.
_FULL_TEXTS = (
    *("selftext", "text_raw", "full_text", "longText.longTextContent"),
    *("extended_tweet.full_text", "note_tweet.text"),
)
# Not `retweeted` or `reblogged`, which say what the API's caller did with the post.
_REPOSTED_OBJECTS = ("retweeted_status", "retweeted_tweet", "retweetedTweet", "reblog")
_REPOST_FLAGS = (
    *("is_retweet", "isRetweet", "referenced_tweets.retweeted.id"),
    *(
        name + suffix
        for name in _REPOSTED_OBJECTS
        for suffix in ("", "_id", "_id_str", ".id", ".id_str", ".text", ".full_text", ".content")
    ),
)
_REPOST_TYPES = ("referenced_tweets", "reason.$type", "reason.py_type")
# Weibo also has `retweeted_status`, but there the outer text is the reposter's own comment.
_WEIBO_FIELDS = frozenset(("reposts_count", "mblogid", "bid", "mid", "idstr"))

# A JSON file can have these in any record, even if its first records have none.
_SPARSE_FIELDS = frozenset(
    (
        *_FULL_TEXTS,
        *_REPOSTED_OBJECTS,
        *("retweeted_status_id", "retweeted_status_id_str", "is_retweet", "isRetweet"),
        *_REPOST_TYPES,
    )
)


def make_override_name(column: str, priority: int) -> str:
    return f"{column}:{OVERRIDE}:{priority}"


def is_auxiliary(name: str) -> bool:
    return ":" in name


def list_auxiliary(names: Iterable[str], role: str) -> list[tuple[str, str]]:
    """The column and the name of each auxiliary field with this role, the lowest N first."""
    return [(name.split(":")[0], name) for name in sorted(names) if name.split(":")[1:2] == [role]]


def select_post_fields(
    matched: Mapping[str, str], names: Sequence[str], kind: Kind, is_sample: bool
) -> dict[str, str]:
    """`matched` (column to field name), corrected and extended by the sites' own names.

    If `is_sample`, fields that only some posts have are selected even if `names` lacks them.
    """
    selected = dict(matched)
    mapped = {column.name for column in kind.columns if column.mapped_to}
    for column in (name for name in kind.names if name in _ALIASES and name not in mapped):
        current = selected.get(column)
        # `user.name` matches as a user name, and JavaScript rounds the number beside `id_str`.
        if current is None or (column == "user_id" and "." in current) or f"{current}_str" in names:
            aliases = (*_ALIASES[column], current, *(_HANDLES if column == "user_id" else ()))
            if found := next((name for name in aliases if name and name in names), None):
                selected[column] = found
    text = selected.get("text")
    if text is None or text.startswith(_REPOSTED_OBJECTS):
        return selected
    if "text" not in mapped:
        longer = [name for name in _keep_possible(_FULL_TEXTS, names, is_sample) if name != text]
        selected |= {make_override_name("text", n): name for n, name in enumerate(longer)}
        if "selftext" in names and "title" in names:
            selected[f"text:{TITLE}"] = "title"
    if _WEIBO_FIELDS.isdisjoint(names):
        flags = _keep_possible(_REPOST_FLAGS, names, is_sample)
        selected |= {f"text:{REPOST_FLAG}:{n}": name for n, name in enumerate(flags)}
    return selected | select_repost_types(names, is_sample)


def select_repost_types(names: Sequence[str], is_sample: bool) -> dict[str, str]:
    types = _keep_possible(_REPOST_TYPES, names, is_sample)
    return {f"text:{REPOST_TYPE}:{n}": name for n, name in enumerate(types)}


def _keep_possible(known: Sequence[str], names: Sequence[str], is_sample: bool) -> list[str]:
    return [name for name in known if name in names or (is_sample and name in _SPARSE_FIELDS)]


def resolve_fields(cells: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """`cells` with the auxiliary fields applied and removed. A repost's text becomes null."""
    resolved = {name: array for name, array in cells.items() if not is_auxiliary(name)}
    for column, name in list_auxiliary(cells, OVERRIDE):
        override = cells[name].cast(pa.string())
        is_given = pc.not_equal(override, "").fill_null(False)
        resolved[column] = pc.if_else(is_given, override, resolved[column].cast(pa.string()))
    for column, name in list_auxiliary(cells, TITLE):
        title, body = cells[name].cast(pa.string()), resolved[column].cast(pa.string())
        has_body = pc.invert(pc.is_in(body.fill_null(""), pa.array(REMOVED_BODIES)))
        joined = pc.if_else(has_body, pc.binary_join_element_wise(title, body, "\n"), title)
        resolved[column] = pc.coalesce(joined, body)
    for column, name in list_auxiliary(cells, REPOST_FLAG):
        is_unset = _match_pattern(cells[name], UNSET_PATTERN).fill_null(True)
        resolved[column] = pc.if_else(is_unset, resolved[column].cast(pa.string()), None)
    for column, name in list_auxiliary(cells, REPOST_TYPE):
        is_repost = _match_pattern(cells[name], REPOST_TYPE_PATTERN).fill_null(False)
        resolved[column] = pc.if_else(is_repost, None, resolved[column].cast(pa.string()))
    return resolved


def _match_pattern(array: pa.Array, pattern: str) -> pa.Array:
    if pa.types.is_nested(array.type):
        # Arrow can't cast a list of structs to a string.
        is_null = np.asarray(array.is_null())
        array = pa.array(list(map(str, array.to_pylist())), pa.string(), mask=is_null)
    return pc.match_substring_regex(array.cast(pa.string()), pattern)
