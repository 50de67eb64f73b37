"""A run's scratch folder, through which the executors hand data to each other."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import feather
from scipy.sparse import csr_array, load_npz, save_npz

from xmf_spark import remote
from xmf_spark.disk import (
    entries,
    explain_read_only,
    is_directory,
    is_remote,
    local_copy,
    path_exists,
    remove_tree,
)
from xmf_spark.errors import StorageAccessError
from xmf_spark.locks import Lock
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.store.files import whole_folder
from xmf_spark.text.users import Reviews

PREFIX = "xmf-run-"


@contextmanager
def workspace(parent: Path) -> Iterator[Path]:
    """Yield a new folder, removed afterwards. Those that killed runs left behind go first."""
    if is_remote(parent):
        remote.check_writable(parent)
    with explain_read_only(parent):
        parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(parent)
    folder = parent / f"{PREFIX}{uuid.uuid4().hex}"
    with _held(folder):
        folder.mkdir()
        yield folder


@contextmanager
def fall_back_to_local_workspace(
    preferred: AbstractContextManager[Path], is_local_master: bool
) -> Iterator[Path]:
    """Yield the `preferred` workspace, or if it is read-only one in the temporary directory.

    Executors on other machines can't use that, so it needs `is_local_master`.
    """
    with ExitStack() as stack:
        try:
            directory = stack.enter_context(preferred)
        except StorageAccessError:
            if not is_local_master:
                raise
            directory = stack.enter_context(workspace(Path(tempfile.gettempdir())))
            # It will hold users' data, and the temporary directory is open to all.
            directory.chmod(0o700)
        yield directory


def clear_abandoned(parent: Path) -> None:
    for folder in entries(parent):
        if re.fullmatch(f"{PREFIX}[0-9a-f]{{32}}", folder.name) and is_directory(folder):
            # The lock can't be had if its run is alive, or is another user's.
            with suppress(OSError), _held(folder):
                pass


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    # The lock ends when its process dies, which tells a dead run from a live one.
    lock = folder.with_suffix(".lock")
    with Lock(lock, wait=False):
        try:
            yield
        finally:
            remove_tree(folder)
            lock.unlink(missing_ok=True)


def save_indexed(indexed: IndexedRatings, folder: Path) -> None:
    tables = {
        "users": pa.table({"id": indexed.user_ids}),
        "items": pa.table({"id": indexed.item_ids}),
        "details": indexed.details,
    }
    matrices = {"ratings": indexed.ratings}
    if isinstance(indexed.reviews, Reviews):
        tables["words"] = pa.table({"word": indexed.reviews.words})
        matrices["reviews"] = indexed.reviews.counts
    with whole_folder(folder) as draft:
        for name, matrix in matrices.items():
            with (draft / f"{name}.npz").open("wb") as file:
                save_npz(file, matrix, compressed=False)
        for name, table in tables.items():
            with (draft / f"{name}.arrow").open("wb") as file:
                feather.write_feather(table, file, compression="uncompressed")


def load_indexed(domain: str, folder: Path) -> IndexedRatings:
    def table(name: str) -> pa.Table:
        with local_copy(folder / f"{name}.arrow") as path:
            return feather.read_table(path, memory_map=True)

    def matrix(name: str) -> csr_array:
        with local_copy(folder / f"{name}.npz") as path:
            return load_npz(path)

    user_ids, item_ids = (table(name)["id"].combine_chunks() for name in ("users", "items"))
    reviews = None
    if path_exists(folder / "reviews.npz"):
        reviews = Reviews(table("words")["word"].combine_chunks(), matrix("reviews"))
    return IndexedRatings(domain, user_ids, item_ids, matrix("ratings"), table("details"), reviews)
