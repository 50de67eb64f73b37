"""Bringing users up to date with what they rated and wrote after training, with items held."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csr_array

from xmf_spark.models.authors import Authors
from xmf_spark.models.cold_start import fill_users
from xmf_spark.models.fitted import Fit
from xmf_spark.models.ids import rows_of
from xmf_spark.models.lists.ranking import Ranking
from xmf_spark.models.recommender import POSTS, RATINGS, Recommender
from xmf_spark.models.solver import HalfStep, Solver, Term
from xmf_spark.models.sparse import entry_rows, from_entries, row_counts, with_values
from xmf_spark.models.terms import BandError, Ridge, SigmoidError, SquaredError
from xmf_spark.text.users import UserText

NEWTON_STEPS = 6


@dataclass(frozen=True)
class _State:
    """What is known of the users who change."""

    ratings: csr_array
    word_rows: csr_array | None
    reliabilities: np.ndarray


def folded_in(
    model: Recommender,
    ratings: pa.Table | None,
    stored_text: UserText | None,
    fresh_text: UserText | None,
    solver: Solver,
) -> Recommender:
    """`fresh_text` has the authors of fresh posts, with their earlier posts counted in."""
    news = _news(model, ratings)
    authors = fresh_text.user_ids if fresh_text else pa.array([], pa.string())
    ids = pc.unique(pa.chunked_array([*news["user_id"].chunks, authors], pa.string())).sort()
    if not len(ids):
        return model
    fit, known = model.fit, len(model.user_ids)
    old_rows, layout = rows_of(ids, model.user_ids), fit.prior.layout
    basis, rated = model.basis[old_rows], model.ratings_of(old_rows)

    def build_state(ratings: csr_array, *texts: UserText | None) -> _State:
        if fit.weighting is None or stored_text is None:
            return _State(ratings, None, np.ones(len(ids), np.float32))
        words = fit.weigh_words(Authors(tuple(filter(None, texts))).word_counts(ids))
        return _State(ratings, words.rows, words.reliabilities)

    # The ratings of a user whom the filter left out of training are news too.
    before = build_state(model.trained_ratings_of(old_rows), stored_text)
    after = build_state(
        _updated(rated, rows_of(news["user_id"], ids), news), fresh_text, stored_text
    )
    counts, writers = row_counts(after.ratings), rows_of(authors, ids)

    users = fit.factors.users[old_rows]
    centres = _centres(fit, users, old_rows, before)
    shift = fit.prior.shift(after.ratings, after.word_rows)
    centres += shift
    centres -= fit.prior.shift(before.ratings, before.word_rows)
    # These become cold-start users, so nothing of their stored rows may remain.
    has_withdrawn_all = (counts == 0) & (row_counts(before.ratings) > 0)
    centres[has_withdrawn_all] = fit.factors.users[-1] + shift[has_withdrawn_all]
    if fresh_text:
        users[writers, layout.text] = fresh_text.text_factors * after.reliabilities[writers, None]
    newness = users[:, layout.selection]
    from_words = 1 + after.reliabilities * (fit.prior.author_newness - 1)
    newness[writers] = np.minimum(newness[writers], from_words[writers])
    cold_start_newness = np.minimum(fit.factors.users[-1, layout.selection], from_words)
    newness[has_withdrawn_all] = cold_start_newness[has_withdrawn_all]
    newness[counts > 0] = 0
    ridge = Ridge(fit.prior.penalty, np.ones(len(ids), np.float32), centres)
    step = HalfStep(users, fit.prior.free, [_error(fit, after.ratings, old_rows), ridge])
    solver.sweep([step] * NEWTON_STEPS)

    basis = basis & POSTS | RATINGS * (counts > 0)
    basis[writers] |= POSTS
    doubts = fit.variances.user_doubts[old_rows]
    doubts += fit.prior.word_variance * (before.reliabilities - after.reliabilities)
    cold_start_doubts = (
        fit.variances.user_doubts[-1] - fit.prior.word_variance * after.reliabilities
    )
    doubts[has_withdrawn_all] = cold_start_doubts[has_withdrawn_all]
    doubts[counts > 0] = fit.variances.user_doubt.at(counts[counts > 0])
    noises = fit.variances.user_noises[np.where(has_withdrawn_all, known, old_rows)]

    # Each user's row, among the old ones with the changed ones after them. The stranger stays last.
    is_new = old_rows == known
    order = np.concatenate([np.arange(known), known + 1 + np.flatnonzero(is_new), [known]])
    order[old_rows[~is_new]] = known + 1 + np.flatnonzero(~is_new)

    def placed(old: np.ndarray, changed: np.ndarray) -> np.ndarray:
        return np.concatenate([old, changed])[order]

    everyone = sparse.vstack([model.ratings_of(np.arange(known + 1)), after.ratings], format="csr")[
        order
    ]
    basis, users = placed(model.basis, basis), placed(fit.factors.users, users)
    if fit.prior.cold_start:
        is_unrated = placed(np.zeros(known + 1, bool), fit.prior.filled_in(old_rows, counts))
        fill_users(
            users,
            is_unrated,
            row_counts(everyone) * (basis & RATINGS),
            basis & POSTS > 0,
            layout,
            fit.prior.cold_start,
        )
    variances = replace(
        fit.variances,
        user_doubts=placed(fit.variances.user_doubts, doubts),
        user_noises=placed(fit.variances.user_noises, noises),
    )
    if ranking := fit.ranking:
        rows, hunches = _list_rows(ranking, old_rows, before, after, solver)
        ranking = replace(
            ranking, users=placed(ranking.users, rows), hunches=placed(ranking.hunches, hunches)
        )
    return replace(
        model,
        user_ids=pa.concat_arrays([model.user_ids, ids.filter(is_new)]),
        basis=basis,
        rated=everyone[:-1],
        fit=replace(
            fit, factors=replace(fit.factors, users=users), variances=variances, ranking=ranking
        ),
    )


def _news(model: Recommender, ratings: pa.Table | None) -> pa.Table:
    """The ratings of known items that the model does not already have. NaN withdraws one."""
    if ratings is None or not len(ratings):
        return pa.table(
            {"user_id": pa.array([], pa.string()), "item": np.zeros(0, int), "rating": np.zeros(0)}
        )
    items = rows_of(ratings["item_id"], model.item_ids)
    values, stored = np.asarray(ratings["rating"], np.float32), model.lookup_stored_ratings(ratings)
    is_old = (values == stored) | (np.isnan(values) & np.isnan(stored))
    news = pa.table({"user_id": ratings["user_id"], "item": items, "rating": values})
    return news.filter(~is_old & (items < len(model.item_ids)))


def _updated(ratings: csr_array, users: np.ndarray, news: pa.Table) -> csr_array:
    """A fresh rating replaces the user's earlier one of that item."""
    rows = np.append(users, entry_rows(ratings))
    items = np.append(np.asarray(news["item"]), ratings.indices)
    values = np.append(np.asarray(news["rating"]), ratings.data).astype(np.float32)
    _, first = np.unique(rows.astype(np.int64) * ratings.shape[1] + items, return_index=True)
    first = first[~np.isnan(values[first])]
    return from_entries(rows[first], items[first], values[first], ratings.shape)


