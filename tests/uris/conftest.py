import os
import uuid
from types import SimpleNamespace

import fsspec
import pytest

from tests.cli.conftest import xmf  # noqa: F401
from tests.uris.fault_injection import forward_request, serve_http
from tests.uris.server import s3_server
from xmf_spark import retries
from xmf_spark.disk import path_at


@pytest.fixture(scope="package")
def bucket():
    with s3_server():
        path_at("s3://bucket").fs.mkdir("bucket")
        yield "s3://bucket"


@pytest.fixture
def on_s3(bucket):
    return path_at(f"{bucket}/{uuid.uuid4().hex}")


@pytest.fixture
def s3_proxy(bucket, monkeypatch):
    """Sends this process's S3 requests to `intercept`, which may return a response of its own."""
    proxy = SimpleNamespace(intercept=lambda request: None)
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    with serve_http(lambda req: proxy.intercept(req) or forward_request(req, endpoint)) as url:
        # Without botocore's own retries, which sleep for seconds.
        options = {"endpoint_url": url, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        yield proxy


@pytest.fixture
def no_retry_delay(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY_SECONDS", 0)


@pytest.fixture
def with_folders(tmp_path):
    """A URI with real folders, as on HDFS. It is quick, and gets no flock or rename of folders."""
    return path_at(f"local://{tmp_path}/far")


@pytest.fixture(params=["on_s3", "with_folders"])
def place(request):
    return request.getfixturevalue(request.param)
