"""Rows for those whom the loss says nothing about: new users, strangers and unknown items."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.layout import Layout
from xmf_spark.models.problem import Problem
from xmf_spark.models.sparse import FADING_COUNT, row_counts
from xmf_spark.settings.model import ColdStart

# Keeps the regression on D from fitting a handful of users.
REGRESSION_PENALTY = 10.0


def completed(problem: Problem, data: DomainData, layout: Layout, method: ColdStart) -> Factors:
    """Fill new users' B and bias, and give unrated and unknown items the average row."""
    solved = problem.factors()
    users = np.vstack([solved.users, layout.new_users(np.zeros((1, layout.text_dims), np.float32))])
    counts, has_posts = np.append(row_counts(data.ratings), 0), np.append(data.has_posts, False)
    fill_users(users, np.append(~problem.is_solved, True), counts, has_posts, layout, method)
    is_rated = row_counts(data.ratings_by_item) > 0
    items = np.pad(solved.items, ((0, 1), (0, 0)))
    items[np.append(~is_rated, True)] = solved.items[is_rated].mean(axis=0, dtype=np.float64)
    return replace(solved, users=users, items=items)


def fill_users(
    users: np.ndarray,
    is_new: np.ndarray,
    counts: np.ndarray,
    has_posts: np.ndarray,
    layout: Layout,
    method: ColdStart,
) -> None:
    """Set B and the bias of the new users, from those whose `counts` of ratings are above zero."""
    raters, new = np.flatnonzero(counts), np.flatnonzero(is_new)
    text, free = users[:, layout.text], layout.free_for_users
    if method == "zero":
        users[np.ix_(new, free)] = 0
        return
    tastes = users[np.ix_(raters, free)]
    if method == "learned":
        trust = counts[raters] / (counts[raters] + FADING_COUNT)
        users[np.ix_(new, free)] = _regressed(text[raters], tastes, trust, text[new])
    else:
        users[np.ix_(new, free)] = tastes.mean(axis=0, dtype=np.float64)
        known, asking = raters[has_posts[raters]], new[has_posts[new]]
        if method != "mean" and layout.text_dims and len(known):
            twins = known[nearest(text[known], text[asking], method)]
            users[np.ix_(asking, free)] = users[np.ix_(twins, free)]


def nearest(known: np.ndarray, asking: np.ndarray, distance: str) -> np.ndarray:
    """For each row of `asking`, the closest row of `known`. A tree spares comparing all pairs."""
    if distance == "cosine":
        known, asking = _unit_length(known), _unit_length(asking)
    return KDTree(known).query(asking, p=1 if distance == "manhattan" else 2)[1]


def _unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _regressed(
    text: np.ndarray, tastes: np.ndarray, weights: np.ndarray, new_text: np.ndarray
) -> np.ndarray:
    design, new_design = (np.column_stack([rows, np.ones(len(rows))]) for rows in (text, new_text))
    # einsum adds in one fixed order, where BLAS's order goes by its threads.
    gram = np.einsum("n,ni,nj->ij", weights, design, design)
    gram += REGRESSION_PENALTY * np.eye(len(gram))
    slopes = np.linalg.solve(gram, np.einsum("n,ni,nj->ij", weights, design, tastes))
    return np.einsum("ni,ij->nj", new_design, slopes)
