import pytest

from tests.cli.conftest import xmf  # noqa: F401
from xmf_spark.store.versions import Store


@pytest.fixture
def store(tmp_path):
    """The default store of the commands that `xmf` runs."""
    return Store(tmp_path / "xmf-store")
