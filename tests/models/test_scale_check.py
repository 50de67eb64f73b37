from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.models.town import MUSIC, trained
from xmf_spark.errors import InputError
from xmf_spark.models.scale_check import check_rating_scale
from xmf_spark.models.sparse import with_values
from xmf_spark.settings.model import ModelSettings

STARS = np.tile([1.0, 2, 3, 4, 5], 20)


@cache
def build_model(outlier):
    """Return a model on the scale 1 to 5 that stores one rating of `outlier`."""
    model = trained(MUSIC[MUSIC.user < 40], settings=ModelSettings(model="mf", rank=2, sweeps=1))
    rated = with_values(model.rated, np.append(outlier, model.rated.data[1:]))
    return replace(model, rated=rated)


@pytest.mark.parametrize("outlier", [5, 1e6])
def test_ratings_on_another_scale_are_refused_despite_a_stored_outlier(outlier):
    with pytest.raises(InputError, match="from 10 to 50, and the model's from 1 to 5"):
        check_rating_scale("music", build_model(outlier), 10 * STARS)


def test_the_largest_stored_count_may_grow_by_half():
    check_rating_scale("music", build_model(1000), np.append(STARS, 1400))
    with pytest.raises(InputError):
        check_rating_scale("music", build_model(1000), np.append(STARS, 1600))
