"""A storage failure or a concurrent write never loses rows, and is never taken for bad input."""

import errno
import gzip
import itertools
import os
from collections import Counter
from compression import zstd
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileOpener, LocalFileSystem

from tests.tables.test_text_files import zipped
from tests.uris.fault_injection import create_s3_error, serve_http
from xmf_spark.cli.storage_checks import unwrap_storage_error
from xmf_spark.errors import (
    InputError,
    SourceChangedError,
    StorageAccessError,
    TransientStorageError,
)
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.tables import scan
from xmf_spark.tables.kinds import kind_named
from xmf_spark.tables.layout import Reading
from xmf_spark.tables.listing import list_files
from xmf_spark.tables.pieces import Piece, read_piece
from xmf_spark.tables.reader import read_follows

pytestmark = pytest.mark.usefixtures("no_retry_delay")

USER_IDS = [f"u{number}" for number in range(100)]
CSV = ("user_id,item_id,rating\n" + "".join(f"{user},i,4\n" for user in USER_IDS)).encode()


def read_user_ids(files):
    """A bad row gives None."""
    reading = Reading(kind_named("ratings", {}), domain="film")
    batches = (batch for file in files for batch in read_piece(Piece(file), reading))
    return [user for batch in batches for user in batch["user_id"].to_pylist()]


@pytest.fixture
def http_file():
    """Serves `content`, except that each request first takes a response from `failures`."""
    state = SimpleNamespace(content=CSV, failures=iter(()), etag="1")

    def respond(request):
        headers = {"ETag": state.etag}
        if request.command == "GET" and "Range" in request.headers:
            start, end = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            return next(state.failures, (206, headers, state.content[start : end + 1]))
        return next(state.failures, (200, headers, state.content))

    with serve_http(respond) as state.url:
        yield state


@pytest.mark.parametrize("failure", [(500, {}, b""), (429, {}, b""), None])
def test_three_failed_http_requests_lose_no_row(http_file, failure):
    http_file.content = gzip.compress(CSV)
    http_file.failures = iter([failure] * 3)
    files = list_files(f"{http_file.url}/r.csv.gz?signature=1")
    http_file.failures = iter([failure] * 3)
    assert read_user_ids(files) == USER_IDS


@pytest.mark.parametrize(
    ("status", "error"), [(503, TransientStorageError), (403, StorageAccessError)]
)
def test_a_lasting_http_failure_is_an_error_and_not_a_bad_row(http_file, status, error):
    files = list_files(f"{http_file.url}/r.csv")
    http_file.failures = itertools.repeat((status, {}, b""))
    with pytest.raises(error, match=rf"r\.csv can't be read: {status}"):
        read_user_ids(files)
    with pytest.raises(error, match=rf"r\.csv can't be listed: {status}"):
        list_files(f"{http_file.url}/r.csv")


def test_a_missing_http_file_is_bad_input(http_file):
    http_file.failures = itertools.repeat((404, {}, b""))
    with pytest.raises(InputError, match="no such file"):
        list_files(f"{http_file.url}/r.csv")


def test_a_replaced_http_file_is_detected_by_its_etag(http_file):
    files = list_files(f"{http_file.url}/r.csv")
    http_file.etag = "2"
    with pytest.raises(SourceChangedError):
        read_user_ids(files)


def test_three_failures_of_each_s3_request_lose_no_row(s3_proxy, on_s3):
    (on_s3 / "1/r.csv").write_bytes(CSV)
    (on_s3 / "2/r.csv").write_bytes(CSV)
    request_counts = Counter()

    def fail_three_times(request):
        request_counts[request.path] += request.command == "GET"
        if request.command == "GET" and request_counts[request.path] <= 3:
            return create_s3_error(500, "InternalError")
        return None

    s3_proxy.intercept = fail_three_times
    assert read_user_ids(list_files(f"{on_s3}/*/r.csv")) == USER_IDS * 2


def test_a_replaced_s3_object_is_detected(on_s3):
    (on_s3 / "r.csv").write_bytes(CSV)
    files = list_files(str(on_s3))
    (on_s3 / "r.csv").write_bytes(CSV.replace(b",4", b",5"))
    with pytest.raises(SourceChangedError):
        read_user_ids(files)


def inject_read_errors(monkeypatch, schedule):
    """Each read of a local file fails with EIO if the next value of `schedule` is true."""

    def read(self, byte_count):
        content = self.f.read(min(byte_count, 100))
        if next(schedule):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return content

    monkeypatch.setattr(LocalFileOpener, "read", read)


@pytest.fixture(params=["r.csv", "r.csv.gz", "r.zip", "r.parquet"])
def local_file(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"user": USER_IDS, "item": USER_IDS, "rating": [4] * 100}), path)
    else:
        path.write_bytes({".csv": bytes, ".gz": gzip.compress, ".zip": zipped}[path.suffix](CSV))
    return path


def test_reading_resumes_at_the_offset_of_an_io_error(local_file, monkeypatch):
    inject_read_errors(monkeypatch, itertools.cycle([False, True]))
    assert read_user_ids(list_files(str(local_file))) == USER_IDS


def test_a_lasting_io_error_is_not_taken_for_corruption(local_file, monkeypatch):
    inject_read_errors(monkeypatch, itertools.repeat(True))
    with pytest.raises(TransientStorageError, match="Input/output error"):
        read_user_ids(list_files(str(local_file)))


