"""How much a user's words say about their taste, learned from truncated histories of raters.

A unit TF-IDF row is `overlap * signal + noise`, where `overlap` is its cosine with the average
rater. A short history has a small overlap. An unrelated one has a smaller overlap than raters'
histories of its length have.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.special import expit, log_ndtr, ndtri

from xmf_spark.models.features import exact_gram, principal_directions, rated_rows
from xmf_spark.models.sparse import keep_entries, row_counts, with_values
from xmf_spark.text.weighting import Weighting

# Each truncation keeps every occurrence of a word with this probability.
TRUNCATION_FACTOR = 0.25
MAX_TRUNCATIONS = 8
NOISE_GRID = 2.0 ** np.arange(-8, 0.1, 0.5)
MIN_EXPLAINED_FRACTION = 0.9
_MIN_OVERLAP = 1e-4
# Raters with distinctive tastes have low overlaps, so the variance is fitted to that tail.
TAIL_QUANTILE = 0.99
MIN_VARIANCE = 0.001
# Unrelated text has even prior odds. Before noise, its overlap is below this fraction of the
# expected one, with a flat density of 1 in the logarithm.
UNRELATED_OVERLAP = 0.8


@dataclass(frozen=True)
class WeightedWords:
    rows: csr_array
    """TF-IDF rows, each scaled by its evidence."""

    reliabilities: np.ndarray
    """From 0, for no usable words, to 1, for at least the median rater's evidence."""


