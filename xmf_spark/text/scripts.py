"""The scripts that are written without spaces, and which lines are Japanese."""

from functools import cache

import numpy as np

END_OF_POST = ord("\n")

# Bit flags in the table of characters.
_KANA, _SOUTHEAST_ASIAN, _JAPANESE_KANJI, _CHINESE_HANZI = 1, 2, 4, 8

# Inclusive ranges. Kana includes the iteration mark 々. Digits are left out.
_KANA_RANGES = ((0x3005, 0x3006), (0x3041, 0x30FF), (0x31F0, 0x31FF))
_SOUTHEAST_ASIAN_RANGES = (
    (0x0E01, 0x0E4E),  # Thai
    (0x0E81, 0x0ECE),  # Lao
    (0x0EDC, 0x0EDF),
    (0x1000, 0x103F),  # Myanmar
    (0x1050, 0x108F),
    (0x1780, 0x17DD),  # Khmer
)
_FIRST_FLAGGED = _SOUTHEAST_ASIAN_RANGES[0][0]
_COMMON_HAN = range(0x4E00, 0xA000)
# These are common kanji too, but far more frequent in Chinese.
_CHINESE_FUNCTION_WORDS = "的了是我也這那"
_TABLE_SIZE = 0x10000


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def is_han(codes: np.ndarray) -> np.ndarray:
    return ((codes >= 0x3400) & (codes <= 0x9FFF)) | (codes >= 0x20000)


def find_japanese_lines(codes: np.ndarray) -> np.ndarray:
    """The numbers of the lines in which more characters indicate Japanese than Chinese.

    Kana alone does not decide: Chinese posts quote Japanese titles, and use kana in emoticons.
    """
    indices, line_numbers = _select_lines(codes)
    return np.unique(line_numbers[_is_in_japanese_line(codes[indices], line_numbers)])


def find_icu_characters(codes: np.ndarray) -> np.ndarray:
    """The indices of kana, Thai, Lao, Khmer and Burmese, and of Han in Japanese lines."""
    indices, line_numbers = _select_lines(codes)
    selected = codes[indices]
    is_kanji = is_han(selected) & _is_in_japanese_line(selected, line_numbers)
    return indices[is_kanji | _has_flag(selected, _KANA | _SOUTHEAST_ASIAN)]


def _select_lines(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index and line number of each character in a line that may need ICU.

    Chinese and English text has few such lines, so all further work on it is negligible.
    """
    candidates = np.flatnonzero(codes >= _FIRST_FLAGGED)
    flags = _KANA | _SOUTHEAST_ASIAN | _JAPANESE_KANJI
    flagged = candidates[_has_flag(codes[candidates], flags)]
    if not len(flagged):
        return flagged, flagged
    bounds = np.concatenate([[0], np.flatnonzero(codes == END_OF_POST) + 1, [len(codes)]])
    line_numbers = np.unique(np.searchsorted(bounds, flagged, side="right") - 1)
    ends = bounds[line_numbers + 1]
    lengths = ends - bounds[line_numbers]
    indices = np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)
    return indices, np.repeat(line_numbers, lengths)


def _is_in_japanese_line(codes: np.ndarray, line_numbers: np.ndarray) -> np.ndarray:
    # An isolated kana is part of an emoticon.
    is_letter = np.pad(_has_flag(codes, _KANA) | is_han(codes), 1)
    is_japanese = _has_flag(codes, _KANA | _JAPANESE_KANJI) & (is_letter[:-2] | is_letter[2:])
    votes = is_japanese.astype(np.int8) - _has_flag(codes, _CHINESE_HANZI)
    return (np.bincount(line_numbers, votes) > 0)[line_numbers]


def _has_flag(codes: np.ndarray, flags: int) -> np.ndarray:
    return (_build_flag_table().take(codes, mode="clip") & flags) > 0


@cache
def _build_flag_table() -> np.ndarray:
    table = np.zeros(_TABLE_SIZE, np.uint8)
    for flag, ranges in ((_KANA, _KANA_RANGES), (_SOUTHEAST_ASIAN, _SOUTHEAST_ASIAN_RANGES)):
        for first, last in ranges:
            table[first : last + 1] = flag
    # The national character sets say which language uses a character. Rows 16 to 47 of
    # JIS X 0208 are its level 1, the kanji in common use.
    pairs = (bytes([row, cell]) for row in range(0xB0, 0xD0) for cell in range(0xA1, 0xFF))
    kanji = "".join(pair.decode("euc_jp", "ignore") for pair in pairs)
    table[_COMMON_HAN.start : _COMMON_HAN.stop] = _CHINESE_HANZI
    table[code_points(kanji)] = _JAPANESE_KANJI
    for encoding in ("gb2312", "big5hkscs"):
        table[code_points(kanji.encode(encoding, "ignore").decode(encoding))] = 0
    table[code_points(_CHINESE_FUNCTION_WORDS)] = _CHINESE_HANZI
    return table
