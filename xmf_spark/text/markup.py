"""Rules that reduce HTML, Markdown and BBCode to the text that a reader sees."""

import html
import re
from html.entities import html5

from xmf_spark.text.rewriting import RewriteRule

# Exports often escape text that was escaped already: `&amp;gt;`.
_ENTITY = r"&(?:amp;)*(#?[0-9a-zA-Z]{2,16};)"

# Tags are matched by name, since titles are written in angle brackets too: <Love Story>.
_INLINE_ELEMENTS = (
    "a|abbr|b|bdi|bdo|big|cite|code|del|dfn|em|font|i|ins|kbd|mark|nobr|q|rb|ruby|s|samp|small|"
    "span|strike|strong|time|tt|u|var|wbr"
)
_OTHER_ELEMENTS = (
    "address|article|aside|audio|body|br|button|caption|center|col|colgroup|dd|details|div|dl|dt|"
    "embed|fieldset|figcaption|figure|footer|form|h[1-6]|head|header|hgroup|hr|html|iframe|img|"
    "input|label|legend|li|link|main|meta|nav|noscript|o:p|object|ol|option|p|picture|pre|section|"
    "select|source|sub|summary|sup|svg|table|tbody|td|textarea|tfoot|th|thead|title|tr|ul|video"
)
# No part matches `<`, so an unclosed tag is scanned only as far as the next tag.
_AFTER_FIRST_VALUE = r"""(?:=\s*"[^"<]*"|=\s*'[^'<]*'|[^<>])*"""
_QUOTED_VALUE = r"""=\s*(?:"[^"<]*"|'[^'<]*')"""
_ATTRIBUTE_NAMES = r"(?:\s+[\w:-]+)+\s*"
_ATTRIBUTES = (
    rf"(?:{_ATTRIBUTE_NAMES}(?:{_QUOTED_VALUE}|=){_AFTER_FIRST_VALUE}"
    r"|(?:\s+(?:async|autoplay|checked|controls|disabled|hidden|loop|nowrap|open|reversed))*\s*/?)"
)
_INLINE_START = f"<(?:{_INLINE_ELEMENTS}){_ATTRIBUTES}>"
_INLINE_END = rf"</(?:{_INLINE_ELEMENTS})\s*>"
_ELEMENT_NAME = r"[a-z][\w:-]*"
_SPAN_TAG = r"</?span\b[^<>]*>"

_DOMAIN = r"[a-z0-9-]+(?:\.[a-z0-9-]+)*"
_COMMON_TLD = "(?:com|org|net|edu|gov|io|co|ly|be|cn|jp)"
_MARKDOWN_TARGET = (
    r"\((?:[a-z]+:|[/#]|\.\.?/|[\w-]+[./|]\w)(?:[^\s()]|\([^\s()]*\))*"
    r'(?:\s+"[^"\n]*")?\)'
)
_BBCODE_TAGS = (
    "align|attach|b|backcolor|center|code|color|email|font|hide|highlight|i|img|indent|left|li|"
    "list|media|right|s|size|spoiler|strike|sub|sup|table|td|th|tr|u|url|user|video|youtube"
)


def _decode_entities(post: str) -> str:
    def decode_entity(match: re.Match[str]) -> str:
        name = match[1]
        return html.unescape(f"&{name}") if name[0] == "#" else html5.get(name, f"& {name}")

    return re.sub(_ENTITY, decode_entity, post)


# These come first: escaped HTML is HTML, and a link's text may look like a tag or an emoticon.
DECODING_RULES = (
    RewriteRule(_ENTITY, _decode_entities),
    RewriteRule(rf"!\[[^\[\]\n]*\]{_MARKDOWN_TARGET}"),
    RewriteRule(rf"\[([^\[\]\n]*)\]{_MARKDOWN_TARGET}", r" \1 "),
)

TAG_RULES = (
    # Content that is not displayed, or is a reading aid (ruby text).
    RewriteRule(
        "|".join(
            [
                r"<!--.*?(?:-->|$)|<!doctype[^<>]*>|<\?xml[^<>]*>|<!\[cdata\[",
                rf"<(?:script|style){_ATTRIBUTES}>.*?(?:</(?:script|style)\s*>|$)",
                r"<r[pt]>[^<]*</r[pt]>",
            ]
        ),
        "",
    ),
    # A link whose text is its address. Mastodon splits that text over several spans.
    RewriteRule(
        rf"<a{_ATTRIBUTES}>(?:\s|{_SPAN_TAG})*"
        rf"(?:https?://|{_DOMAIN}\.(?:{_COMMON_TLD}\b|[a-z]+/))"
        rf"(?:[^<\s]|{_SPAN_TAG})*\s*</a>"
    ),
    # Adjacent elements are separate words, but one tag inside a word does not split it.
    RewriteRule(rf"</a\s*>|{_INLINE_END}{_INLINE_START}"),
    RewriteRule(f"{_INLINE_START}|{_INLINE_END}", ""),
    # Any other tag ends a line, and with it a quotation that starts with `>`.
    RewriteRule(
        "|".join(
            [
                f"<(?:{_OTHER_ELEMENTS}){_ATTRIBUTES}>",
                rf"</{_ELEMENT_NAME}\s*>|<{_ELEMENT_NAME}\s*/>",
                # A post may be truncated inside a tag.
                f"<{_ELEMENT_NAME}{_ATTRIBUTE_NAMES}{_QUOTED_VALUE}{_AFTER_FIRST_VALUE}(?:>|$)",
                rf"""<{_ELEMENT_NAME}{_ATTRIBUTE_NAMES}=["'][^"'<>]*$""",
            ]
        ),
        "\n",
    ),
    RewriteRule(
        r"\[(?:attach|img|media|video|youtube)(?:=[^\[\]]*)?\][^\[\s]*\[/\w+\]|"
        rf"\[/?(?:{_BBCODE_TAGS})(?::\w+)*(?:(?:\s\w+)?=[^\[\]]*)?\]"
    ),
)

# Handles that hold a domain, and links without a scheme. `cleaning` removes the other links.
ADDRESS_RULE = RewriteRule(
    rf"@[\w.-]+@{_DOMAIN}\.[a-z]+|@[\w-]+\.bsky\.social|(?:https?://)?pic\.twitter\.com/\w+|"
    rf"(?:^|[\s(]){_DOMAIN}\.{_COMMON_TLD}/[!-~]*"
)
