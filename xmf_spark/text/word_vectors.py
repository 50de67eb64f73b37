"""Trained word2vec and doc2vec models, and how they turn word counts into D without gensim."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from xmf_spark.text.standardising import centre_and_scale

MIN_COUNT = 3
NEGATIVES = 5
# Ai et al.'s γ: the penalty on the squared length of a user's vector.
DOCUMENT_PENALTY = 10.0

_MOST_NEWTON_STEPS = 50
_CLOSE_ENOUGH = 1e-6


@dataclass(frozen=True)
class WordModel:
    centre: np.ndarray
    scale: np.ndarray

    def encode(self, word_counts: sparse.csr_array) -> np.ndarray:
        """D for each row, which must have a word. It does not depend on the other rows."""
        return (self.codes(word_counts).astype(np.float32) - self.centre) * self.scale

    def codes(self, word_counts: sparse.csr_array) -> np.ndarray:
        raise NotImplementedError

    def standardised(self, word_counts: sparse.csr_array) -> Self:
        centre, scale = centre_and_scale(self.codes(word_counts))
        return replace(self, centre=centre, scale=scale)

    def to_tensors(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(array) for name, array in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        return cls(**tensors)


@dataclass(frozen=True)
class MeanOfWords(WordModel):
    """word2vec: a user is the mean of the vectors of all that they wrote."""

    vectors: np.ndarray

    def codes(self, word_counts: sparse.csr_array) -> np.ndarray:
        return word_counts @ self.vectors.astype(np.float64) / word_counts.sum(axis=1)[:, None]


@dataclass(frozen=True)
class ParagraphVectors(WordModel):
    """doc2vec: a user is the d that minimises PV-DBOW's loss, with the words' vectors c held:

        -Σ_w n_w log σ(d·c_w) - NEGATIVES · Σ_w n_w · E_noise[log σ(-d·c)] + γ|d|²

    That is convex, and word order is no part of it. gensim's `infer_vector` takes random steps
    towards this point, without the penalty and on the first 10,000 words.
    """

    vectors: np.ndarray
    kept_shares: np.ndarray
    """The share of each word's occurrences that training kept: n is the count times this."""
    noise_words: np.ndarray
    noise_shares: np.ndarray

    def codes(self, word_counts: sparse.csr_array) -> np.ndarray:
        vectors = self.vectors.astype(np.float64)
        noise = -vectors[self.noise_words]
        codes = np.zeros((word_counts.shape[0], vectors.shape[1]))
        for row, (start, end) in enumerate(pairwise(word_counts.indptr)):
            words = word_counts.indices[start:end]
            counts = word_counts.data[start:end] * self.kept_shares[words]
            weights = np.concatenate([counts, NEGATIVES * counts.sum() * self.noise_shares])
            codes[row] = _best_vector(np.concatenate([vectors[words], noise]), weights)
        return codes


def _best_vector(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method on `γ|d|² - Σ weight · log σ(d·target)`."""

    def loss(vector: np.ndarray) -> float:
        return DOCUMENT_PENALTY * vector @ vector - weights @ log_expit(targets @ vector)

    vector = np.zeros(targets.shape[1])
    ridge, lowest = 2 * DOCUMENT_PENALTY * np.eye(len(vector)), loss(vector)
    for _ in range(_MOST_NEWTON_STEPS):
        misses = expit(-(targets @ vector))
        curvature = ridge + (targets.T * (weights * misses * (1 - misses))) @ targets
        step = np.linalg.solve(curvature, (weights * misses) @ targets - ridge @ vector)
        while np.abs(step).max() > _CLOSE_ENOUGH and (reached := loss(vector + step)) > lowest:
            step /= 2
        if np.abs(step).max() <= _CLOSE_ENOUGH:
            break
        vector, lowest = vector + step, reached
    return vector
