"""Tone: how generous a rater a text sounds like, learned from every word."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from xmf_spark.models.data import DomainData
from xmf_spark.models.remote import by_row
from xmf_spark.models.sparse import FADING_COUNT, row_counts
from xmf_spark.models.surprises import Surprises
from xmf_spark.text.weighting import Weighting

PARTS = 5
PENALTY = 20.0
STEPS = 20
# Past this many counts, evenly spaced texts stand for all.
MOST_COUNTS = 2_000_000


def fit_tone(data: DomainData, weighting: Weighting) -> np.ndarray:
    """(words, PARTS): each word's weight, in fits that each leave out a part of the users."""
    assert data.word_counts is not None
    surprises, counts = Surprises.within(data.ratings), row_counts(data.ratings)
    reviews = None if data.reviews is None else data.reviewed()
    writers = np.flatnonzero((counts > 0) & (row_counts(data.word_counts) > 0))
    size = row_counts(data.word_counts)[writers].sum() + (reviews.counts.nnz if reviews else 0)
    step = size // MOST_COUNTS + 1
    # A rater's posts stand for their mean rating, and a review for its own.
    writers = writers[::step]
    totals = by_row(data.ratings, lambda rows, run: surprises.of_run(rows, run).sum(axis=1))
    weights = np.sqrt(counts / (counts + FADING_COUNT) * FADING_COUNT)[writers]
    texts, targets = data.word_counts[writers], totals[writers] / counts[writers]
    if reviews:
        reviews = reviews.take(np.arange(0, len(reviews.users), step))
        texts = sparse.vstack([texts, reviews.counts], format="csr")
        targets = np.append(
            targets,
            surprises.of(reviews.items, np.clip(reviews.ratings, *data.histogram.values[[0, -1]])),
        )
        writers = np.append(writers, reviews.users)
        weights = np.append(weights, np.ones(len(reviews.users)))

    design = (sparse.diags_array(weights) @ weighting.apply(texts)[0]).tocsr()
    fits = np.zeros((design.shape[1], PARTS), np.float32)
    for part in range(PARTS):
        if len(rows := np.flatnonzero(writers % PARTS != part)):
            pulls = (weights * targets)[rows]
            fits[:, part] = lsqr(design[rows], pulls, PENALTY**0.5, iter_lim=STEPS)[0]
    return fits


def select_own_tones(tones: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each user's tone, from (users, PARTS) by every fit and their `counts` of ratings.

    A rater's tone comes from the fit that saw none of their own ratings. Otherwise it would look
    far more telling in training than it is for anyone new. Each fit must be centered, or its
    mean would give away the part that it left out.
    """
    users = np.arange(len(counts))
    return np.where(counts, tones[users, users % PARTS], tones.mean(axis=1))
