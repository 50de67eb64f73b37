"""How posts become the text factors D."""

from typing import Annotated, Literal

from pydantic import Field

from xmf_spark.settings.group import Group


class TextSettings(Group):
    encoder: Literal["sdae", "word2vec", "doc2vec", "none"] = "sdae"
    """What turns a user's words into text factors."""

    text_dims: int = Field(default=3, ge=1, le=64)
    """How many numbers describe a user's posts (the width of D)."""

    segmenter: Literal["rjieba", "jieba"] = "rjieba"
    """What splits Chinese into words. rjieba is jieba's Rust build."""

    dictionary: str | None = None
    """A UTF-8 file of words to keep whole, one a line, in jieba's format: word [frequency]."""

    stop_words: str | None = None
    """A UTF-8 file of words to leave out, one a line, on top of the built-in ones."""

    vocabulary_size: int = Field(default=4000, ge=1, le=100_000)
    """How many words make the bag of words."""

    vocabulary_ranking: Literal["users", "occurrences"] = "users"
    """Rank words for the vocabulary by how many users wrote them, or by how often they occur."""

    sdae_layers: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = (64, 16)
    """The widths of the autoencoder's layers before the last, D. None is made narrower than D."""

    sdae_epochs: int = Field(default=1, ge=1, le=1000)
    """How many passes over the sample train each layer."""

    sdae_batch: int = Field(default=256, ge=1, le=8192)
    """How many users make one training step."""

    sdae_sample: int = Field(default=8192, ge=2, le=1_000_000)
    """The most users that the autoencoder is trained on. It then encodes everyone."""

    word_epochs: int = Field(default=5, ge=1, le=1000)
    """How many passes over the posts train word2vec or doc2vec."""

    # Excluded from dumps: it is no part of a stored encoder or of its key.
    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", exclude=True)
    """Where the autoencoder is trained. auto uses a GPU if torch can run on it."""

    on_topic: bool = False
    """Use only the posts that contain a title from --items, for each domain apart."""

    ambiguous_titles: str | None = None
    """A UTF-8 file of titles that do not put a post on topic, one a line."""


# The published settings, applied by `--preset paper`. The sample holds all of its 21,356 users.
PAPER_TEXT: dict[str, object] = {
    "encoder": "sdae",
    "text_dims": 3,
    "vocabulary_size": 4000,
    "vocabulary_ranking": "occurrences",
    "sdae_layers": (800, 100, 20),
    "sdae_epochs": 25,
    "sdae_batch": 64,
    "sdae_sample": 25_000,
}
