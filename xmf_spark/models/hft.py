"""HFT (McAuley and Leskovec, 2013): an item's factors also set the topics of its reviews."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from xmf_spark.kernels.products import pair_products
from xmf_spark.models.data import DomainData
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import mf
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.problem import Problem
from xmf_spark.models.remote import Matrix, by_row
from xmf_spark.models.sparse import entry_rows, with_values
from xmf_spark.models.terms import TopicLikelihood

# A word seen in every topic this often beforehand, so that none is impossible.
SMOOTHING = 0.1
TOPIC_ROUNDS = 2
STARTING_SHARPNESS = 4.0
# Unbounded, κ would grow while the factors shrank, and the reviews would escape the ridge.
SHARPNESS_BOUNDS = (1.0, 16.0)


def hft(data: DomainData, layout: Layout, penalties: Penalties, seed: int) -> Problem:
    plain = mf(data, layout, penalties, seed)
    user_step, item_step = plain.steps
    topics = Topics(data, item_step.table, layout, penalties.reviews)
    item_step = replace(item_step, terms=[*item_step.terms, topics.term])
    return replace(plain, steps=[user_step, item_step], after_sweep=topics.update)


class Topics:
    """The words of each topic (φ), κ, and how many of each item's words each topic explains."""

    def __init__(self, data: DomainData, items: np.ndarray, layout: Layout, weight: float) -> None:
        self._by_item, self._by_word = data.item_words, data.word_items
        self._factors = items[:, layout.factors]
        # Both tables are padded like the factors, for the kernel that multiplies their rows.
        self._shares = np.zeros_like(items)
        self._words = np.zeros((self._by_word.shape[0], layout.width), np.float32)
        self._columns = layout.factors
        totals = self._by_word @ np.ones(len(items), np.float32)
        self._words[:, self._columns] = _normalised(totals[:, None] + SMOOTHING)
        self.term = TopicLikelihood(np.zeros_like(self._factors), STARTING_SHARPNESS, weight)

    def update(self) -> None:
        """Expectation-maximisation of φ and κ, with the items' factors held."""
        term, shares, words = self.term, self._shares, self._words
        shares[:, self._columns] = softmax(term.sharpness * self._factors, axis=1)
        for _ in range(TOPIC_ROUNDS):
            counts = _explained(self._by_word, words, shares)
            words[:, self._columns] = _normalised(counts[:, self._columns] + SMOOTHING)
        term.counts = _explained(self._by_item, shares, words)[:, self._columns]

        def loss(sharpness: float) -> float:
            logs = log_softmax(np.float32(sharpness) * self._factors, axis=1)
            return -float(np.sum(term.counts * logs, dtype=np.float64))

        found = minimize_scalar(loss, bounds=SHARPNESS_BOUNDS, options={"xatol": 0.1})
        if found.fun < loss(term.sharpness):
            term.sharpness = float(found.x)


def _explained(counts: Matrix, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How many of each row's counts each topic explains, if `own · other` is a word's chance."""

    def explain(rows: slice, run: csr_array) -> np.ndarray:
        chances = pair_products(own[rows], entry_rows(run), other, run.indices)
        return own[rows] * (with_values(run, run.data / chances) @ other)

    return by_row(counts, explain)


def _normalised(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=0)
