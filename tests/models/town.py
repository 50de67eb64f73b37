"""Planted people whose tastes show in what they pick, how they rate it, and what they write."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import softmax

from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import fit
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.settings.model import ModelSettings
from xmf_spark.text.users import UserText

USERS, ITEMS, WORDS = 900, 150, 120
BAYES = ModelSettings(rank=6, sweeps=120)
IDS = pa.array([f"u{number:03}" for number in range(USERS)])
_random = np.random.default_rng(0)
# The last taste is generosity.
TASTES = _random.normal(size=(USERS, 3))


def _ratings(domain):
    factors = np.column_stack([0.45 * _random.normal(size=(ITEMS, 2)), np.full(ITEMS, 0.3)])
    likings = TASTES @ factors.T
    appeal = 2.5 * likings + 0.7 * _random.normal(size=ITEMS) + _random.gumbel(size=likings.shape)
    counts = _random.integers(4, 36, (USERS, 1))
    users, items = np.nonzero(np.argsort(np.argsort(-appeal)) < counts)
    stars = _random.normal(3 + likings + 0.3 * _random.normal(size=ITEMS), 0.5)[users, items]
    columns = {"user_id": IDS.take(users), "item_id": [f"{domain}{item:03}" for item in items]}
    rest = {"domain": [domain] * len(users), "rating": np.clip(np.rint(stars), 1, 5)}
    return pa.table(columns | rest).to_pandas().assign(user=users)


MUSIC, BOOKS = _ratings("music"), _ratings("book")
_shares = softmax(0.6 * TASTES @ _random.normal(size=(3, WORDS)), axis=1)
TEXT = UserText(
    IDS,
    (TASTES[:, :2] + 0.7 * _random.normal(size=(USERS, 2))).astype(np.float32) / np.float32(1.22),
    np.full(USERS, 10),
    csr_array(_random.poisson(60 * _shares).astype(np.float32)),
)
IS_NEW = MUSIC.user % 3 == 0


def text_of(users, ids=None):
    ids = IDS.take(users) if ids is None else ids
    return UserText(ids, TEXT.text_factors[users], TEXT.post_counts[users], TEXT.word_counts[users])


def table(ratings):
    # The reader gives `string`, where pandas gives `large_string`.
    return pa.table(ratings.drop(columns="user").to_dict("list"))


def indexed(ratings):
    return IndexedRatings.of(ratings.domain.iloc[0], table(ratings))


def trained(ratings, text=None, others=(), settings=BAYES, threads=1, change=lambda data: data):
    domain = Domain(indexed(ratings), tuple(map(indexed, others)), text, borrows=True)
    data = change(domain.training())
    with Solver(threads) as solver:
        fitted = fit(data, settings, 0, solver)
    titles = pa.nulls(len(domain.item_ids), pa.string())
    return Recommender.of(domain.user_ids, domain.item_ids, titles, data.ratings, data, fitted)


def predicted(model, ratings):
    columns = model.predictions(pa.array(ratings.user_id), pa.array(ratings.item_id))
    return (
        pa.table(columns)
        .to_pandas()
        .assign(error=lambda rows: rows.prediction - ratings.rating.values)
    )


def rmse(model, ratings):
    return np.sqrt(np.mean(predicted(model, ratings).error ** 2))


def listed(model, user_ids, k=10):
    ids = pa.array(sorted(set(user_ids)))
    return pa.table(model.lists(ids, rows_of(ids, model.user_ids), k)).to_pandas()


def hits(model, ratings):
    """How many of the liked `ratings` are in their users' lists."""
    liked = ratings[ratings.rating >= 4]
    return len(listed(model, liked.user_id).merge(liked, on=["user_id", "item_id"]))
