"""From a domain's data to its model: first validate, then solve with all ratings."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from xmf_spark.models.bayes.fit import fit_bayes
from xmf_spark.models.data import DomainData
from xmf_spark.models.factors import Factors
from xmf_spark.models.fitted import Fit
from xmf_spark.models.layout import Layout
from xmf_spark.models.lists.search import ListTuning, fit_ranking, tune_lists
from xmf_spark.models.outside import Outside
from xmf_spark.models.penalised import Recipe
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.relevance import compute_relevance_threshold
from xmf_spark.models.solver import Solver
from xmf_spark.models.uncertainty import ErrorCurve
from xmf_spark.models.validation import MOST_PARTS, Validation
from xmf_spark.models.validation_sample import ValidationSample, build_validation_sample
from xmf_spark.settings.model import ModelSettings

# bayes is validated only to report on it and to catch a failure, which a short chain can do.
VALIDATION_SWEEP_SHARE = 1 / 3
# A shorter chain loses to biases on sound data, and the quality check would hold a sound model.
MIN_VALIDATION_SWEEPS = 10
LIST_PARTS = 3
# Below this many ratings, one part is too few to judge the model by.
FEW_RATINGS = 5000


@dataclass(frozen=True)
class Tuning:
    """What validation found. The errors are None if there were too few ratings to hold any out."""

    penalties: Penalties = field(default_factory=Penalties)
    error_curve: ErrorCurve | None = None
    validation_rmse: float | None = None
    biases_rmse: float | None = None
    alpha: float | None = None
    lists: ListTuning | None = None
    samples: list[ValidationSample] = field(default_factory=list, compare=False, repr=False)
    """The validation model's results on each holdout, for NDCG and the quality check."""

    @property
    def choices(self) -> dict[str, object]:
        if self.lists:
            return {"lists": asdict(self.lists)}
        return {"penalties": asdict(self.penalties), "alpha": self.alpha}


def fit(data: DomainData, settings: ModelSettings, seed: int, solver: Solver) -> Fit:
    return solve(data, settings, tune(data, settings, seed, solver, False), seed, solver)


def fit_biases(data: DomainData, seed: int, solver: Solver) -> Factors:
    """The baseline: a tuned bias for each user and item, and nothing else."""
    validation, recipe, penalties = Validation.of(data, seed), Recipe.biases_only(), Penalties()
    if validation.holdouts:
        penalties = recipe.best_penalties(validation, penalties, solver)
    return recipe.fit(data, penalties, solver)[0]


def tune(
    data: DomainData, settings: ModelSettings, seed: int, solver: Solver, reports: bool = True
) -> Tuning:
    """Unless it `reports`, it measures only what a choice depends on."""
    with threadpool_limits(1, "blas"):
        if settings.model == "bayes":
            return _tune_bayes(data, settings, seed, solver, reports)
        return _tune_penalised(data, settings, seed, solver, reports)


def solve(
    data: DomainData, settings: ModelSettings, tuning: Tuning, seed: int, solver: Solver
) -> Fit:
    # BLAS adds in an order that goes by its threads, and results must not.
    with threadpool_limits(1, "blas"):
        if settings.model == "bayes":
            outside = Outside.of(data)
            ranking = fit_ranking(data, outside, tuning.lists or ListTuning(), solver)
            return replace(fit_ratings(data, outside, settings, seed, solver), ranking=ranking)
        factors, prior, sdae = Recipe.of(settings, data, seed).fit(
            data, tuning.penalties, solver, tuning.alpha
        )
    curve = tuning.error_curve or ErrorCurve(data.deviation**2)
    return Fit(factors, curve.variances(data), prior, sdae=sdae)


def _tune_penalised(
    data: DomainData, settings: ModelSettings, seed: int, solver: Solver, reports: bool
) -> Tuning:
    validation = Validation.of(data, seed)
    if not validation.holdouts:
        return Tuning(alpha=settings.alpha)
    baseline, recipe = Recipe.biases_only(), Recipe.of(settings, data, seed)
    biases = baseline.best_penalties(validation, Penalties(), solver)
    penalties = recipe.best_penalties(validation, biases, solver)
    alpha = None
    if recipe.is_tight:
        alpha = settings.alpha or recipe.best_alpha(validation, penalties, solver)
        validation = Validation(validation.holdouts[:1])
    holdouts = validation.holdouts
    fits = [recipe.fit(part.train, penalties, solver, alpha) for part in holdouts]
    errors = np.concatenate([part.errors(own[0]) for part, own in zip(holdouts, fits, strict=True)])
    curve, samples = ErrorCurve.fit(validation, errors), []
    if reports:
        threshold = compute_relevance_threshold(data.histogram, data.scale)
        for part, (factors, prior, _) in zip(holdouts, fits, strict=True):
            fitted = Fit(factors, curve.variances(part.train), prior)
            samples.append(build_validation_sample(part, fitted, threshold))
    return Tuning(
        penalties,
        curve,
        validation.rmse(errors),
        validation.rmse(baseline.errors(validation, biases, solver)),
        alpha,
        samples=samples,
    )


def _tune_bayes(
    data: DomainData, settings: ModelSettings, seed: int, solver: Solver, reports: bool
) -> Tuning:
    is_small = data.ratings.nnz < FEW_RATINGS
    holdouts = Validation.of(data, seed, MOST_PARTS if is_small else LIST_PARTS).holdouts
    if not holdouts:
        return Tuning(lists=ListTuning())
    outside = Outside.of(holdouts[0].train)
    lists = tune_lists(holdouts[:LIST_PARTS], outside, solver)
    if not reports:
        return Tuning(lists=lists)
    sweeps = settings.sweeps_for(data.ratings.nnz)
    sweeps = max(int(np.ceil(VALIDATION_SWEEP_SHARE * sweeps)), min(sweeps, MIN_VALIDATION_SWEEPS))
    short = settings.model_copy(update={"sweeps": sweeps})
    validation, baseline = Validation(holdouts if is_small else holdouts[:1]), Recipe.biases_only()
    threshold = compute_relevance_threshold(data.histogram, data.scale)
    errors, samples = [], []
    for part in validation.holdouts:
        own = outside if part is holdouts[0] else Outside.of(part.train)
        fitted = fit_ratings(part.train, own, short, seed, solver)
        errors.append(fitted.predict(part.users, part.items)[0] - part.ratings)
        fitted = replace(fitted, ranking=fit_ranking(part.train, own, lists, solver))
        samples.append(build_validation_sample(part, fitted, threshold))
    biases = baseline.best_penalties(validation, Penalties(), solver)
    return Tuning(
        lists=lists,
        samples=samples,
        validation_rmse=validation.rmse(np.concatenate(errors)),
        biases_rmse=validation.rmse(baseline.errors(validation, biases, solver)),
    )


def fit_ratings(
    data: DomainData, outside: Outside, settings: ModelSettings, seed: int, solver: Solver
) -> Fit:
    """bayes, without its lists."""
    layout = Layout(data.text_dims, settings.rank - data.text_dims)
    sweeps = settings.sweeps_for(data.ratings.nnz)
    return fit_bayes(data, outside, layout, sweeps, settings.cold_start, seed, solver)
