"""Small planted data, and slow NumPy versions of the models for the fast ones to agree with."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax

from xmf_spark.models.data import DomainData
from xmf_spark.models.sparse import from_entries


def planted(seed=0, users=150, items=60, text_dims=2, density=0.2, noise=0.3, side_data=False):
    """Ratings made from biases, the text factors and two more factors. Some rows are empty.

    With `side_data`, reviews follow the items' factors, and users follow those most like them.
    """
    random = np.random.default_rng(seed)
    has_posts = (random.random(users) < 0.9) & (text_dims > 0)
    text = (random.normal(size=(users, text_dims)) * has_posts[:, None]).astype(np.float32)
    user_factors = np.hstack([text, random.normal(size=(users, 2))])
    item_factors = 0.4 * random.normal(size=(items, text_dims + 2))
    full = 3 + user_factors @ item_factors.T + noise * random.normal(size=(users, items))
    full += 0.3 * random.normal(size=(users, 1)) + 0.3 * random.normal(size=items)
    seen = random.random((users, items)) < density
    seen[3], seen[:, 5] = False, False
    rows, columns = np.nonzero(seen)
    values = np.clip(full[seen], 1, 5).astype(np.float32)
    ratings = from_entries(rows, columns, values, (users, items))
    data = DomainData(ratings, (1.0, 5.0), text, has_posts)
    if not side_data:
        return data
    topics = softmax(4 * item_factors[columns], axis=1)
    words = softmax(2 * random.normal(size=(text_dims + 2, 40)), axis=1)
    reviews = csr_array(random.poisson(30 * topics @ words).astype(np.float32))
    likeness = cdist(user_factors, user_factors) + np.diag(np.full(users, np.inf))
    followees = np.argsort(likeness, axis=1)[:, :6].ravel()
    followers = np.repeat(np.arange(users), 6)
    follows = from_entries(followers, followees, np.ones(6 * users, np.float32), (users, users))
    return replace(data, reviews=reviews, follows=follows)


def standardised(data):
    """The ratings as a dense matrix in standard deviations, and where there is one."""
    dense = data.ratings.toarray().astype(np.float64)
    seen = dense > 0
    return (dense - dense[seen].mean()) / dense[seen].std(), seen


def ridge(design, targets, penalties):
    return np.linalg.solve(design.T @ design + np.diag(penalties), design.T @ targets)


def plain_mf(data, taste_start, penalties, sweeps):
    """The model exactly as written, row by row. Returns all standardised predictions."""
    targets, seen = standardised(data)
    text, right = data.text_factors.astype(np.float64), taste_start.astype(np.float64)
    d, k = text.shape[1], right.shape[1]
    taste, user_bias = np.zeros((len(text), k)), np.zeros(len(text))
    left, item_bias = np.zeros((len(right), d)), np.zeros(len(right))
    for _ in range(sweeps):
        for user, rated in enumerate(seen):
            rest = targets[user, rated] - item_bias[rated] - left[rated] @ text[user]
            design = np.column_stack([right[rated], np.ones(rated.sum())])
            *taste[user], user_bias[user] = ridge(
                design, rest, [penalties.taste] * k + [penalties.user_bias]
            )
        for item, raters in enumerate(seen.T):
            design = np.column_stack([text[raters], taste[raters], np.ones(raters.sum())])
            weights = [penalties.text] * d + [penalties.taste] * k + [penalties.item_bias]
            solved = ridge(design, targets[raters, item] - user_bias[raters], weights)
            left[item], right[item], item_bias[item] = solved[:d], solved[d:-1], solved[-1]
    return user_bias[:, None] + item_bias + text @ left.T + taste @ right.T
