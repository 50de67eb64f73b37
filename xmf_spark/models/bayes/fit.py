"""From a domain's data to the sampler, and from its draws to a model of every user and item."""

import numpy as np

from xmf_spark.models.bayes.average import Average
from xmf_spark.models.bayes.chain import Chain
from xmf_spark.models.bayes.doubt import variances_of
from xmf_spark.models.bayes.selection import Selection
from xmf_spark.models.cold_start import fill_users
from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.features import activity_rows, with_last_apart
from xmf_spark.models.fitted import Fit
from xmf_spark.models.layout import Layout
from xmf_spark.models.levels import Levels
from xmf_spark.models.outside import Outside
from xmf_spark.models.regression import Regression
from xmf_spark.models.remote import Matrix, derived
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import row_counts, without_empty_rows
from xmf_spark.models.user_prior import UserPrior
from xmf_spark.settings.model import ColdStart

# The first draws still remember where the chain began, and are left out of the mean.
WARM_UP_SHARE = 0.2


def fit_bayes(
    data: DomainData,
    outside: Outside,
    layout: Layout,
    sweeps: int,
    cold_start: ColdStart,
    seed: int,
    solver: Solver,
) -> Fit:
    user_counts, item_counts = row_counts(data.ratings), row_counts(data.ratings_by_item)
    raters, rated = np.flatnonzero(user_counts), np.flatnonzero(item_counts)
    # A new user is like the one behind a typical rating; an unseen item like those seen least.
    activity = with_last_apart(activity_rows(data.ratings), user_counts)
    audience = with_last_apart(activity_rows(data.ratings_by_item), (1.0 + item_counts) ** -2)
    features = [activity, *outside.features]
    regressions = (
        Regression(features, raters, len(layout.free_for_users)),
        Regression([audience], rated, len(layout.free_for_items)),
    )
    levels = Levels.of(data.histogram)
    ratings = _compact(data.ratings, rated), _compact(data.ratings_by_item, raters)
    text_factors = data.text_factors * outside.reliabilities[:, None]
    chain = Chain(ratings, levels, text_factors[raters], regressions, layout, seed)
    average = _averaged(chain, layout, sweeps, solver)

    free, coefficients = layout.free_for_users, average.users.coefficients.astype(np.float32)
    slopes = regressions[0].by_source(coefficients)
    # Without ratings there is no activity, so the outside features guess at the whole prior.
    priors = np.sum([each.values @ own for each, own in zip(features, slopes, strict=True)], 0)[
        raters
    ]
    kinds = [layout.taste, slice(layout.user_bias, layout.user_bias + 1)]
    guesses, word_slopes = outside.guess(priors, raters, len(user_counts), kinds)
    if cold_start != "learned":
        guesses[:], word_slopes[:] = 0, 0
    users = layout.new_users(np.pad(text_factors, ((0, 1), (0, 0))))
    users[:, free] = (coefficients[0] + guesses)[:, free]
    as_newcomers = users[raters] - users[-1]
    users[np.ix_(raters, free)] = average.users.table[:, free]
    items = np.tile(average.items.coefficients[0].astype(np.float32), (len(item_counts) + 1, 1))
    items[rated] = average.items.table
    items[:, layout.user_bias] = 1

    selection = Selection(*ratings, items[rated], users[raters] - users[-1])
    items[rated, layout.selection] = selection.effects
    newness, author_newness = users[:, layout.selection], 1.0
    newness[:] = 1
    explained_by_words = np.zeros(layout.width)
    if words := outside.words:
        from_words = words.values[raters] @ word_slopes
        from_words[:, layout.text] = as_newcomers[:, layout.text]
        explained_by_words = from_words[words.is_known[raters]].var(axis=0)
        author_newness = selection.share_left(from_words, words.is_known[raters])
        newness[:-1] += outside.reliabilities * (author_newness - 1)
    if outside.elsewhere:
        is_known = outside.elsewhere.is_known
        newness[:-1][is_known] = selection.share_left(as_newcomers, is_known[raters])
    newness[raters] = 0
    if cold_start != "learned":
        _fill_by_the_paper(users, items, data, layout, cold_start)

    variances, word_variance = variances_of(
        average,
        priors - guesses[raters],
        explained_by_words,
        outside.reliabilities,
        user_counts,
        item_counts,
    )
    prior = UserPrior(
        layout,
        free,
        _inverse_within(average.users.covariance, free),
        cold_start=None if cold_start == "learned" else cold_start,
        activity=activity.linear_map.then(slopes[0]),
        words=outside.word_map(slopes[1]) if words else None,
        newcomer_words=outside.word_map(word_slopes),
        author_newness=author_newness,
        word_variance=word_variance,
    )
    factors = Factors(users, items, offset=0.0, unit=1.0, scale=data.scale)
    return Fit(
        factors, variances, prior, levels, weighting=outside.weighting, evidence=outside.evidence
    )


def _compact(ratings: Matrix, used: np.ndarray) -> Matrix:
    """Without its empty rows, and with only the `used` columns, which are all that aren't empty."""
    if len(used) < ratings.shape[1]:
        ratings = derived(ratings, lambda _, run: run[:, used])
    return without_empty_rows(ratings)


def _averaged(chain: Chain, layout: Layout, sweeps: int, solver: Solver) -> Average:
    average = Average(chain, layout)
    for sweep in range(sweeps):
        chain.sweep(solver)
        if sweep >= int(WARM_UP_SHARE * sweeps):
            average.add()
    return average


def _fill_by_the_paper(
    users: np.ndarray, items: np.ndarray, data: DomainData, layout: Layout, method: ColdStart
) -> None:
    # Those methods, and folding in after them, take zero for the centre of the users' prior.
    # Moving it there changes no product.
    free = layout.free_for_users
    centre = users[-1, free]
    users[:, free] -= centre
    items[:, layout.item_bias] += items[:, free] @ centre
    counts, has_posts = np.append(row_counts(data.ratings), 0), np.append(data.has_posts, False)
    fill_users(users, counts == 0, counts, has_posts, layout, method)


def _inverse_within(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    inverse, cells = np.zeros(matrix.shape, np.float32), np.ix_(columns, columns)
    inverse[cells] = np.linalg.inv(matrix[cells])
    return inverse
