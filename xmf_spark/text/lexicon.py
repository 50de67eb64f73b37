"""Everything that decides which words a post has."""

from dataclasses import dataclass
from pathlib import Path

from xmf_spark.errors import InputError
from xmf_spark.settings.text import TextSettings
from xmf_spark.text.cleaning import (
    RULES_VERSION,
    compose_characters,
    normalize_characters,
    simplify_han,
)
from xmf_spark.text.stop_words import BUILT_IN_STOP_WORDS

_HIGHEST_FREQUENCY = 10**9


@dataclass(frozen=True)
class Lexicon:
    """Holds words and not paths, so that it travels to the workers and stays with the encoder."""

    segmenter: str = "rjieba"
    dictionary: tuple[tuple[str, int | None], ...] = ()
    """The user's words, each with its frequency if one was given."""
    stop_words: tuple[str, ...] = tuple(sorted(BUILT_IN_STOP_WORDS))
    rules_version: int = RULES_VERSION
    """The version of the cleaning and segmentation rules."""


def read_lexicon(settings: TextSettings) -> Lexicon:
    entries: dict[str, int | None] = {}
    for number, line in enumerate(read_lines(settings.dictionary, "--dictionary"), start=1):
        word, *rest = line.split() or [""]
        frequency = int(rest[0]) if rest and rest[0].isdecimal() else None
        if frequency is not None and not 1 <= frequency <= _HIGHEST_FREQUENCY:
            raise InputError(
                f"{settings.dictionary}, line {number}: the frequency {frequency} is not between "
                f"1 and {_HIGHEST_FREQUENCY:,}. Change it, or leave it out."
            )
        entries.update(dict.fromkeys(_list_spellings(word), frequency))
    own = _list_spellings(" ".join(read_lines(settings.stop_words, "--stop-words")))
    stop_words = BUILT_IN_STOP_WORDS.union(map(compose_characters, own))
    return Lexicon(settings.segmenter, tuple(entries.items()), tuple(sorted(stop_words)))


def _list_spellings(text: str) -> list[str]:
    """The words of `text` as Chinese posts have them (simplified), and as Japanese posts do."""
    normalized = normalize_characters(text)
    return [*simplify_han(normalized).split(), *normalized.split()]


def read_lines(path: str | None, option: str) -> list[str]:
    if path is None:
        return []
    try:
        return Path(path).expanduser().read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give {option} a text file.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this {option} file is not UTF-8. Save it as UTF-8.") from error
