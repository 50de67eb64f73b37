"""The paper's models: each minimises a penalised loss, with penalties found by validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from xmf_spark.models.cold_start import completed
from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.hft import hft
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import is_wide, mf, mf_started_narrow
from xmf_spark.models.penalties import Penalties, descend
from xmf_spark.models.pmf import linear_pmf, sigmoid_pmf
from xmf_spark.models.problem import Problem
from xmf_spark.models.solver import Solver
from xmf_spark.models.tight import couple
from xmf_spark.models.trustmf import trustmf
from xmf_spark.models.user_prior import UserPrior
from xmf_spark.models.validation import Validation
from xmf_spark.settings.model import ColdStart, ModelSettings
from xmf_spark.text.sdae import Sdae

ALPHAS = (0.5, 2.0, 5.0)
DEFAULT_ALPHA = 2.0
# Each pass of the search over the penalties takes finer steps than the last.
STEPS = (2.0, 2**0.5, 2**0.25)


@dataclass(frozen=True)
class Recipe:
    """Everything about a fit but its data and penalties."""

    build: Callable[[DomainData, Layout, Penalties, int], Problem]
    layout: Layout
    sweeps: int
    cold_start: ColdStart
    seed: int
    is_tight: bool = False

    @classmethod
    def of(cls, settings: ModelSettings, data: DomainData, seed: int) -> Recipe:
        pmf = sigmoid_pmf if settings.pmf_link == "sigmoid" else linear_pmf
        build = {"mf": mf, "pmf": pmf, "hft": hft, "trustmf": trustmf}[settings.model]
        layout = Layout(data.text_dims, settings.rank - data.text_dims)
        is_tight = settings.coupling == "tight" and data.text_dims > 0
        return cls(
            build,
            layout,
            settings.sweeps_for(data.ratings.nnz),
            settings.cold_start,
            seed,
            is_tight,
        )

    @classmethod
    def biases_only(cls) -> Recipe:
        return cls(mf, Layout(text_dims=0, taste_dims=0), sweeps=6, cold_start="zero", seed=0)

    def fit(
        self, data: DomainData, penalties: Penalties, solver: Solver, alpha: float | None = None
    ) -> tuple[Factors, UserPrior, Sdae | None]:
        """The last is, under tight coupling, the encoder that now gives the factors' D."""
        if self.build is mf and is_wide(self.layout):
            problem = mf_started_narrow(data, self.layout, penalties, self.seed, solver)
        else:
            problem = self.build(data, self.layout, penalties, self.seed)
        problem.run(solver, self.sweeps)
        sdae = None
        if self.is_tight:
            sdae = couple(problem, data, alpha or DEFAULT_ALPHA, self.seed, solver)
        prior = replace(problem.user_prior, cold_start=self.cold_start)
        return completed(problem, data, self.layout, self.cold_start), prior, sdae

    def errors(
        self,
        validation: Validation,
        penalties: Penalties,
        solver: Solver,
        alpha: float | None = None,
    ) -> np.ndarray:
        return validation.errors(lambda train: self.fit(train, penalties, solver, alpha)[0])

    def best_penalties(self, validation: Validation, start: Penalties, solver: Solver) -> Penalties:
        """Search the penalties that this model has, one at a time, with loose coupling."""
        loose = replace(self, is_tight=False)

        @cache
        def error_at(penalties: Penalties) -> float:
            return float(np.mean(loose.errors(validation, penalties, solver) ** 2))

        best = start
        for step in STEPS:
            # The error is far more sensitive to the taste penalty than to any other.
            for name in self._penalty_names():
                if name == "taste" or step != STEPS[-1]:
                    is_fine = name in ("taste", "centre", "user_bias", "item_bias")
                    best = descend(error_at, best, name, step if is_fine else step**2)
        return best

    def best_alpha(self, validation: Validation, penalties: Penalties, solver: Solver) -> float:
        # Each try trains a network, so one held-out part has to do.
        first = Validation(validation.holdouts[:1])
        return min(
            ALPHAS, key=lambda alpha: np.mean(self.errors(first, penalties, solver, alpha) ** 2)
        )

    def _penalty_names(self) -> list[str]:
        is_used = {
            "item_bias": not self.layout.rank,
            "user_bias": not self.layout.rank,
            "taste": self.layout.taste_dims > 0,
            "reviews": self.build is hft,
            "centre": self.build is trustmf and self.layout.taste_dims > 0,
            "links": self.build is trustmf,
            "text": self.layout.text_dims > 0,
        }
        return [name for name, used in is_used.items() if used]
