"""A fitted model, in row numbers."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.factors import Factors
from xmf_spark.models.levels import Levels
from xmf_spark.models.lists.ranking import Ranking
from xmf_spark.models.text_evidence import TextEvidence, WeightedWords
from xmf_spark.models.uncertainty import Variances
from xmf_spark.models.user_prior import UserPrior
from xmf_spark.text.sdae import Sdae
from xmf_spark.text.weighting import Weighting


@dataclass(frozen=True)
class Fit:
    factors: Factors
    variances: Variances
    prior: UserPrior

    levels: Levels | None = None
    """If there are levels, products and variances are of the likings behind the ratings."""

    ranking: Ranking | None = None
    """Without one, lists go by predicted rating."""

    weighting: Weighting | None = None
    """From word counts to the rows that the maps of `prior` and `ranking` take."""

    evidence: TextEvidence | None = None
    """How those rows shrink with short or unrelated text. Without it they are used as they are."""

    sdae: Sdae | None = None
    """Under tight coupling, the encoder as this domain's ratings have changed it."""

    def weigh_words(self, word_counts: csr_array) -> WeightedWords:
        assert self.weighting is not None
        if self.evidence:
            return self.evidence.weigh_words(self.weighting, word_counts)
        rows = self.weighting.apply(word_counts)[0]
        return WeightedWords(rows, np.ones(rows.shape[0], np.float32))

    def predict(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's rating, and the standard deviation of its error."""
        sd = self.variances.sd(users, items)
        if self.levels is None:
            return self.factors.predict(users, items), sd
        ratings, sd = self.levels.moments(self.factors.products(users, items), sd)
        return np.clip(ratings, *self.factors.scale), sd