@dataclass(frozen=True)
class TextEvidence:
    overlap_curve: np.ndarray
    """`(a, b)`: a rater with n words has an overlap of about `(a + b / n) ** -0.5`."""

    variance_curve: np.ndarray
    """`(a, b)`: the logarithm of that overlap has variance `a + b / n`."""

    noise: float
    """The squared overlap at which half of a row's variance is signal."""

    median_signal: float = 1.0

    def weigh_words(self, weighting: Weighting, word_counts: csr_array) -> WeightedWords:
        rows, overlaps = weighting.apply(word_counts)
        relatedness = self._estimate_relatedness(overlaps, word_counts.sum(axis=1))
        weights = relatedness * _compute_row_weights(overlaps, self.noise)
        signal = relatedness * _compute_signal_fractions(overlaps, self.noise)
        return WeightedWords(
            with_values(rows, rows.data * np.repeat(weights, row_counts(rows))),
            np.minimum(signal / self.median_signal, 1).astype(np.float32),
        )

    def _estimate_relatedness(self, overlaps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The posterior probability that each text is of the kind that raters write."""
        deficits = np.minimum(_compute_log_ratios(overlaps, lengths, self.overlap_curve), 0)
        variances = _evaluate_curve(self.variance_curve, lengths)
        related = -(np.log(2 * np.pi * variances) + deficits**2 / variances) / 2
        unrelated = log_ndtr((np.log(UNRELATED_OVERLAP) - deficits) / np.sqrt(variances))
        return expit(related - unrelated)


def fit_text_evidence(
    word_counts: csr_array, ratings: csr_array, weighting: Weighting, directions: np.ndarray
) -> TextEvidence:
    """Learn the shrinkage under which histories of every length best predict what was rated.

    Args:
        word_counts: A non-empty row for each sampled rater.
        ratings: Those raters' ratings.
        weighting: The TF-IDF transform.
        directions: From a TF-IDF row to the centered features that the models regress on.
    """
    histories, generator = [word_counts], np.random.default_rng(0)
    while len(histories) <= MAX_TRUNCATIONS and histories[-1].nnz > word_counts.shape[0]:
        histories.append(_truncate_histories(histories[-1], generator))
    rows, overlaps = weighting.apply(sparse.vstack(histories, format="csr"))
    interactions = rated_rows(ratings)
    targets = interactions @ principal_directions(interactions)
    targets = np.tile(targets - targets.mean(axis=0), (len(histories), 1))
    # The regressions' own penalties already suit the median rater, so only less evidence shrinks.
    median_overlap = max(float(np.median(overlaps[: word_counts.shape[0]])), _MIN_OVERLAP)
    noise = min(_select_noise(rows @ directions, overlaps, targets), median_overlap**2)

    lengths = np.concatenate([history.sum(axis=1) for history in histories])
    curves = _fit_curves(overlaps[lengths > 0], lengths[lengths > 0])
    return TextEvidence(*curves, noise, median_overlap**2 / (median_overlap**2 + noise))


def balance_common_direction(
    word_counts: csr_array, weighting: Weighting, directions: np.ndarray
) -> Weighting:
    """Return `weighting` with a direction on which raters of one length have equal overlaps.

    Against the plain average, a minority that writes in another language would look unrelated.
    """
    rows, overlaps = weighting.apply(word_counts)
    lengths, images = word_counts.sum(axis=1), rows @ directions
    curve = _fit_overlap_curve(overlaps, lengths)
    residuals = _evaluate_curve(curve, lengths) ** -0.5 - overlaps
    slopes = np.linalg.lstsq(exact_gram(images), images.T @ residuals, rcond=1e-6)[0]
    direction = weighting.common_direction + directions @ slopes
    return replace(weighting, common_direction=direction.astype(np.float32))


def _select_noise(features: np.ndarray, overlaps: np.ndarray, targets: np.ndarray) -> float:
    """The largest noise that explains nearly as much of `targets` as the best.

    Words drawn from a whole history say more than as many words of one real post, so the best fit
    would shrink too little.
    """
    explained = np.zeros(len(NOISE_GRID))
    for index, noise in enumerate(NOISE_GRID):
        design = features * _compute_row_weights(overlaps, noise)[:, None].astype(np.float32)
        moments = design.T @ targets
        explained[index] = np.sum(moments * np.linalg.lstsq(exact_gram(design), moments)[0])
    return float(NOISE_GRID[explained >= MIN_EXPLAINED_FRACTION * explained.max()][-1])


def _fit_overlap_curve(overlaps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return _fit_quantile_curve(np.maximum(overlaps, _MIN_OVERLAP) ** -2, lengths, 0.5)


def _fit_curves(overlaps: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    overlap_curve = _fit_overlap_curve(overlaps, lengths)
    deficits = np.minimum(_compute_log_ratios(overlaps, lengths, overlap_curve), 0)
    variances = np.maximum((deficits / ndtri(TAIL_QUANTILE)) ** 2, MIN_VARIANCE)
    return overlap_curve, _fit_quantile_curve(variances, lengths, TAIL_QUANTILE)


def _fit_quantile_curve(values: np.ndarray, lengths: np.ndarray, quantile: float) -> np.ndarray:
    """Fit `a + b / length` to that quantile in each octave of lengths, by relative error."""
    octaves = np.log2(lengths).astype(int)
    groups = [octaves == octave for octave in np.unique(octaves)]
    design = np.array([[1, 1 / np.median(lengths[group])] for group in groups])
    targets = np.array([np.quantile(values[group], quantile) for group in groups])
    weights = np.sqrt([group.sum() for group in groups])
    return nnls(design * (weights / targets)[:, None], weights)[0]


def _evaluate_curve(curve: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return curve[0] + curve[1] / np.maximum(lengths, 1)


def _compute_log_ratios(overlaps: np.ndarray, lengths: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Of each overlap to the one that is expected at its length."""
    return np.log(np.maximum(overlaps, _MIN_OVERLAP) * np.sqrt(_evaluate_curve(curve, lengths)))


def _compute_row_weights(overlaps: np.ndarray, noise: float) -> np.ndarray:
    """A row times its weight is the posterior mean of its signal, up to a constant."""
    return 2 * np.sqrt(noise) * np.maximum(overlaps, 0) / (overlaps**2 + noise)


def _compute_signal_fractions(overlaps: np.ndarray, noise: float) -> np.ndarray:
    return overlaps**2 / (overlaps**2 + noise)


def _truncate_histories(word_counts: csr_array, generator: np.random.Generator) -> csr_array:
    kept = generator.binomial(word_counts.data.astype(np.int64), TRUNCATION_FACTOR)
    return keep_entries(with_values(word_counts, kept), kept > 0)
