import shutil
from pathlib import Path

import pytest

from xmf_spark.distributed.scoring import sort_loaded_first
from xmf_spark.store import recommenders
from xmf_spark.store.model_cache import ModelCache
from xmf_spark.store.versions import Store

FIXTURE_STORE = Path(__file__).parents[1] / "compatibility/format-1/store"


@pytest.fixture
def models(tmp_path):
    """Six domains, at paths that no other test has loaded."""
    store = Store(shutil.copytree(FIXTURE_STORE, tmp_path / "store"))
    return store.open(tuple(sorted(store.current())[:6]))


def test_six_small_models_are_each_read_once(models):
    first_pass = [recommenders.load_recommender(model.path) for model in models]
    for model, loaded in zip(models, first_pass, strict=True):
        assert recommenders.load_recommender(model.path) is loaded


def test_over_the_limit_only_the_models_that_do_not_fit_are_read_again(models, monkeypatch):
    reads = []

    def read_model(directory):
        reads.append(directory)
        return directory, 100

    cache = ModelCache(read_model, max_bytes=500, min_count=1)
    monkeypatch.setattr(recommenders, "_CACHE", cache)
    for _ in range(4):
        for model in sort_loaded_first(models):
            assert recommenders.load_recommender(model.path) == model.path
    assert len(reads) == 6 + 3
    assert sum(model.path in cache for model in models) == 5
