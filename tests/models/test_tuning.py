from dataclasses import replace

import numpy as np
import pytest

from tests.models.plain import planted
from tests.models.town import MUSIC, indexed
from xmf_spark.models.data import DomainData
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import solve, tune
from xmf_spark.models.penalties import Penalties, descend
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import entry_rows, from_entries, with_values
from xmf_spark.settings.model import ModelSettings

SETTINGS = ModelSettings(model="mf", rank=6)


def fitted(data, settings=SETTINGS):
    return solve(data, settings, tune(data, settings, 0, Solver()), 0, Solver())


def held_out(data):
    """Errors and standard deviations on a fifth of the ratings that the fit did not see."""
    test = np.arange(data.ratings.nnz) % 5 == 0
    fit = fitted(data.keeping(~test))
    users, items = entry_rows(data.ratings)[test], data.ratings.indices[test]
    predictions, sd = fit.predict(users, items)
    return predictions - data.ratings.data[test], sd


def rmse(data):
    return np.sqrt(np.mean(held_out(data)[0] ** 2))


@pytest.mark.parametrize("best", [0.5, 8.0, 512.0])
def test_the_search_finds_the_lowest_error(best):
    found = descend(lambda at: 1 + np.log(at.taste / best) ** 2, Penalties(), "taste", 2)
    assert found == Penalties(taste=best)


def test_the_search_crosses_the_plateau_where_a_block_is_switched_off():
    found = descend(lambda at: min(1 + np.log(at.taste) ** 2, 1.2), Penalties(), "taste", 2)
    assert found.taste == 1


def test_useful_text_helps_and_useless_text_does_no_harm():
    data = planted(users=1500, items=100, density=0.08, noise=0.6)
    useless = replace(data, text_factors=np.roll(data.text_factors, 1, axis=0))
    without = rmse(data.without_text())
    assert rmse(data) < 0.95 * without
    assert rmse(useless) < 1.001 * without


def test_the_unit_of_the_ratings_does_not_matter():
    data = planted()
    percent = replace(
        data, ratings=with_values(data.ratings, 25 * data.ratings.data - 25), scale=(0, 100)
    )
    assert rmse(percent) == pytest.approx(25 * rmse(data), rel=1e-3)


def test_sd_is_about_the_size_of_the_errors():
    errors, sd = held_out(planted(users=1000, items=100, noise=0.6))
    assert np.mean((errors / sd) ** 2) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("values", [[4], [0, 0, 0], [1, 5, 3, 2, 4, 4], [2] * 40])
@pytest.mark.parametrize("settings", [SETTINGS, ModelSettings(sweeps=40)], ids=["mf", "bayes"])
def test_a_handful_of_ratings_gives_finite_predictions_on_the_scale(values, settings):
    rows = np.arange(len(values))
    ratings = from_entries(rows, rows % 3, np.array(values, np.float32), (len(rows), 3))
    no_text = np.zeros((len(rows), 0), np.float32)
    fit = fitted(DomainData(ratings, (min(values), max(values)), no_text, rows < 0), settings)
    users, items = np.array([0, len(rows)], np.int32), np.array([0, 3], np.int32)
    predictions, sd = fit.predict(users, items)
    assert np.all((min(values) <= predictions) & (predictions <= max(values)))
    assert predictions[1] == pytest.approx(np.mean(values), abs=0.5)
    assert np.all(sd > 0)


def test_few_sweeps_are_not_shortened_for_validation():
    data = Domain(indexed(MUSIC[MUSIC.user < 300])).training()
    short, long = (
        tune(data, ModelSettings(rank=4, sweeps=sweeps), 0, Solver()) for sweeps in (10, 30)
    )
    assert short.validation_rmse == long.validation_rmse
