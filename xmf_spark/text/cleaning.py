"""Posts to plain text: no markup, no signs, lower case, simplified Chinese."""

import sys
import unicodedata
from functools import cache

import numpy as np
import opencc
import pyarrow as pa
import pyarrow.compute as pc

from xmf_spark.text.markup import ADDRESS_RULE, DECODING_RULES, TAG_RULES
from xmf_spark.text.quotations import BLOCK_QUOTATION_RULE, PLAIN_QUOTATION_RULES
from xmf_spark.text.rewriting import apply_rules
from xmf_spark.text.scripts import END_OF_POST, code_points, find_japanese_lines

SPACE = ord(" ")

# A stored encoder keeps the version that its vocabulary was made with. Version 1 has no rewrite
# rules, no ICU segmentation, and simplifies Japanese.
RULES_VERSION = 2

_REWRITE_RULES = (
    *DECODING_RULES,
    BLOCK_QUOTATION_RULE,
    *TAG_RULES,
    *PLAIN_QUOTATION_RULES,
    ADDRESS_RULE,
)

_HAN = "一-鿿"
_NAME = f"[{_HAN}0-9a-z_·-]"
_GAP = r"[\s\x{a0}\x{200b}\x{3000}]"
_EMOTICON = rf"\[[{_HAN}0-9a-z]{{1,8}}\]"
_VIDEO = "的(?:微博|秒拍)(?:[视視][频頻]|直播)"
# RE2 syntax. Where two start at the same place, the earlier wins.
_MARKUP = "(?is)" + "|".join(
    [
        # The rest of a repost chain is other people's words.
        r"// ?[@＠].*",
        r"(?:https?://|www\.)[!-~]+",
        r"</?(?:a|br|p|span|img|div)(?:\s[^<>]*)?/?>|&#?[0-9a-z]{2,6};",
        # A name may run straight into the sentence. A run too long to be a name stays as text.
        rf"(?:回[复復覆])?(?:[@＠]{_NAME}{{1,15}})+(?:{_GAP}|[:：])",
        rf"(?:[@＠]{_NAME}{{1,6}})+(?:{_EMOTICON}|[^{_HAN}0-9a-z_·@＠-]|$)",
        r"[@＠][0-9a-z_.-]+",
        _EMOTICON,
        rf"(?:(?:^|{_GAP}){_NAME}+)?{_VIDEO}",
        "[转轉][发發]微博|[网網][页頁][链鏈][接结結]|(?:分享|查看)(?:[图圖]片|[视視][频頻])",
        rf"(?:展[开開]|收起)全文|(?:\.\.\.|…){_GAP}*全文|(?:^|{_GAP})全文{_GAP}*$",
        f"^(?:repost|[转轉][发發]){_GAP}*$",
        "抱歉[，,](?:此微博|由[于於]作者[设設]置|作者已[设設]置).*",
        "(?:此|[该該])微博(?:已被|因被|因[违違]反|不[适適]宜).*|[该該][账賬帳][号號]因被投[诉訴].*",
        # A line break will mark the end of a post.
        r"\n",
    ]
)

# NFKC decomposes these Thai and Lao letters into sequences that nobody types.
_COMPOSED_LETTERS = {unicodedata.normalize("NFKC", letter): letter for letter in "ำຳໜໝ"}

_UNSEEN, _INVISIBLE = 0, 1
_plain_forms = np.zeros(sys.maxunicode + 1, np.uint32)


def clean(posts: pa.Array, rules_version: int = RULES_VERSION) -> str:
    """One line for each post, holding only letters, digits and single spaces."""
    return fold(strip_markup(posts, rules_version), rules_version)


def fold(text: str, rules_version: int = RULES_VERSION) -> str:
    """Spell `text` in the one way that words are counted in. Line breaks stay."""
    text = normalize_characters(text)
    return _normalize_by_language(text) if rules_version > 1 else simplify_han(text)


def strip_markup(posts: pa.Array, rules_version: int = RULES_VERSION) -> str:
    """One line for each post, without markup, links, mentions and other people's words."""
    posts = posts.fill_null("")
    if rules_version > 1:
        posts = apply_rules(posts, _REWRITE_RULES)
    stripped = pc.replace_substring_regex(posts, _MARKUP, " ")
    one_list = pa.ListArray.from_arrays([0, len(stripped)], stripped)
    return pc.binary_join(one_list, pa.scalar("\n", stripped.type))[0].as_py() + "\n"


def normalize_characters(text: str) -> str:
    """Make each letter lower case and plain, and each run of signs a space. Line breaks stay."""
    codes = code_points(text)
    plain = _plain_forms.take(codes)
    if not plain.all():
        for code in np.unique(codes[plain == _UNSEEN]).tolist():
            _plain_forms[code] = _plain_form(chr(code))
        plain = _plain_forms.take(codes)
    wanted = plain != _INVISIBLE
    wanted[1:] &= (plain[1:] != SPACE) | (plain[:-1] != SPACE)
    return plain[wanted].tobytes().decode("utf-32-le")


def compose_characters(text: str, rules_version: int = RULES_VERSION) -> str:
    """Normalize ligatures and combining marks, which `normalize_characters` sees one at a time."""
    text = unicodedata.normalize("NFKC", text)
    if rules_version > 1:
        for sequence, letter in _COMPOSED_LETTERS.items():
            text = text.replace(sequence, letter)
    return text


def simplify_han(text: str) -> str:
    return text if text.isascii() else _simplifier().convert(text)


def _normalize_by_language(text: str) -> str:
    """Simplify the Chinese lines, and compose the kana of the Japanese ones."""
    if text.isascii() or not len(line_numbers := find_japanese_lines(code_points(text))):
        return simplify_han(text)
    lines = np.array(text.split("\n"), object)
    is_japanese = np.zeros(len(lines), bool)
    is_japanese[line_numbers] = True
    # ICU splits words at a separate voicing mark, which half-width katakana has.
    lines[is_japanese] = [unicodedata.normalize("NFC", line) for line in lines[is_japanese]]
    if not is_japanese.all():
        lines[~is_japanese] = simplify_han("\n".join(lines[~is_japanese])).split("\n")
    return "\n".join(lines)


def _plain_form(character: str) -> int:
    category = unicodedata.category(character)
    if character == "\n":
        return END_OF_POST
    if category == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return _INVISIBLE
    usual = unicodedata.normalize("NFKC", character).lower()
    if len(usual) == 1:
        character, category = usual, unicodedata.category(usual)
    is_part_of_word = category[0] == "L" or category in ("Nd", "Mn", "Mc")
    return ord(character) if is_part_of_word else SPACE


@cache
def _simplifier() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")
