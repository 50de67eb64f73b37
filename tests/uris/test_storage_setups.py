import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.store import toy
from tests.uris import nights
from tests.uris.fault_injection import create_s3_error
from xmf_spark.disk import is_remote, path_at
from xmf_spark.distributed.s3_settings import (
    check_s3_settings,
    read_jvm_settings,
    read_session_settings,
)
from xmf_spark.errors import InputError, StorageAccessError, TransientStorageError
from xmf_spark.store.pruning import prune
from xmf_spark.store.versions import Store
from xmf_spark.store.workspace import fall_back_to_local_workspace
from xmf_spark.tables.listing import list_files
from xmf_spark.tables.output import output_path

NOBODY_UID = 65534


@pytest.mark.parametrize("resolve", [path_at, output_path])
def test_a_uri_with_one_slash_is_not_a_relative_path(resolve):
    assert resolve("file:/data/x") == resolve("file:///data/x") == Path("/data/x")
    assert is_remote(resolve("hdfs:/data/x"))
    assert resolve("hdfs:/data/x").path == "/data/x"
    assert resolve("./hdfs:/x") == Path.cwd() / "hdfs:/x"


@pytest.mark.parametrize("resolve", [path_at, list_files])
@pytest.mark.parametrize(
    ("uri", "message"),
    [("dbfs:/mnt/x", "use the mounted path /dbfs/mnt/x"), ("s3:/bucket/x", "two slashes")],
)
def test_an_unusable_uri_with_one_slash_is_refused(resolve, uri, message):
    with pytest.raises(InputError, match=message):
        resolve(uri)


class ContainerFileSystem(MemoryFileSystem):
    """Names paths as adlfs does, and lists a directory's placeholder object as gcsfs does."""

    protocol = "container"

    def __init__(self, account, **options):
        super().__init__(**options)
        assert account == "account.example"

    @staticmethod
    def _get_kwargs_from_urls(uri):
        return {"account": urlsplit(uri).hostname}

    @classmethod
    def _strip_protocol(cls, path):
        parts = urlsplit(path)
        return super()._strip_protocol((parts.username or "") + parts.path)

    def ls(self, path, detail=True, **options):
        placeholder = {"name": self._strip_protocol(path), "type": "directory", "size": 0}
        return [placeholder, *super().ls(path, detail=True)]


@pytest.mark.parametrize("pattern", ["ratings", "ratings/*", "**/*.csv"])
def test_an_input_keeps_its_account_and_skips_a_placeholder_object(monkeypatch, pattern):
    fsspec.register_implementation("container", ContainerFileSystem)
    monkeypatch.setattr(ContainerFileSystem, "store", {})
    ContainerFileSystem("account.example").pipe_file("/raw/ratings/r.csv", b"content")
    (file,) = list_files(f"container://raw@account.example/{pattern}")
    assert file.path == "container://raw@account.example/ratings/r.csv"
    with file.open() as stream:
        assert stream.read() == b"content"


def test_a_role_that_is_limited_to_a_prefix_is_enough(s3_proxy, on_s3):
    prefix = f"{on_s3.name}/"
    bucket_requests = []

    def apply_policy(request):
        url = urlsplit(request.path)
        query = parse_qs(url.query, keep_blank_values=True)
        key = url.path.removeprefix("/bucket").lstrip("/")
        if not (key or {"prefix", "delete"} & set(query)):
            bucket_requests.append(request.command)
        is_allowed = "delete" in query or query.get("prefix", [key])[0].startswith(prefix)
        return None if is_allowed else create_s3_error(403, "AccessDenied")

    s3_proxy.intercept = apply_policy
    store = Store.at(str(on_s3))
    toy.train(store, "movie", content="1")
    nights.publish(store.root / "scores", "1")
    assert toy.contents(store) == {"movie": {"1"}}
    assert len(list_files(f"{on_s3}/scores")) == len(list_files(f"{on_s3}/*/own-*")) + 1 == 2
    assert bucket_requests == []


def test_an_outage_of_the_store_is_not_bad_input(s3_proxy, on_s3):
    s3_proxy.intercept = lambda _: create_s3_error(500, "InternalError")
    with pytest.raises(TransientStorageError, match="run the job again"):
        Store.at(str(on_s3))


