import os

import pytest

from tests.uris.server import point_at_loopback
from xmf_spark.distributed.session import start_session

# On tiny data the JVM spends more time on its optimising compiler than that compiler saves.
os.environ.setdefault(
    "PYSPARK_SUBMIT_ARGS", "--driver-java-options -XX:TieredStopAtLevel=1 pyspark-shell"
)


def pytest_configure():
    point_at_loopback()


@pytest.fixture(scope="session")
def spark():
    session = start_session("xmf-tests")
    yield session
    session.stop()
