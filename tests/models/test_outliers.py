import numpy as np
import pandas as pd
import pytest

from tests.models.town import BOOKS, MUSIC, TEXT, indexed, predicted, trained
from xmf_spark.models.domain import Domain
from xmf_spark.models.histogram import Histogram
from xmf_spark.settings.model import ModelSettings


def replace_first(ratings, old, new):
    ratings = ratings.copy()
    ratings.loc[(ratings.rating == old).idxmax(), "rating"] = new
    return ratings


@pytest.mark.parametrize("model", ["bayes", "mf", "pmf"])
@pytest.mark.parametrize(("nearest", "outlier"), [(5, 1e6), (1, -9999)])
def test_one_outlier_moves_no_prediction(model, nearest, outlier):
    music, settings = MUSIC[MUSIC.user < 200], ModelSettings(model=model, rank=4, sweeps=10)
    expected = trained(music, TEXT, [BOOKS], settings)
    music_with_outlier, books = (replace_first(each, nearest, outlier) for each in (music, BOOKS))
    actual = trained(music_with_outlier, TEXT, [books], settings)
    pd.testing.assert_frame_equal(predicted(actual, music), predicted(expected, music))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({0: 9999, 1: 1}, None),
        ({1: 1, 5: 9999}, None),
        ({0: 1, 81: 500, 100: 500}, None),
        ({-10: 3, 0: 500, 10: 500}, None),
        ({1: 1, 100: 1}, None),
        ({1: 9970, 50: 30}, None),
        ({1: 5000, 5: 5000, 1e6: 30}, (1, 5)),
        ({1: 10, 5: 10, 1e6: 1}, (1, 5)),
        ({-1e6: 1, 1: 10, 5: 10}, (1, 5)),
        ({1: 900, 20: 95, 70: 2, 5000: 2, 1e6: 1}, (1, 70)),
    ],
)
def test_rare_ratings_on_the_scale_are_no_outliers(counts, expected):
    ratings = np.repeat(list(counts), list(counts.values()))
    assert Histogram.of_values(ratings).find_inlier_range() == expected


def test_a_rare_rating_within_a_declared_scale_is_not_clipped():
    events = replace_first(MUSIC.assign(rating=1.0), 1, 10)
    assert Domain(indexed(events)).training().ratings.max() == 1
    assert Domain(indexed(events), scale=(1, 10)).training().ratings.max() == 10
