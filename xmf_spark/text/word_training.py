"""Training word2vec and doc2vec with gensim's compiled steps, on one thread so that runs repeat.

The loop around those steps is ours. gensim's own has no place for a penalty on document vectors,
and waits for ever if reading the corpus fails.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from gensim.models import Doc2Vec, Word2Vec
from gensim.models.doc2vec_inner import train_document_dbow
from gensim.models.word2vec_inner import MAX_WORDS_IN_BATCH, train_batch_sg

from xmf_spark.settings.text import TextSettings
from xmf_spark.text.word_vectors import DOCUMENT_PENALTY, NEGATIVES, MeanOfWords, ParagraphVectors

Posts = list[list[str]]

_WINDOW = 5
# Mikolov's threshold for thinning out frequent words, and his exponent for the noise.
_THINNING = 1e-3
_NOISE_EXPONENT = 0.75
_NOISE_DRAWS = 2048


@dataclass(frozen=True)
class Corpus:
    totals: dict[str, int]
    """How often each word to be learned occurs."""
    histories: Callable[[], Iterable[Posts]]
    """Reads every user's posts afresh, always in the same order."""


@dataclass(frozen=True)
class _Piece:
    user: int
    posts: Posts
    share: float
    """Of the user's words."""
    rate: float


def train_word2vec(corpus: Corpus, settings: TextSettings, seed: int) -> MeanOfWords:
    """Skip-gram with negative sampling, with each post as a sentence. Not yet standardised."""
    model = _untrained(Word2Vec, corpus, settings, seed, sg=1)
    work = np.zeros(settings.text_dims, np.float32)
    for piece in _pieces(corpus, model):
        train_batch_sg(model, piece.posts, piece.rate, work, False)
    return MeanOfWords(*_as_it_is(settings), model.wv.vectors)


def train_doc2vec(
    corpus: Corpus, writers: np.ndarray, settings: TextSettings, seed: int
) -> ParagraphVectors:
    """PV-DBOW with Ai et al.'s changes. `writers` counts each word's users. Not standardised."""
    model = _untrained(Doc2Vec, corpus, settings, seed, dm=0, dbow_words=1)
    noise = np.cumsum(writers.astype(np.float64) ** _NOISE_EXPONENT)
    noise /= noise[-1]
    model.cum_table = np.round(noise * model.cum_table[-1]).astype(np.uint32)
    documents: dict[int, np.ndarray] = {}
    for piece in _pieces(corpus, model):
        if piece.user not in documents:
            start = model.random.uniform(-0.5, 0.5, settings.text_dims) / settings.text_dims
            documents[piece.user] = start.astype(np.float32)
        vector = documents[piece.user]
        words = list(chain.from_iterable(piece.posts))
        train_document_dbow(model, words, [0], piece.rate, train_words=True, doctag_vectors=vector)
        vector *= np.exp(-2 * DOCUMENT_PENALTY * piece.rate * piece.share)

    # Evenly spaced draws stand for the noise, so that a user costs the same in any vocabulary.
    draws = np.searchsorted(noise, (np.arange(_NOISE_DRAWS) + 0.5) / _NOISE_DRAWS)
    noise_words, hits = np.unique(draws, return_counts=True)
    kept_shares = model.wv.expandos["sample_int"] / np.iinfo(np.uint32).max
    return ParagraphVectors(
        *_as_it_is(settings), model.syn1neg, kept_shares, noise_words, hits / _NOISE_DRAWS
    )


def _untrained[Model: Word2Vec](
    kind: type[Model], corpus: Corpus, settings: TextSettings, seed: int, **options: int
) -> Model:
    model = kind(
        vector_size=settings.text_dims,
        window=_WINDOW,
        negative=NEGATIVES,
        ns_exponent=_NOISE_EXPONENT,
        sample=_THINNING,
        epochs=settings.word_epochs,
        seed=seed,
        min_count=1,
        sorted_vocab=0,
        **options,
    )
    model.build_vocab_from_freq(corpus.totals)
    return model


def _as_it_is(settings: TextSettings) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(settings.text_dims, np.float32), np.ones(settings.text_dims, np.float32)


def _pieces(corpus: Corpus, model: Word2Vec) -> Iterator[_Piece]:
    """Every epoch's words, with a learning rate that falls in a straight line."""
    done, total = 0, model.epochs * sum(corpus.totals.values())
    for _ in range(model.epochs):
        for user, history in enumerate(corpus.histories()):
            known = [[word for word in post if word in corpus.totals] for post in history]
            model.random.shuffle(known)
            length = sum(map(len, known))
            for posts in _within_limit(known):
                size = sum(map(len, posts))
                rate = model.alpha + (model.min_alpha - model.alpha) * done / total
                yield _Piece(user, posts, size / length, rate)
                done += size


def _within_limit(posts: Posts) -> Iterator[Posts]:
    """gensim silently ignores words past 10,000 in a call, so a long history takes several."""
    group: Posts = []
    size = 0
    for post in posts:
        for start in range(0, len(post), MAX_WORDS_IN_BATCH):
            part = post[start : start + MAX_WORDS_IN_BATCH]
            if size + len(part) > MAX_WORDS_IN_BATCH:
                yield group
                group, size = [], 0
            group.append(part)
            size += len(part)
    if group:
        yield group