@pytest.mark.parametrize("pattern", ["", "*/r.csv", "**/*.csv"])
def test_a_directory_that_cannot_be_listed_is_not_left_out(tmp_path, monkeypatch, pattern):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "r.csv").write_bytes(CSV)
    original_ls = LocalFileSystem.ls

    def ls(self, path, **options):
        if path.endswith("/b"):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return original_ls(self, path, **options)

    monkeypatch.setattr(LocalFileSystem, "ls", ls)
    with pytest.raises(TransientStorageError, match="can't be listed"):
        list_files(f"{tmp_path}/{pattern}")


def swap_columns(path):
    """Keeps the size."""
    replacement = path.with_name("replacement")
    replacement.write_bytes(path.read_bytes().replace(b"user_id,item_id", b"item_id,user_id"))
    os.utime(replacement, (1, 1))
    replacement.replace(path)


def append_row(path):
    with path.open("ab") as file:
        file.write(b"u,i,1\n")


@pytest.mark.parametrize(
    "change", [swap_columns, append_row, lambda path: os.truncate(path, 50), os.remove]
)
@pytest.mark.parametrize("is_open", [False, True])
def test_a_file_that_changes_after_its_listing_is_a_retryable_error(local_file, change, is_open):
    (file,) = list_files(str(local_file))
    with pytest.raises(SourceChangedError, match=local_file.name):
        if is_open:
            with file.open() as stream:
                stream.read(1)
                change(local_file)
                stream.read()
        else:
            change(local_file)
            read_user_ids([file])


def test_another_host_may_read_its_own_copy_of_a_file(local_file):
    (file,) = list_files(str(local_file))
    os.utime(local_file, (1, 1))
    assert read_user_ids([replace(file, host="the driver")]) == USER_IDS


def test_zstd_with_a_long_window_is_read(tmp_path):
    # As in a pipe, the size is unknown, so the frame declares the whole window.
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    (tmp_path / "r.csv.zst").write_bytes(compressor.compress(CSV) + compressor.flush())
    assert read_user_ids(list_files(str(tmp_path))) == USER_IDS


@pytest.mark.parametrize("content", [zstd.compress(CSV)[:-5], CSV])
def test_corrupt_zstd_is_bad_input(tmp_path, content):
    (tmp_path / "r.csv.zst").write_bytes(content)
    (file,) = list_files(str(tmp_path))
    with pytest.raises(InputError, match="can't be read"), file.open() as stream:
        stream.read()


def write_follows(path, followers):
    pq.write_table(pa.table({"follower_id": followers, "followee_id": ["x", "x"]}), path)


def test_a_file_that_changes_while_the_jvm_reads_it_is_a_retryable_error(spark, tmp_path):
    path = tmp_path / "follows.parquet"
    write_follows(path, ["a", "b"])
    table = read_follows(spark, InputSettings(follows=str(path)))
    write_follows(path, ["c", "d"])
    assert len(table.frame.collect()) == 2
    with pytest.raises(SourceChangedError):
        table.counts()

    table = read_follows(spark, InputSettings(follows=str(path)))
    os.truncate(path, 50)
    with pytest.raises(Exception, match="FAILED_READ_FILE") as caught:
        table.frame.collect()
    assert f"Spark could not read file://{path}" in str(unwrap_storage_error(caught.value))


def test_a_corrupt_page_that_the_jvm_reads_is_bad_input(spark, tmp_path):
    path = tmp_path / "new follows.parquet"
    write_follows(path, ["a", "b"])
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 20 + content[24:])
    with pytest.raises(Exception, match="FAILED_READ_FILE") as caught:
        read_follows(spark, InputSettings(follows=str(path))).frame.collect()
    error = unwrap_storage_error(caught.value)
    assert type(error) is InputError
    assert f"{path} can't be read" in str(error)


def test_a_file_below_assets_is_read_if_its_parent_directory_is_forbidden(tmp_path, monkeypatch):
    path = tmp_path / "assets" / "r.csv"
    path.parent.mkdir()
    path.write_bytes(CSV)
    get_info = LocalFileSystem.info

    def get_permitted_info(system, location, **options):
        if "/assets" not in str(location):
            raise PermissionError(location)
        return get_info(system, location, **options)

    monkeypatch.setattr(LocalFileSystem, "info", get_permitted_info)
    assert read_user_ids(list_files(str(path))) == USER_IDS


def test_a_file_below_assets_is_read_from_a_server_that_answers_every_path(http_file):
    http_file.content = CSV
    assert read_user_ids(list_files(f"{http_file.url}/assets/r.csv")) == USER_IDS


@pytest.mark.parametrize("job", ["prepare --output clean --ratings", "embed --store store --posts"])
def test_a_failed_task_exits_with_1(spark, xmf, http_file, tmp_path, monkeypatch, job):
    http_file.content = b"user_id,item_id,rating,text\nu,i,4,hello\n"

    original_inspect_file = scan.inspect_file

    def inspect_and_replace(*arguments):
        layout = original_inspect_file(*arguments)
        http_file.etag = "2"
        return layout

    monkeypatch.setattr(scan, "inspect_file", inspect_and_replace)
    status, printed = xmf(f"{job} {http_file.url}/r.csv --domain film --max-bad-rows 5")
    assert status == 1
    assert printed.splitlines()[-1].startswith(f"Error: {http_file.url}/r.csv was modified")
    assert "Traceback" not in printed
    assert not [*tmp_path.glob("clean/*"), *tmp_path.glob("store/post-cache/*/[0-9a-f]*")]
