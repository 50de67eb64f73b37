"""An I/O error is never read as a missing file, after which a job would overwrite or prune."""

import errno
from pathlib import Path

import pytest

from xmf_spark.disk import entries, file_names, is_directory, is_regular_file, path_exists
from xmf_spark.errors import InputError
from xmf_spark.store.files import reading
from xmf_spark.store.seals import SEAL, damage, seal

QUERIES = [path_exists, is_directory, is_regular_file, entries, file_names]


@pytest.mark.parametrize("query", QUERIES)
def test_an_io_error_is_raised(tmp_path, query):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError) as caught:
        query(tmp_path / "loop")
    assert caught.value.errno == errno.ELOOP


@pytest.mark.parametrize("query", QUERIES)
def test_a_missing_path_is_absent(tmp_path, query):
    (tmp_path / "file").touch()
    assert not query(tmp_path / "missing")
    assert not query(tmp_path / "file" / "child")


@pytest.mark.parametrize("name", [SEAL, "factors"])
def test_an_io_error_is_not_corruption(tmp_path, monkeypatch, name):
    (tmp_path / "factors").write_bytes(b"1")
    seal(tmp_path)
    open_path = Path.open

    def open_or_fail(path, *arguments, **options):
        if path.name == name:
            raise OSError(errno.EIO, "Input/output error")
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_or_fail)
    with pytest.raises(OSError, match="Input/output error"):
        damage(tmp_path)
    with pytest.raises(OSError, match="Input/output error"), reading(tmp_path):
        (tmp_path / name).open("rb")


def test_a_missing_file_is_corruption(tmp_path):
    with pytest.raises(InputError, match="is damaged"), reading(tmp_path):
        (tmp_path / "factors").read_bytes()