@pytest.mark.parametrize("location", ["tmp_path", "with_folders", "on_s3"])
def test_system_files_block_neither_an_output_nor_pruning(request, location):
    root = request.getfixturevalue(location)
    store = Store(root / "store")
    old_version = toy.train(store, "movie").version
    nights.publish(root / "scores", "old")
    for directory in ("scores", f"store/versions/{old_version}/domain-0"):
        for name in (".DS_Store", "._same", "Thumbs.db"):
            (root / directory / name).write_text("view settings")
    nights.publish(root / "scores", "new")
    toy.train(store, "movie")
    assert nights.scores(root / "scores") == "new"
    assert prune(store, 0, keep=0).versions == [old_version]
    assert not (store.versions_folder / old_version).exists()


@contextmanager
def make_read_only(root):
    paths = [root, *root.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Permissions don't apply to root.
    user_id = os.geteuid()
    os.seteuid(user_id or NOBODY_UID)
    try:
        yield
    finally:
        os.seteuid(user_id)
        for path in paths:
            path.chmod(0o755)


@pytest.fixture(params=["disk", "s3"])
def read_only_store(request):
    if request.param == "disk":
        # Only its owner may enter the parent of `tmp_path`.
        with tempfile.TemporaryDirectory() as directory:
            store = Store.at(directory)
            toy.train(store, "movie")
            with make_read_only(store.root):
                yield store
        return
    proxy = request.getfixturevalue("s3_proxy")
    store = Store.at(str(request.getfixturevalue("on_s3")))
    toy.train(store, "movie")
    denial = create_s3_error(403, "AccessDenied")
    proxy.intercept = lambda request: None if request.command in ("GET", "HEAD") else denial
    yield store


def test_a_read_only_store_is_named_as_such_and_fold_in_works_around_it(read_only_store):
    store = read_only_store
    with pytest.raises(StorageAccessError, match="is read-only"):
        toy.train(store, "movie")
    with pytest.raises(StorageAccessError, match="is read-only"):
        store.roll_back(["movie"])
    with (
        pytest.raises(StorageAccessError, match="is read-only"),
        fall_back_to_local_workspace(store.workspace(), is_local_master=False),
    ):
        pass
    with fall_back_to_local_workspace(store.workspace(), is_local_master=True) as directory:
        assert directory.stat().st_mode & 0o777 == 0o700
        assert toy.contents(store) == {"movie": {"x"}}
    assert not directory.exists()


@pytest.mark.parametrize(
    ("settings", "missing", "message"),
    [
        ({"fs.s3a.endpoint": "minio:9000"}, "AWS_ENDPOINT_URL", "URL=https://minio:9000"),
        ({"fs.s3a.bucket.b.endpoint": "http://m"}, "AWS_ENDPOINT_URL", "URL=http://m"),
        ({"fs.s3a.access.key": "id"}, "AWS_ACCESS_KEY_ID", "Set AWS_ACCESS_KEY_ID and"),
    ],
)
def test_s3_settings_that_only_hadoop_has_are_refused(monkeypatch, settings, missing, message):
    check_s3_settings(["s3a://b/x"], lambda: settings)
    monkeypatch.delenv(missing)
    check_s3_settings(["/local/path", None], lambda: settings)
    with pytest.raises(InputError, match=message):
        check_s3_settings(["s3a://b/x"], lambda: settings)


def test_an_amazon_endpoint_needs_no_variable(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    check_s3_settings(["s3://b/x"], lambda: {"fs.s3a.endpoint": "s3.eu-west-1.amazonaws.com"})


def test_hadoop_settings_are_read_from_the_session_and_from_the_jvm(spark):
    spark.conf.set("fs.s3a.endpoint", "http://session")
    spark._jvm.System.setProperty("spark.hadoop.fs.s3a.bucket.b.endpoint", "http://submitted")
    try:
        assert read_session_settings(spark)["fs.s3a.endpoint"] == "http://session"
        assert read_jvm_settings(spark._jvm)["fs.s3a.bucket.b.endpoint"] == "http://submitted"
    finally:
        spark.conf.unset("fs.s3a.endpoint")
        spark._jvm.System.clearProperty("spark.hadoop.fs.s3a.bucket.b.endpoint")


@pytest.mark.parametrize("options", ["--store s3a://bucket/s", "--summary s3://bucket/s.json"])
def test_a_job_sends_no_request_without_hadoops_keys(spark, xmf, s3_proxy, monkeypatch, options):
    requests = []
    s3_proxy.intercept = requests.append
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    spark.conf.set("fs.s3a.access.key", "id")
    try:
        status, printed = xmf(f"train --ratings r.csv {options}")
    finally:
        spark.conf.unset("fs.s3a.access.key")
    assert (status, requests) == (2, [])
    assert "Set AWS_ACCESS_KEY_ID" in printed
