"""TrustMF (Yang et al., 2013): the vector that predicts a user's ratings also predicts links.

In the truster model it predicts whom they follow, and in the trustee model who follows them. The
two are solved apart, and combined by averaging their user tables and their item tables.

TrustMF has no biases, and needs one large direction, shared by all users and items, to stand in
for them. So the ridge pulls the first taste column to a centre c instead of to zero.
"""

import numpy as np

from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.layout import Layout
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.pmf import UnitScale
from xmf_spark.models.problem import Problem
from xmf_spark.models.remote import Matrix
from xmf_spark.models.solver import HalfStep
from xmf_spark.models.sparse import row_counts, transposed
from xmf_spark.models.terms import Ridge, SigmoidError
from xmf_spark.models.user_prior import UserPrior

# The share of the ridge that grows with a row's ratings and links. With all of it so, a row of
# one rating would be held back no more than a row of a thousand.
COUNTED_SHARE = 0.2


def trustmf(data: DomainData, layout: Layout, penalties: Penalties, seed: int) -> Problem:
    assert data.follows is not None
    followers = transposed(data.follows)
    # Both start from the same items. Otherwise their columns would be unrelated, as would the mean.
    truster = _one_role(data, data.follows, followers, layout, penalties, seed)
    trustee = _one_role(data, followers, data.follows, layout, penalties, seed)

    unit = UnitScale(data)

    def combined() -> Factors:
        users, items = ((truster[side].table + trustee[side].table) / 2 for side in (0, 1))
        # (c + u)(c + v) = c² + cu + cv + uv: the same products, with zero as the average again.
        if layout.taste_dims:
            for table, bias in ((users, layout.user_bias), (items, layout.item_bias)):
                table[:, layout.taste.start] -= penalties.centre
                table[:, bias] += penalties.centre * table[:, layout.taste.start]
            items[:, layout.item_bias] += penalties.centre**2
        return unit.factors(users, items)

    has_rated = row_counts(data.ratings) > 0
    has_links = row_counts(data.follows) + row_counts(followers) > 0
    return Problem(
        steps=[*truster, *trustee],
        factors=combined,
        text_steps=[truster[0], trustee[0]],
        is_solved=has_rated | has_links,
        user_prior=UserPrior(
            layout,
            layout.free_for_users,
            layout.diagonal(penalties.text, penalties.taste, penalties.taste / penalties.centre**2),
            unit.weight,
            linked=np.flatnonzero(has_links & ~has_rated),
        ),
    )


def _one_role(
    data: DomainData,
    links: Matrix,
    reversed_links: Matrix,
    layout: Layout,
    penalties: Penalties,
    seed: int,
) -> list[HalfStep]:
    """The steps for users, for items, and for the users at the far end of the links."""
    unit = UnitScale(data)
    users, items = layout.new_users(data.text_factors), unit.new_items(layout, seed)
    far_ends = np.zeros_like(users)
    if layout.taste_dims:
        users[:, layout.taste.start] = items[:, layout.taste.start] = penalties.centre
        items[:, layout.item_bias] -= penalties.centre**2
    # Every link's target is 1, which the centred column alone would meet, teaching nothing.
    linked_columns = np.setdiff1d(np.r_[layout.factors], layout.taste.start)
    link_weight = penalties.links * unit.weight
    typical_count = data.ratings.nnz / np.sqrt(
        np.count_nonzero(row_counts(data.ratings))
        * np.count_nonzero(row_counts(data.ratings_by_item))
    )

    def step(table: np.ndarray, free: np.ndarray, *errors: SigmoidError) -> HalfStep:
        counts = sum(row_counts(error.targets) for error in errors)
        penalty = layout.diagonal(penalties.text, penalties.taste)
        centres = np.zeros_like(table)
        if layout.taste_dims:
            centres[:, layout.taste.start] = table[:, layout.taste.start]
        weights = 1 - COUNTED_SHARE + COUNTED_SHARE * counts / typical_count
        ridge = Ridge(penalty, weights.astype(np.float32), centres)
        return HalfStep(table, free, [*errors, ridge])

    of_users, of_items = unit.errors(users, items)
    return [
        step(
            users,
            np.r_[layout.taste],
            of_users,
            SigmoidError(links, far_ends, link_weight),
        ),
        step(items, np.r_[layout.factors], of_items),
        step(far_ends, linked_columns, SigmoidError(reversed_links, users, link_weight)),
    ]
