"""Regressing rows of factors on features, with a learned penalty for each group of features."""

from collections.abc import Sequence

import numpy as np

from xmf_spark.models.features import Features, exact_gram, exact_product

# The share of a column's variance that a group might explain. The first stands for none,
# which is as likely beforehand as all others together.
_SHARES = 2.0 ** np.append(-40, np.arange(-14, 4, 0.5))
_LOG_PRIOR = np.append(np.log(len(_SHARES) - 1), np.zeros(len(_SHARES) - 1))
_ROUNDS = 4


class Regression:
    """`targets ≈ intercept + features @ slopes`, over some of the features' rows.

    Each group is centred and turned so that its columns are orthogonal. Given the other groups,
    its slopes are then independent, and its penalty can be judged with them integrated out.
    """

    def __init__(self, features: Sequence[Features], rows: np.ndarray, targets: int) -> None:
        self._widths = [each.values.shape[1] for each in features]
        raw = np.hstack([each.values[rows] for each in features])
        self._centre = raw.mean(axis=0, dtype=np.float64)
        raw -= self._centre
        gram = exact_gram(raw)
        self._turn = np.zeros_like(gram)
        self._groups, first = [], 0
        for width in (width for each in features for width in each.groups):
            group, first = slice(first, first + width), first + width
            energies, turn = np.linalg.eigh(gram[group, group] / len(rows))
            # A feature that is the same for everyone differs only by rounding.
            if energies.sum() > 1e-10:
                self._turn[group, group] = turn / np.sqrt(energies.sum())
                self._groups.append(group)
        self._gram, self._design = self._turn.T @ gram @ self._turn, exact_product(raw, self._turn)
        self._slopes = np.zeros((raw.shape[1], targets))
        self._mean = np.zeros(targets)

    def draw(
        self,
        targets: np.ndarray,
        variances: np.ndarray,
        kinds: Sequence[slice],
        random: np.random.Generator,
    ) -> None:
        """One Gibbs step. The columns of a kind share their penalties."""
        # The intercept has a standard normal prior.
        doubt = 1 / (1 + len(targets) / variances)
        self._mean = doubt * targets.sum(axis=0) / variances
        self._mean += np.sqrt(doubt) * random.standard_normal(len(doubt))
        self._update(self._design.T @ targets, variances, kinds, random)

    def settle(self, targets: np.ndarray, kinds: Sequence[slice]) -> None:
        """Take the posterior means instead."""
        self._mean = targets.mean(axis=0)
        pulls = self._design.T @ targets
        for _ in range(_ROUNDS):
            self._update(pulls, targets.var(axis=0) + 1e-12, kinds, None)

    def fitted(self) -> np.ndarray:
        return self._design @ self._slopes.astype(np.float32) + self._mean.astype(np.float32)

    def coefficients(self) -> np.ndarray:
        """The intercept, then the slopes of the features as they were given."""
        slopes = self._turn @ self._slopes
        return np.vstack([self._mean - self._centre @ slopes, slopes])

    def by_source(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """The slopes of each `Features`."""
        return np.split(coefficients[1:], np.cumsum(self._widths, dtype=int))[:-1]

    def _update(
        self,
        pulls: np.ndarray,
        variances: np.ndarray,
        kinds: Sequence[slice],
        random: np.random.Generator | None,
    ) -> None:
        for group in self._groups:
            energies = np.maximum(np.diag(self._gram)[group], 0)
            self._slopes[group] = 0
            rest = pulls[group] - self._gram[group] @ self._slopes
            doubts = 1 / (energies + 1 / _SHARES[:, None])
            penalty = np.log1p(np.outer(_SHARES, energies)).sum(axis=1)
            for kind in kinds:
                own, noise = rest[:, kind], variances[kind]
                evidence = (doubts @ (own**2 / noise).sum(axis=1) - len(noise) * penalty) / 2
                evidence += _LOG_PRIOR
                if random is None:
                    chances = np.exp(evidence - evidence.max())
                    self._slopes[group, kind] = (chances @ doubts)[:, None] / chances.sum() * own
                else:
                    doubt = doubts[np.argmax(evidence + random.gumbel(size=len(_SHARES))), :, None]
                    scatter = np.sqrt(doubt * noise) * random.standard_normal(own.shape)
                    self._slopes[group, kind] = doubt * own + scatter
