"""Short names for data and code, which change whenever a result could."""

import hashlib
from collections.abc import Iterator
from importlib.metadata import version
from importlib.resources import files
from importlib.resources.abc import Traversable

import numpy as np
import pyarrow as pa
from pandas.util import hash_pandas_object
from scipy.sparse import csr_array

from xmf_spark.models.ids import IndexedRatings
from xmf_spark.text.users import Reviews

# The source that decides what a cell holds: whole packages, or single files.
_DECIDING = (
    "kernels",
    "models",
    "text",
    "settings/model.py",
    "distributed/sources.py",
    "evaluation/cells.py",
    "evaluation/lists.py",
    "evaluation/splits.py",
)


def digest(*parts: object) -> str:
    """Arrays count by their bytes, and anything else by its `repr`."""
    whole = hashlib.sha256()
    for part in parts:
        content = part.tobytes() if isinstance(part, np.ndarray) else ascii(part).encode()
        whole.update(hashlib.sha256(content).digest())
    return whole.hexdigest()[:20]


def ratings_fingerprint(indexed: IndexedRatings) -> str:
    """Ids, ratings, folds and times, whatever files they came from and in whatever order."""
    ids = (_row_hashes(pa.table({"id": each})) for each in (indexed.user_ids, indexed.item_ids))
    return digest(indexed.domain, *ids, *_arrays(indexed.ratings), _row_hashes(indexed.details))


def reviews_fingerprint(indexed: IndexedRatings) -> str | None:
    reviews = indexed.reviews
    return digest(*_arrays(reviews.counts)) if isinstance(reviews, Reviews) else None


def follows_fingerprint(follows: pa.Table) -> str:
    return digest(np.sort(_row_hashes(follows)))


def code_fingerprint() -> str:
    sources = (source for name in _DECIDING for source in _sources(files("xmf_spark") / name))
    return digest(*sources, *map(version, ("numpy", "scipy", "pandas", "numba", "torch")))


def _sources(place: Traversable) -> Iterator[bytes]:
    if place.is_dir():
        for child in sorted(place.iterdir(), key=lambda child: child.name):
            yield from _sources(child)
    elif place.name.endswith(".py"):
        yield place.read_bytes()


def _arrays(matrix: csr_array) -> Iterator[np.ndarray]:
    yield from (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


def _row_hashes(table: pa.Table) -> np.ndarray:
    if not table.num_columns:
        return np.zeros(0, np.uint64)
    return hash_pandas_object(table.to_pandas(), index=False).to_numpy()
