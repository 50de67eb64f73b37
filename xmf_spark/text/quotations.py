"""Rules that remove other people's words from a post, and keep its author's comment."""

import re

from xmf_spark.text.rewriting import RewriteRule

_BLOCK_START = r"<blockquote[\s>]|\[quote(?:\]|=|:\w+[=\]]|\s+\w+=)"
_BLOCK_END = r"</blockquote\s*>|\[/quote(?::\w+)?\]"
_BLOCK_TAG = re.compile(f"(?P<start>{_BLOCK_START})|{_BLOCK_END}", re.IGNORECASE)

_SPACE = r"[\s\x{a0}\x{200b}\x{3000}]"
_COLON = "[:：]"
_MENTION = r"[@＠][^\s:：,，。@＠()]+(?:@[\w.-]+)?"
_LINE_START = r"(?m:^)[ \t]*"
_LINE_END = r"[ \t\r]*(?m:$)"
_REST_OF_LINE = r"[^\n]*"

# From each of these to the end of the post is someone else's text.
_REPOST_MARKERS = (
    rf"""(?:\bQ?RT|\b(?-i:QT)|^\s*MT|#repost){_SPACE}*{_COLON}?{_SPACE}*["“]?[@＠][^\s@＠]""",
    r"^\s*(?-i:RT) [\w.]+:",
    rf"^\s*(?:re(?:post|tweet|gram)(?:ed)?(?: from| by)?):?{_SPACE}*{_MENTION}",
    # These have other meanings too ("7 pm MT @home"), so only a colon makes them markers.
    rf"(?:\b(?:MT|QT|via|re(?:post|tweet)(?:ed)?)|[♻♲]\x{{fe0f}}?|[转轉][发發自]?)"
    rf"{_SPACE}*{_MENTION} ?{_COLON}",
    # weiboSpider: the comment, then the original's author, then the original.
    rf"(?:^|{_SPACE})(?:原始用[户戶]|[转轉][发發][内內]容){_COLON}",
    # E-mail clients.
    r"--+ ?(?:original message|forwarded message|原始邮件|原始郵件) ?--",
    rf"{_LINE_START}(?:begin forwarded message:|from: {_REST_OF_LINE}\n(?:sent|date): )",
)

# Not `>25%`, an emoticon (`>_<`, `>w<`) or Reddit's spoiler mark (`>!`).
_QUOTED_LINE = (
    rf"{_LINE_START}[>＞]+(?:[ \t\x{{a0}}]+[^\s<]|[^\s\d!_.<>:;=^~＞＜-][^\n<＜]){_REST_OF_LINE}"
)
_QUOTED_SPANS = (
    _QUOTED_LINE,
    # The line that introduces a quoted e-mail, which may be wrapped before its last words.
    rf"{_LINE_START}(?:on |在){_REST_OF_LINE}\d{_REST_OF_LINE}(?:\n(?:\S+> )?)?"
    rf"(?:wrote|[写寫]道){_COLON}{_LINE_END}",
    rf"{_LINE_START}(?:\S+ ){{1,4}}(?:wrote|writes):[ \t\r]*\n(?:\r?\n)?{_QUOTED_LINE}",
    # Retweets by early clients: “@name: text” comment, and text (via @name).
    rf"""(?:^|{_SPACE})["“]@\w+:(?:[^"“”]|“[^“”]*”)*(?:["”]|$)""",
    rf"{_LINE_START}{_REST_OF_LINE}(?:\(via @\w+ ?\)| /via @\w+){_LINE_END}",
    # Labels before the author's own words.
    rf"^{_SPACE}*[转轉][发發]理由{_COLON}",
    rf"回[复復覆] ?{_MENTION} ?{_COLON}",
)


def _remove_quotation_blocks(post: str) -> str:
    """Remove `<blockquote>` and `[quote]` blocks, which nest. An unclosed one ends with `post`."""
    kept, depth, start = [], 0, 0
    for tag in _BLOCK_TAG.finditer(post):
        if depth == 0:
            kept.append(post[start : tag.start()])
        depth = depth + 1 if tag["start"] else max(depth - 1, 0)
        start = tag.end()
    if depth == 0:
        kept.append(post[start:])
    return "\n".join(kept)


# It needs the tags, so it is applied before they are removed.
BLOCK_QUOTATION_RULE = RewriteRule(f"{_BLOCK_START}|{_BLOCK_END}", _remove_quotation_blocks)

# Spans go first: a marker inside a quoted line says nothing about the lines after it.
PLAIN_QUOTATION_RULES = (
    RewriteRule("|".join(_QUOTED_SPANS)),
    RewriteRule(f"(?:{'|'.join(_REPOST_MARKERS)}).*"),
)
