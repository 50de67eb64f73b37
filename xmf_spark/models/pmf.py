"""Probabilistic matrix factorisation: no biases, and Gaussian priors on the factors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import mf
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.problem import Problem
from xmf_spark.models.solver import HalfStep
from xmf_spark.models.sparse import row_counts
from xmf_spark.models.terms import Ridge, SigmoidError
from xmf_spark.models.user_prior import UserPrior


@dataclass(frozen=True)
class UnitScale:
    """Ratings mapped onto 0 to 1, where a sigmoid can reach them."""

    data: DomainData

    @property
    def weight(self) -> float:
        """Makes an error count as it does in the linear models, so penalties mean the same."""
        return (self.data.span / self.data.deviation) ** 2

    def errors(self, users: np.ndarray, items: np.ndarray) -> tuple[SigmoidError, SigmoidError]:
        """The term of the users' step, and that of the items'."""
        by_user, by_item = self.data.on_unit_scale
        return SigmoidError(by_user, items, self.weight), SigmoidError(by_item, users, self.weight)

    def new_items(self, layout: Layout, seed: int) -> np.ndarray:
        """All items share one fixed bias, so that factors of zero predict the mean rating."""
        items = layout.new_items(self.data.ratings.shape[1], seed)
        mean = (self.data.mean - self.data.scale[0]) / self.data.span
        items[:, layout.item_bias] = logit(np.clip(mean, 1e-3, 1 - 1e-3))
        return items

    def factors(self, users: np.ndarray, items: np.ndarray) -> Factors:
        return Factors(users, items, self.data.scale[0], self.data.span, self.data.scale, "sigmoid")


def linear_pmf(data: DomainData, layout: Layout, penalties: Penalties, seed: int) -> Problem:
    biased = mf(data, layout, penalties, seed)
    user_step = replace(biased.steps[0], free=np.r_[layout.taste])
    item_step = replace(biased.steps[1], free=np.r_[layout.factors])
    prior = replace(biased.user_prior, free=user_step.free)
    return replace(biased, steps=[user_step, item_step], text_steps=[user_step], user_prior=prior)


def sigmoid_pmf(data: DomainData, layout: Layout, penalties: Penalties, seed: int) -> Problem:
    unit = UnitScale(data)
    users, items = layout.new_users(data.text_factors), unit.new_items(layout, seed)

    def step(table: np.ndarray, free: slice, error: SigmoidError) -> HalfStep:
        penalty = layout.diagonal(penalties.text, penalties.taste)
        ridge = Ridge(penalty, np.ones(len(table), np.float32))
        return HalfStep(table, np.r_[free], [error, ridge])

    of_users, of_items = unit.errors(users, items)
    user_step = step(users, layout.taste, of_users)
    return Problem(
        steps=[user_step, step(items, layout.factors, of_items)],
        factors=lambda: unit.factors(users, items),
        text_steps=[user_step],
        is_solved=row_counts(data.ratings) > 0,
        user_prior=UserPrior(
            layout, user_step.free, layout.diagonal(penalties.text, penalties.taste), unit.weight
        ),
    )
