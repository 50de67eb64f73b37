"""What is known of users from outside a domain's ratings: their words, and their other domains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from xmf_spark.models.data import DomainData
from xmf_spark.models.features import (
    Features,
    LinearMap,
    principal_directions,
    rated_rows,
    with_column,
    with_last_apart,
)
from xmf_spark.models.regression import Regression
from xmf_spark.models.remote import by_row, derived
from xmf_spark.models.sparse import FADING_COUNT, row_counts
from xmf_spark.models.text_evidence import TextEvidence, balance_common_direction, fit_text_evidence
from xmf_spark.models.tone import fit_tone, select_own_tones
from xmf_spark.text.weighting import Weighting, fit_weighting

# The directions of the words are found from about this many counts, of evenly spaced users.
SAMPLED_COUNTS = 3_000_000
WORD_DIRECTIONS = 64
# The shrinkage has five parameters, for which a smaller sample is enough.
EVIDENCE_COUNTS, EVIDENCE_USERS = 1_000_000, 5000


@dataclass(frozen=True)
class Outside:
    words: Features | None
    elsewhere: Features | None
    weighting: Weighting | None
    evidence: TextEvidence | None
    reliabilities: np.ndarray
    """How far each user's text is trusted, from 0 to 1."""

    @classmethod
    def of(cls, data: DomainData) -> Outside:
        # Zero stands for the user behind a typical rating, which is the best guess at a stranger.
        weights = row_counts(data.ratings)
        words = elsewhere = weighting = evidence = None
        reliabilities = data.has_posts.astype(np.float32)
        if data.word_counts is not None and weights @ (row_counts(data.word_counts) > 0):
            # Only raters' words can be tied to items, so other authors must not shape the features.
            sizes = row_counts(data.word_counts) * (weights > 0)
            raters = np.flatnonzero(sizes)[:: sizes.sum() // SAMPLED_COUNTS + 1]
            words, weighting, evidence, reliabilities = _build_word_features(data, raters)
        if data.elsewhere is not None and weights @ (row_counts(data.elsewhere) > 0):
            elsewhere = with_last_apart(derived(data.elsewhere, _elsewhere_rows), weights)
        return cls(words, elsewhere, weighting, evidence, reliabilities)

    @property
    def features(self) -> list[Features]:
        return [each for each in (self.words, self.elsewhere) if each is not None]

    def guess(
        self, rows: np.ndarray, raters: np.ndarray, user_count: int, kinds: Sequence[slice]
    ) -> tuple[np.ndarray, np.ndarray]:
        """How each user's row would differ from a stranger's, going by the raters' `rows`.

        Words come first and other domains add to them, so that either can be missing. Also
        returns the slopes of the words' features.
        """

        def slopes(features: Features, targets: np.ndarray) -> np.ndarray:
            has = features.is_known[raters]
            # A validation part may hold out the only raters who have these features.
            if not has.any():
                return np.zeros((features.values.shape[1], rows.shape[1]), np.float32)
            regression = Regression([features], raters[has], rows.shape[1])
            regression.settle(targets[has], kinds)
            return regression.coefficients()[1:].astype(np.float32)

        guesses, word_slopes = np.zeros((user_count + 1, rows.shape[1]), np.float32), np.zeros(0)
        if self.elsewhere:
            guesses[:-1] = self.elsewhere.values @ slopes(self.elsewhere, rows)
        if self.words:
            word_slopes = slopes(self.words, rows)
            of_words = self.words.values @ word_slopes
            if self.elsewhere:
                of_words += self.elsewhere.values @ slopes(self.elsewhere, rows - of_words[raters])
            guesses[:-1][self.words.is_known] = of_words[self.words.is_known]
        return guesses, word_slopes

    def word_map(self, slopes: np.ndarray) -> LinearMap | None:
        """The slopes' effect straight from a row of words, for words that arrive later."""
        return self.words.linear_map.then(slopes) if self.words else None


def _build_word_features(
    data: DomainData, raters: np.ndarray
) -> tuple[Features, Weighting, TextEvidence, np.ndarray]:
    """The words' principal directions, and then their tone; and each user's reliability.

    Features are centered in proportion to a row's overlap with the average rater. A fixed offset
    would put a text that says nothing far from the mean.
    """
    assert data.word_counts is not None
    sample = data.word_counts[raters]
    weighting = fit_weighting(sample)
    rows = weighting.apply(sample)[0]
    # The unit rows of short histories are mostly noise, so they weigh less.
    row_weights = np.sqrt(row_counts(sample), dtype=np.float32)
    directions = principal_directions(sparse.diags_array(row_weights) @ rows, WORD_DIRECTIONS)
    weighting = balance_common_direction(sample, weighting, directions)
    common, overlaps = weighting.common_direction[:, None], rows @ weighting.common_direction
    centered = directions - common * ((rows @ directions).sum(axis=0) / overlaps.sum())
    step = max(sample.nnz // EVIDENCE_COUNTS, len(raters) // EVIDENCE_USERS) + 1
    evidence = fit_text_evidence(sample[::step], data.ratings[raters[::step]], weighting, centered)
    tone_fits = fit_tone(data, weighting)
    projection = np.hstack([directions, tone_fits, common])

    def project_rows(_: slice, run: csr_array) -> np.ndarray:
        words = evidence.weigh_words(weighting, run)
        return np.column_stack([words.rows @ projection, words.reliabilities])

    images, counts = by_row(data.word_counts, project_rows), row_counts(data.ratings)
    images, overlaps, reliabilities = images[:, :-2], images[:, -2], images[:, -1]
    weights = counts.astype(np.float64)
    means = np.einsum("r,rc->c", weights, images) / max(weights @ overlaps, 1e-9)
    means = means.astype(np.float32)
    split = [directions.shape[1]]
    images, tones = np.hsplit(images - overlaps[:, None] * means, split)
    directions, tone_fits = np.hsplit(projection[:, :-1] - common * means, split)
    matrix = np.column_stack([directions, tone_fits.mean(axis=1)])
    features = Features(
        np.column_stack([images, select_own_tones(tones, counts)]),
        row_counts(data.word_counts) > 0,
        LinearMap(matrix, np.zeros(matrix.shape[1], np.float32)),
        (*split, 1),
    )
    return features, weighting, evidence, reliabilities


def _elsewhere_rows(_: slice, surprises: csr_array) -> csr_array:
    """What each user rated in other domains, and then how generously."""
    generosity = surprises.sum(axis=1) / (row_counts(surprises) + FADING_COUNT)
    return with_column(rated_rows(surprises), generosity)
