import numpy as np
import pytest
from pyspark.sql import functions as F

from xmf_spark.errors import InputError
from xmf_spark.ml import XMF, XMFModel
from xmf_spark.ml.params import errors_in_param_names
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings


def test_params_have_the_settings_defaults_and_pass_on_only_what_was_set():
    xmf = XMF(preset="paper", maxIter=np.int64(7)).setTextDims(2)
    assert xmf.getVocabularySize() == TextSettings().vocabulary_size
    assert xmf.getMaxIter() == 7
    assert "(the width of D)" in xmf.explainParam("textDims")
    assert "--" not in xmf.explainParams()
    settings = xmf._layers().resolve(ModelSettings)
    assert (settings.rank, settings.sweeps) == (5, 7)
    assert not XMF()._layers().resolve(ModelSettings).model_fields_set


@pytest.mark.parametrize(
    ("name", "advice"), [("regParam", "learned"), ("alpha", "explicit"), ("textdims", "textDims")]
)
def test_an_unknown_param_gets_advice(name, advice):
    with pytest.raises(TypeError, match=advice):
        XMF(**{name: 1})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"maxIter": 0}, "^maxIter cannot be 0"),
        ({"rank": 2, "textDims": 3}, "^rank 2 has no room for textDims 3"),
        ({"userCol": "member"}, "no member column .*user, item, rating"),
        ({"ratingScale": [1, 2]}, "off the scale .* maxBadRows"),
    ],
)
def test_a_fault_is_worded_with_the_params_names(site, values, message):
    with pytest.raises(InputError, match=message):
        XMF(posts=site.posts, **values).fit(site.ratings)


def test_the_model_refuses_what_it_cannot_do(site, model):
    with pytest.raises(InputError, match="predictionCol"):
        model.transform(site.ratings.withColumn("Prediction", F.lit(1)))
    with pytest.raises(InputError, match="numItems"):
        model.recommendForAllUsers(0)


def test_a_loaded_estimator_asks_for_its_posts_again(site, tmp_path):
    XMF(posts=site.posts, sdaeLayers=(8, 4)).save(str(tmp_path / "xmf"))
    loaded = XMF.load(str(tmp_path / "xmf"))
    assert loaded._layers().flags == {"sdae_layers": [8, 4]}
    with pytest.raises(InputError, match=r"setParams\(posts="):
        loaded.fit(site.ratings)
    with pytest.raises(InputError, match="not XMFModel"):
        XMFModel.load(str(tmp_path / "xmf"))


def test_errors_name_params_and_keep_the_flags_of_spark():
    advice = "Raise --executor-memory or --driver-memory, or lower --sweeps or --text-dims."
    with pytest.raises(InputError) as refusal, errors_in_param_names():
        raise InputError(advice)
    assert str(refusal.value) == advice.replace("--sweeps or --text-dims", "maxIter or textDims")
