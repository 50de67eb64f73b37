import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.models.plain import planted
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import mf
from xmf_spark.models.penalised import Recipe
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import entry_rows, row_counts

EVERYONE = planted()
DATA = EVERYONE.keeping(entry_rows(EVERYONE.ratings) >= 40)
RATED = row_counts(DATA.ratings) > 0
NEW = ~RATED & DATA.has_posts


def tastes(method):
    """Each user's B and bias, and the stranger's."""
    factors, *_ = Recipe(mf, Layout(2, 2), 5, method, 0).fit(DATA, Penalties(taste=1.0), Solver())
    return factors.users[:-1, 2:5], factors.users[-1, 2:5]


def test_zero_leaves_new_users_at_zero():
    users, stranger = tastes("zero")
    assert users[RATED].all()
    assert not users[~RATED].any()
    assert not stranger.any()


def test_mean_gives_new_users_the_average_rater():
    users, stranger = tastes("mean")
    np.testing.assert_allclose(
        np.vstack([users[~RATED], stranger]) - users[RATED].mean(0), 0, atol=1e-6
    )


@pytest.mark.parametrize(
    ("method", "metric"),
    [("euclidean", "euclidean"), ("cosine", "cosine"), ("manhattan", "cityblock")],
)
def test_a_new_user_copies_the_rater_with_the_nearest_posts(method, metric):
    users, _ = tastes(method)
    known = RATED & DATA.has_posts
    twins = cdist(DATA.text_factors[NEW], DATA.text_factors[known], metric).argmin(axis=1)
    np.testing.assert_array_equal(users[NEW], users[known][twins])
    np.testing.assert_array_equal(users[~RATED & ~NEW], tastes("mean")[0][~RATED & ~NEW])
