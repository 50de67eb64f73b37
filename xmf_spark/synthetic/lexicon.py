"""The pieces that synthetic text is made of: jieba's words, some English, and Weibo's markup."""

import functools
import importlib.metadata
import string
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from xmf_spark.synthetic.draws import stream

_CHINESE_WORDS = 30_000
# The commonest words are grammar, which everybody uses alike.
_GRAMMAR_WORDS = 100
_NAMES = 500

_ENGLISH = (
    "love happy music game coffee weekend travel photo team online city night summer food style "
    "design phone video party dream family friend school work life star live show news art"
)
_EMOTICONS = "哈哈 泪 心 赞 怒 吃惊 加油 鼓掌 偷笑 晕"
_PUNCTUATION_SHARES = {"，": 0.06, "。": 0.025, "！": 0.01, "？": 0.004, "～": 0.002, "…": 0.002}


@dataclass(frozen=True)
class Lexicon:
    """A text is its pieces joined with nothing between them."""

    pieces: pa.Array
    frequencies: np.ndarray
    is_content: np.ndarray
    """Whether a piece's use depends on who writes, or about what."""
    is_prose: np.ndarray
    """Whether a piece belongs in a review, which has none of Weibo's markup."""
    title_words: pa.Array

    def loadings(self, rng: np.random.Generator, dims: int) -> np.ndarray:
        """A random direction for each content piece, and zero for the rest: (dims, pieces)."""
        return rng.standard_normal((dims, len(self.pieces)), dtype=np.float32) * self.is_content


@functools.cache
def load_lexicon() -> Lexicon:
    words, counts = _commonest_chinese_words()
    two_characters = words.filter(pc.equal(pc.utf8_length(words), 2))
    # (pieces, their shares of all text, is_content, is_prose)
    kinds = [
        (words[:_GRAMMAR_WORDS], counts[:_GRAMMAR_WORDS] / counts.sum() * 0.87, False, True),
        (words[_GRAMMAR_WORDS:], counts[_GRAMMAR_WORDS:] / counts.sum() * 0.87, True, True),
        (pa.array(_PUNCTUATION_SHARES), np.array([*_PUNCTUATION_SHARES.values()]), False, True),
        (*_zipf([f" {word} " for word in _ENGLISH.split()], 0.005), True, True),
        *((*_zipf(pieces, share), False, False) for pieces, share in _markup(two_characters)),
    ]
    pieces, shares, is_content, is_prose = zip(*kinds, strict=True)
    lengths = [len(kind) for kind in pieces]
    return Lexicon(
        pieces=pa.concat_arrays(pieces),
        frequencies=np.concatenate(shares).astype(np.float32),
        is_content=np.repeat(is_content, lengths),
        is_prose=np.repeat(is_prose, lengths),
        title_words=two_characters[2_000:],
    )


def join_pieces(pieces: pa.Array, indexes: np.ndarray, lengths: np.ndarray) -> pa.Array:
    """One text for each of `lengths`, from that many consecutive `indexes` into `pieces`."""
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, pieces.take(indexes)), "")


def _commonest_chinese_words() -> tuple[pa.Array, np.ndarray]:
    dictionary = pyarrow.csv.read_csv(
        str(importlib.metadata.distribution("jieba").locate_file("jieba/dict.txt")),
        pyarrow.csv.ReadOptions(column_names=["word", "count", "tag"]),
        pyarrow.csv.ParseOptions(delimiter=" "),
    )
    chinese = dictionary.filter(pc.match_substring_regex(dictionary["word"], r"^\p{Han}+$"))
    commonest = chinese.sort_by([("count", "descending")])[:_CHINESE_WORDS]
    return commonest["word"].combine_chunks(), commonest["count"].to_numpy()


def _markup(words: pa.Array) -> list[tuple[list[str], float]]:
    """Each kind of markup, with its share of all pieces."""
    rng = stream(0, "markup")
    names, topics = rng.choice(words[:5_000].to_pylist(), (2, _NAMES, 2))
    codes = rng.choice(list(string.ascii_letters), (_NAMES, 7))
    return [
        ([f"@{''.join(name)} " for name in names], 0.004),
        ([f"//@{''.join(name)}:" for name in names], 0.0005),
        ([f"#{''.join(topic)}#" for topic in topics], 0.008),
        ([f"[{emoticon}]" for emoticon in _EMOTICONS.split()], 0.004),
        ([f" http://t.cn/{''.join(code)} " for code in codes], 0.001),
        ([" 网页链接 ", "\u200b", "\u3000"], 0.003),
    ]


def _zipf(pieces: list[str], share: float) -> tuple[pa.Array, np.ndarray]:
    weights = 1 / np.arange(2, len(pieces) + 2)
    return pa.array(pieces), share * weights / weights.sum()