def _centres(fit: Fit, users: np.ndarray, rows: np.ndarray, before: _State) -> np.ndarray:
    """The centres of the penalty at which the users' rows are exactly what their ratings give.

    So whatever else shaped a row, such as links, other domains or averaging, stays in it.
    """
    free, centres = fit.prior.free, users.copy()
    step = HalfStep(users, free, [_error(fit, before.ratings, rows)])
    inverse = np.linalg.inv(fit.prior.penalty[np.ix_(free, free)])
    for chunk in step.chunks:
        equations = step.equations(chunk)
        slopes = np.einsum("rij,rj->ri", equations.symmetric_gram, users[chunk]) - equations.pull
        centres[chunk, free] += np.einsum("ri,ij->rj", slopes[:, free], inverse)
    if fit.prior.cold_start:
        # Such a row was only filled in, and a fit with ratings would not start from it.
        centres[fit.prior.filled_in(rows, row_counts(before.ratings))] = 0
    return centres


def _error(fit: Fit, ratings: csr_array, rows: np.ndarray) -> Term:
    factors, variances, items = fit.factors, fit.variances, ratings.indices
    if fit.levels:
        noises = variances.user_noises[rows][entry_rows(ratings)] * variances.item_noises[items]
        bands = with_values(ratings, fit.levels.bands(ratings.data))
        spreads = np.sqrt(noises + variances.item_doubts[items])
        return BandError(bands, factors.items, fit.levels.edges, spreads)
    # An outlier counts as no more than half a span beyond the scale.
    (low, high), margin = factors.scale, np.ptp(factors.scale) / 2 or np.inf
    values = np.clip(ratings.data, low - margin, high + margin)
    targets = with_values(ratings, (values - factors.offset) / factors.unit)
    if factors.link == "sigmoid":
        return SigmoidError(targets, factors.items, fit.prior.error_weight)
    return SquaredError(targets, factors.items)


def _list_rows(
    ranking: Ranking, rows: np.ndarray, before: _State, after: _State, solver: Solver
) -> tuple[np.ndarray, np.ndarray]:
    hunches, step = ranking.hunches[rows], ranking.user_step(after.ratings)
    if ranking.words and before.word_rows is not None and after.word_rows is not None:
        hunches += ranking.words.apply(after.word_rows) - ranking.words.apply(before.word_rows)
    solver.sweep([step])
    return ranking.blend.rows(step.table, hunches, row_counts(after.ratings)), hunches
