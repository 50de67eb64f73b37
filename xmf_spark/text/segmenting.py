"""Cleaned text to words."""

import logging
import string
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import rjieba
from ahocorasick_rs import AhoCorasick, MatchKind

from xmf_spark.text.cleaning import RULES_VERSION, SPACE, clean, compose_characters
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.scripts import END_OF_POST, code_points, find_icu_characters, is_han

Segmenter = Callable[[str], list[str]]

# rjieba is twice as fast on pieces of this size as on single posts or on a whole batch.
_CHARACTERS_PER_CALL = 1000
# Cleaned text never holds it.
_CUT = "\0"
# In Thai, Lao and Khmer. ICU attaches them to the word that they repeat.
_REPETITION_MARKS = code_points("ๆໆៗ")


@dataclass(frozen=True)
class Tokens:
    """The words of some posts, in order, stop words included."""

    spellings: pa.BinaryArray
    """In UTF-32, as they lie in the text: only the distinct ones are ever decoded."""
    per_post: np.ndarray


def tokenize(posts: pa.Array, lexicon: Lexicon) -> Tokens:
    text = clean(posts, lexicon.rules_version)
    codes = code_points(text)
    in_word = codes > SPACE
    # The segmenter decides only next to a Han character. Left to itself it would cut "café" in
    # two, and "apple" too if the dictionary held "app".
    han = is_han(codes)
    starts = _cuts(text, segmenter_for(lexicon))
    starts[1:] &= han[1:] | han[:-1]
    if lexicon.rules_version > 1 and not text.isascii():
        indices, is_boundary = find_icu_boundaries(codes, lexicon.dictionary)
        starts[indices] = is_boundary
    starts[1:] |= ~in_word[:-1]
    starts &= in_word

    # The text ends in a line break, so every word has a character after it.
    first_indices = np.flatnonzero(starts)
    last_indices = np.flatnonzero(in_word[:-1] & (starts[1:] | ~in_word[1:]))
    offsets = np.zeros(len(first_indices) + 1, np.int32)
    np.cumsum(4 * (last_indices - first_indices + 1), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(codes[in_word])]
    before_end = np.searchsorted(first_indices, np.flatnonzero(codes == END_OF_POST))
    return Tokens(
        pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers),
        np.diff(before_end, prepend=0),
    )


def find_icu_boundaries(
    codes: np.ndarray, dictionary: tuple[tuple[str, int | None], ...] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Segment the Japanese, Thai, Lao, Khmer and Burmese in `codes`, which ends in a line break.

    Return the indices of those characters and of the one after each run of them, and for each
    index whether there is a word boundary before it.
    """
    selected = find_icu_characters(codes)
    if not len(selected):
        return selected, np.zeros(0, bool)
    # A line for each run, so that ICU reads nothing else.
    run_ends = np.append(np.flatnonzero(np.diff(selected) > 1) + 1, len(selected))
    indices = np.insert(selected, run_ends, selected[run_ends - 1] + 1)
    runs = np.insert(codes[selected], run_ends, END_OF_POST)
    text = runs.tobytes().decode("utf-32-le")
    is_boundary = _cuts(text, _segment_with_icu) | np.isin(runs, _REPETITION_MARKS)
    if dictionary:
        for _, start, end in _build_matcher(dictionary).find_matches_as_indexes(text):
            if is_boundary[start] and is_boundary[end]:
                is_boundary[start + 1 : end] = False
    return indices, is_boundary


def _segment_with_icu(text: str) -> Iterable[str]:
    # Imported here, so that only text in these scripts loads ICU's 30 MB of data.
    from icu4py.breakers import WordBreaker

    # The script selects the dictionary, whatever the locale.
    return WordBreaker(text, "und")


@lru_cache(maxsize=1)
def _build_matcher(dictionary: tuple[tuple[str, int | None], ...]) -> AhoCorasick:
    return AhoCorasick([word for word, _ in dictionary], MatchKind.LeftmostLongest)


def decode(spellings: pa.BinaryArray, rules_version: int = RULES_VERSION) -> pa.StringArray:
    one_list = pa.ListArray.from_arrays([0, len(spellings)], spellings)
    lines = pc.binary_join(one_list, "\n".encode("utf-32-le"))[0].as_py().decode("utf-32-le")
    words = pc.split_pattern(compose_characters(lines, rules_version), "\n")
    return words.values[: len(spellings)]


def worth_counting(words: pa.StringArray, lexicon: Lexicon) -> np.ndarray:
    """False for stop words, numbers and lone letters."""
    listed = pc.is_in(words, pa.array([*lexicon.stop_words, *string.ascii_lowercase]))
    return ~pc.or_(listed, pc.utf8_is_decimal(words)).to_numpy(zero_copy_only=False)


def segmenter_for(lexicon: Lexicon) -> Segmenter:
    return _segmenter(lexicon.segmenter, lexicon.dictionary)


# Workers outlive jobs, so the libraries' global segmenters would keep an earlier job's words.
@lru_cache(maxsize=1)
def _segmenter(name: str, dictionary: tuple[tuple[str, int | None], ...]) -> Segmenter:
    if name == "rjieba":
        engine = rjieba.Jieba()
        for word, frequency in dictionary:
            engine.add_word(word, frequency, None)
        return engine.cut

    import jieba

    jieba.setLogLevel(logging.WARNING)
    reference = jieba.Tokenizer()
    # jieba would otherwise load whatever anyone on the machine has left in /tmp/jieba.cache.
    with tempfile.TemporaryDirectory() as reference.tmp_dir:
        reference.initialize()
    for word, frequency in dictionary:
        reference.add_word(word, frequency)
    return reference.lcut


def pieces(text: str) -> Iterator[str]:
    """Runs of whole lines, of the size that the segmenter is quickest on."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHARACTERS_PER_CALL) + 1 or len(text)
        yield text[start:end]
        start = end


def _cuts(text: str, segment: Callable[[str], Iterable[str]]) -> np.ndarray:
    """True at each character that the segmenter starts a token with."""
    # Joining is several times as fast as asking each token for its length.
    marked = (piece if piece.isascii() else _CUT.join(segment(piece)) for piece in pieces(text))
    marks = np.flatnonzero(code_points(_CUT.join(["", *marked])) == ord(_CUT))
    cuts = np.zeros(len(text) + 1, bool)
    cuts[marks - np.arange(len(marks))] = True
    return cuts[:-1]
