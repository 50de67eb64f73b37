"""The encoding of a text file, as chardet detects it."""

import re

import chardet

from xmf_spark.errors import InputError

_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# chardet's confidence is a similarity to text in the encoding: a correct guess on a few words gets
# 0.05, and less on accented letters.
_MIN_CONFIDENCE = {"gb18030": 0.02, "big5hkscs": 0.02, "cp1252": 0.0001}
# These score up to 0.2 on a few Chinese words, so a lower score is not even a rival guess.
_OTHER_ENCODINGS = ("cp932", "cp949", "cp874", "cp1251")
_MIN_OTHER_CONFIDENCE = 0.25
_MIN_RATIO_TO_RIVAL = 3.0
# For each guess, the samples that are common characters in the other Chinese encoding too. On
# those, chardet prefers the wrong one by a ratio of up to about 15.
_AMBIGUOUS_SAMPLES = {
    "gb18030": re.compile(rb"(?:[\0-\x7f]|[\xa4-\xc6][@-\xfe])*+"),
    "big5hkscs": re.compile(rb"(?:[\0-\x7f]|[\xb0-\xf7][\xa1-\xfe])*+"),
}
_MIN_RATIO_IF_AMBIGUOUS = 20.0
# No other encoding is trusted on a sample that could be one or two Chinese characters.
_SHORT_CHINESE_SAMPLE = re.compile(rb"(?:[\x81-\xfe][@-\xfe]){1,2} ")
# A table is mostly ids and repeated values, which would decide the scores. The ASCII bytes here
# can be part of a Chinese character.
_NON_ASCII_WORD = re.compile(rb"(?<![0-9@-\xff])[0-9@-\x7f]*+[\x80-\xff][0-9@-\xff]*")
# A tiny file whose one non-ASCII word is valid both as GBK (一一) and as UTF-8 (һһ).
_GBK_OR_UTF8 = re.compile(
    rb"[\0-\x7f]{0,500}(?<![A-Za-z])"
    rb"((?:[\xc2-\xdf][\xa1-\xbf]){2,4}|[\xc4-\xdf][\xa1-\xbf])"
    rb"(?![A-Za-z])[\0-\x7f]{0,500}"
)


def detect_encoding(head: bytes, where: str) -> str:
    """The codec for a file that starts with `head`, or UTF-8 if chardet's guess is not trusted.

    Rows that are not UTF-8 are then bad rows, whose message asks for --encoding.
    """
    if match := _GBK_OR_UTF8.fullmatch(head):
        raise InputError(
            f'{where} is too short to show its encoding: it has "{match[1].decode("gb18030")}" in '
            f'gb18030, or "{match[1].decode()}" in utf-8. Name the encoding with --encoding.'
        )
    sample = _select_sample(head)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=(*_UNICODE, *_MIN_CONFIDENCE, *_OTHER_ENCODINGS),
        no_match_encoding=None,
        compat_names=False,
    )
    scores = {
        guess["encoding"]: guess["confidence"]
        for guess in guesses
        if guess["encoding"]
        and (
            guess["encoding"] not in _OTHER_ENCODINGS
            or guess["confidence"] >= _MIN_OTHER_CONFIDENCE
        )
    }
    encoding = next(iter(scores), "utf-8")
    if encoding in _UNICODE:
        return encoding
    min_ratio = _MIN_RATIO_TO_RIVAL
    if encoding not in _AMBIGUOUS_SAMPLES:
        if _SHORT_CHINESE_SAMPLE.fullmatch(sample):
            return "utf-8"
    elif _AMBIGUOUS_SAMPLES[encoding].fullmatch(sample):
        min_ratio = _MIN_RATIO_IF_AMBIGUOUS
    confidence, *rivals = scores.values()
    threshold = max(_MIN_CONFIDENCE.get(encoding, 0), min_ratio * max(rivals, default=0))
    return encoding if confidence >= threshold and not _is_mostly_utf8(head) else "utf-8"


def _select_sample(head: bytes) -> bytes:
    """The distinct non-ASCII words, or all of `head` if it has the zeros of UTF-16 or UTF-32."""
    if b"\0" in head[:1024]:
        return head
    return b"".join(word + b" " for word in dict.fromkeys(_NON_ASCII_WORD.findall(head)))


def _is_mostly_utf8(head: bytes) -> bool:
    # chardet rules UTF-8 out for one invalid byte, and then rates mojibake as high as real text.
    valid = head.decode("utf-8", "ignore")
    invalid_count = len(head.decode("utf-8", "replace")) - len(valid)
    return len(valid) - len(valid.encode("ascii", "ignore")) >= invalid_count
