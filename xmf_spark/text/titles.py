"""Finding the posts that name a title."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from ahocorasick_rs import AhoCorasick

from xmf_spark.text.cleaning import (
    SPACE,
    compose_characters,
    normalize_characters,
    simplify_han,
    strip_markup,
)
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.scripts import END_OF_POST, code_points, is_han
from xmf_spark.text.segmenting import decode, find_icu_boundaries, tokenize, worth_counting

_FEWEST_CHARACTERS = 3
# A catalogue's note, such as (1995) or （第2版）, which nobody types.
_NOTE = re.compile(r"(?<=\S)\s?[(（][^()（）]*[)）]\s*$")
_HAN = "[\u3400-\u9fff\U00020000-\U0010ffff]"
_HAS_HAN = re.compile(_HAN)
_SPACE_BESIDE_HAN = re.compile(f"(?<={_HAN}) | (?={_HAN})")


def telling_titles(titles: Iterable[str], ambiguous: Iterable[str], lexicon: Lexicon) -> list[str]:
    """The spellings to look for, sorted: those of every title that is not ambiguous."""
    listed = {_closed_up(title) for title in _normalised(ambiguous)}
    kept = [title for title in set(_normalised(titles)) if _closed_up(title) not in listed]
    if not kept:
        return []
    tokens = tokenize(pa.array(kept, pa.string()), lexicon)
    title_of_token = np.repeat(np.arange(len(kept)), tokens.per_post)
    with_a_word = np.unique(title_of_token[worth_counting(decode(tokens.spellings), lexicon)])
    rows = (row for row in with_a_word if _is_long_enough(kept[row], tokens.per_post[row]))
    return sorted({form for row in rows for form in (kept[row], _closed_up(kept[row]))})


class TitleFinder:
    def __init__(self, spellings: Sequence[str]) -> None:
        self._automaton = AhoCorasick(spellings)

    def on_topic(self, posts: pa.Array) -> np.ndarray:
        """For each post, whether it contains a title."""
        text = _normalize_text(strip_markup(posts))
        matches = self._automaton.find_matches_as_indexes(text, overlapping=True)
        _, starts, ends = np.array(matches, np.int64).reshape(-1, 3).T
        codes = code_points(text)
        # Outside Chinese a title must be whole words: "the ring" is not in "breathe ringing".
        in_word = (codes > SPACE) & ~is_han(codes)
        mid_word = np.append(False, in_word[1:] & in_word[:-1])
        indices, is_boundary = find_icu_boundaries(codes)
        mid_word[indices[is_boundary]] = False
        starts = starts[~mid_word[starts] & ~mid_word[ends]]
        found = np.zeros(len(posts), bool)
        found[np.searchsorted(np.flatnonzero(codes == END_OF_POST), starts)] = True
        return found


def _normalised(titles: Iterable[str]) -> list[str]:
    lines = "".join(_NOTE.sub("", " ".join(title.split())) + "\n" for title in titles)
    return [line.strip() for line in _normalize_text(lines).split("\n")]


def _normalize_text(text: str) -> str:
    # Japanese is simplified too: a title without kana must match in a post of either language.
    return compose_characters(simplify_han(normalize_characters(text)))


def _closed_up(title: str) -> str:
    """哈利·波特 is as often typed 哈利波特."""
    return _SPACE_BESIDE_HAN.sub("", title)


def _is_long_enough(title: str, word_count: int) -> bool:
    if _HAS_HAN.search(title):
        return len(title.replace(" ", "")) >= _FEWEST_CHARACTERS
    return word_count > 1
