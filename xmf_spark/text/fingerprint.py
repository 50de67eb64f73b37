"""The tokenizer's version, for the key of everything that is cached after tokenization."""

import hashlib
import unicodedata
from importlib.metadata import version
from importlib.resources import files

# The modules and libraries that decide, with a `Lexicon`, which words a post has.
_MODULES = ("cleaning", "markup", "quotations", "rewriting", "scripts", "segmenting")
_PACKAGES = ("rjieba", "jieba", "opencc", "icu4py")


def compute_tokenizer_fingerprint() -> str:
    """A digest of the tokenizer's source, its libraries' versions and the Unicode version."""
    sources = [(files("xmf_spark.text") / f"{name}.py").read_bytes() for name in _MODULES]
    versions = [*map(version, _PACKAGES), unicodedata.unidata_version]
    return hashlib.sha256(ascii([sources, versions]).encode()).hexdigest()[:16]
