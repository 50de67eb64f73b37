"""What every model must do."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, log_softmax

from tests.models.plain import planted
from xmf_spark.models.fitting import fit
from xmf_spark.models.penalised import Recipe
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.recommender import Recommender
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import entry_rows, keep_entries
from xmf_spark.models.terms import Ridge, SigmoidError, SquaredError
from xmf_spark.models.tight import loss_in_text_factors, text_gradient
from xmf_spark.settings.model import ModelSettings
from xmf_spark.store.recommenders import load_recommender, save_recommender

PENALISED = {
    "mf": ModelSettings(model="mf", rank=4),
    "linear pmf": ModelSettings(model="pmf", pmf_link="linear", rank=4),
    "sigmoid pmf": ModelSettings(model="pmf", pmf_link="sigmoid", rank=4),
    "hft": ModelSettings(model="hft", rank=4),
    "trustmf": ModelSettings(model="trustmf", rank=5),
}
MODELS = PENALISED | {"bayes": ModelSettings(rank=5, sweeps=100)}
PENALTIES = Penalties(taste=2.0, text=4.0, reviews=0.1)
DATA = planted(side_data=True)


def started(name):
    recipe = Recipe.of(PENALISED[name], DATA, seed=0)
    problem = recipe.build(DATA, recipe.layout, PENALTIES, 0)
    problem.run(Solver(), 2)
    return problem


def written_out(term, table):
    """A term's loss for each row, straight from its formula, in float64."""
    if isinstance(term, Ridge):
        offsets = table - (0 if term.centres is None else term.centres)
        return term.weights * np.sum(offsets @ term.penalty * offsets, axis=1)
    if isinstance(term, SquaredError | SigmoidError):
        cells = term.targets.tocoo()
        products = np.sum(table[cells.row] * term.other[cells.col], axis=1)
        if isinstance(term, SquaredError):
            return np.bincount(cells.row, (products - cells.data) ** 2, len(table))
        return term.weight * np.bincount(cells.row, (expit(products) - cells.data) ** 2, len(table))
    logs = log_softmax(term.sharpness * table[:, : term.counts.shape[1]], axis=1)
    return -term.weight * np.sum(term.counts * logs, axis=1)


def row_losses(terms, table):
    return sum(written_out(term, table.astype(np.float64)) for term in terms)


def finite_differences(terms, table, columns):
    nudges = 1e-5 * np.eye(table.shape[1])[columns]
    rises = [
        row_losses(terms, table + nudge) - row_losses(terms, table - nudge) for nudge in nudges
    ]
    return np.column_stack(rises) / 2e-5


@pytest.mark.parametrize("name", PENALISED)
def test_gradients_equal_finite_differences(name):
    for step in started(name).steps:
        step.table[:, step.free] *= 0.8
        equations = step.equations(slice(0, len(step.table)))
        gradients = 2 * (
            np.einsum("rij,rj->ri", equations.symmetric_gram, step.table) - equations.pull
        )
        expected = finite_differences(step.terms, step.table, step.free)
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(gradients[:, step.free], expected, atol=2e-3)


@pytest.mark.parametrize("name", ["mf", "linear pmf", "sigmoid pmf", "trustmf"])
def test_the_gradient_that_trains_the_encoder_equals_finite_differences(name):
    problem = started(name)
    expected = sum(
        finite_differences([t for t in step.terms if not isinstance(t, Ridge)], step.table, [0, 1])
        for step in problem.text_steps
    )
    gradients = text_gradient(*loss_in_text_factors(problem, 2, Solver()), DATA.text_factors)
    np.testing.assert_allclose(gradients, expected, atol=2e-3)


@pytest.mark.parametrize("name", PENALISED)
def test_no_half_step_raises_any_rows_loss_even_from_far_away(name):
    problem, random = started(name), np.random.default_rng(0)
    for step in problem.steps:
        step.table[:, step.free] += 2 * random.normal(size=(len(step.table), len(step.free)))
    for step in problem.steps * 5:
        before = row_losses(step.terms, step.table)
        np.testing.assert_allclose(step.loss(slice(0, len(before)), step.table), before, 1e-4, 1e-4)
        Solver().sweep([step])
        after = row_losses(step.terms, step.table)
        assert np.all(after <= before * (1 + 1e-5) + 1e-5)
        assert after.sum() < before.sum()


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    return fit(DATA, MODELS[request.param], 0, Solver())


