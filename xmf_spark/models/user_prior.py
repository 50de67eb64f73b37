"""What a model believes of a user before it weighs their ratings. Folding in needs it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from xmf_spark.models.features import LinearMap, activity_rows
from xmf_spark.models.layout import Layout
from xmf_spark.models.sparse import row_counts
from xmf_spark.settings.model import ColdStart


@dataclass(frozen=True)
class UserPrior:
    layout: Layout
    free: np.ndarray
    """The columns of a user's row that their ratings decide."""

    penalty: np.ndarray
    error_weight: float = 1.0
    cold_start: ColdStart | None = None
    """How a user without ratings is filled in, unless the maps below do that."""

    activity: LinearMap | None = None
    words: LinearMap | None = None
    newcomer_words: LinearMap | None = None
    """For users without ratings, whose words also stand in for what they will rate."""

    author_newness: float = 0.0
    """The selection column of a user who has fully reliable words and no ratings."""

    word_variance: float = 0.0
    """The predictive variance that fully reliable words remove, for a user without ratings."""

    linked: np.ndarray | None = None
    """The users without ratings who were solved from their follow links, and not filled in."""

    def filled_in(self, users: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Which of the users, who have these counts of ratings, `cold_start` decides."""
        return (counts == 0) & ~np.isin(users, [] if self.linked is None else self.linked)

    def shift(self, ratings: csr_array, word_rows: csr_array | None) -> np.ndarray:
        """How far what users rated and wrote moves the centre of their penalty."""
        shift = np.zeros((ratings.shape[0], len(self.penalty)), np.float32)
        if self.activity:
            shift += self.activity.apply(activity_rows(ratings))
        if self.words and self.newcomer_words and word_rows is not None:
            has_rated = row_counts(ratings)[:, None] > 0
            shift += np.where(
                has_rated, self.words.apply(word_rows), self.newcomer_words.apply(word_rows)
            )
        return shift