def test_text_factors_do_not_move_while_solving(fitted):
    assert fitted.factors.users[:-1, :2].tobytes() == planted().text_factors.tobytes()
    assert np.abs(fitted.factors.items[:, :2]).max() > 0.1


def test_a_saved_model_scores_known_and_unknown_ids_as_before(fitted, tmp_path):
    user_ids, item_ids = (pa.array(map(str, range(count))) for count in DATA.ratings.shape)
    titles = pa.nulls(len(item_ids), pa.string())
    before = Recommender.of(user_ids, item_ids, titles, DATA.ratings, DATA, fitted)
    save_recommender(before, tmp_path / "model")
    after = load_recommender(tmp_path / "model")
    users, items = (
        pa.array(["1", "3", "who", "1", "who"]),
        pa.array(["2", "2", "2", "what", "what"]),
    )
    scored = after.predictions(users, items)
    assert scored == before.predictions(users, items)
    assert after.lists(user_ids, np.arange(150), 5) == before.lists(user_ids, np.arange(150), 5)
    assert all(1 <= prediction <= 5 for prediction in scored["prediction"].to_pylist())
    assert scored["prediction"][-1].as_py() == pytest.approx(DATA.mean, abs=0.25)


def without_links(data):
    return replace(data, follows=keep_entries(data.follows, data.follows.data < 0))


def held_out_rmse(data, settings):
    test = np.arange(data.ratings.nnz) % 2 == 0
    fitted = fit(data.keeping(~test), settings, 0, Solver())
    predictions, _ = fitted.predict(entry_rows(data.ratings)[test], data.ratings.indices[test])
    return np.sqrt(np.mean((predictions - data.ratings.data[test]) ** 2))


@pytest.mark.parametrize("name", MODELS)
def test_text_helps_and_shuffled_text_does_not(name):
    data = planted(users=500, items=40, density=0.25, side_data=True)
    # The planted links would tell what the text tells.
    data = without_links(data)
    without = held_out_rmse(data.without_text(), MODELS[name])
    assert held_out_rmse(data, MODELS[name]) < 0.95 * without
    assert held_out_rmse(data.with_shuffled_text(0), MODELS[name]) > 0.99 * without


def test_reviews_help_hft_and_shuffled_reviews_do_not():
    data = planted(users=100, items=600, text_dims=0, density=0.1, side_data=True)
    order = np.random.default_rng(0).permutation(data.ratings.nnz)
    settings = ModelSettings(model="hft", rank=2)
    without = held_out_rmse(data, ModelSettings(model="mf", rank=2))
    assert held_out_rmse(data, settings) < 0.98 * without
    assert held_out_rmse(replace(data, reviews=data.reviews[order]), settings) > 0.995 * without


def test_links_help_trustmf_and_shuffled_links_do_not():
    data = planted(users=600, items=30, text_dims=0, density=0.25, side_data=True)
    order = np.random.default_rng(0).permutation(600)
    settings = ModelSettings(model="trustmf", rank=3)
    without = held_out_rmse(without_links(data), settings)
    assert held_out_rmse(data, settings) < 0.98 * without
    shuffled = data.follows[order][:, order].sorted_indices()
    assert held_out_rmse(replace(data, follows=shuffled), settings) == pytest.approx(without, 0.02)


def test_only_the_reviews_of_training_ratings_reach_the_topics():
    keep = np.arange(DATA.ratings.nnz) % 3 > 0
    expected = np.bincount(DATA.ratings.indices[keep], DATA.reviews.sum(axis=1)[keep], 60)
    np.testing.assert_array_equal(DATA.keeping(keep).item_words.sum(axis=1), expected)
