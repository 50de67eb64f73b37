"""Which ratings are held out. It goes by ids and columns, never by the order of the rows."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa
from pandas.util import hash_array
from scipy.sparse import csr_array

from xmf_spark.errors import InputError
from xmf_spark.models.domain import Choice
from xmf_spark.models.ids import IndexedRatings, rows_of
from xmf_spark.models.sparse import entry_rows

SplitKind = Literal["ratings", "users", "time"]

# The columns of the ratings that splits read.
DETAILS = ("fold", "user_fold", "timestamp")
FOLDS = 5
MOST_FOLDS = 20
OLDEST_SHARE = 0.8

_COLUMNS = {"ratings": "fold", "users": "user_fold", "time": "timestamp"}


@dataclass(frozen=True)
class Fold:
    kind: SplitKind
    number: int
    seed: int
    share: float = 1.0
    """The share of the ratings that take part, in training and in testing alike."""

    def testing(self, target: IndexedRatings) -> np.ndarray:
        """For each rating of the domain under test, whether it is held out."""
        return ~self._unthinned(target)(target) & self._taking_part(target)

    def training(self, target: IndexedRatings) -> Choice:
        """What training may see of any domain, while `target` is under test."""
        rule = self._unthinned(target)
        return lambda indexed: rule(indexed) & self._taking_part(indexed)

    def _unthinned(self, target: IndexedRatings) -> Choice:
        if self.kind == "ratings":
            return lambda indexed: _rating_folds(indexed, self.seed) != self.number
        if self.kind == "time":
            cut = _first_tested_time(target)
            # A rating of unknown age might be from the future.
            return lambda indexed: _times(indexed, missing=cut) < cut
        # A new user is new in every domain.
        new = target.user_ids.filter(_user_folds(target, self.seed) == self.number)
        return lambda indexed: (rows_of(indexed.user_ids, new) == len(new))[
            entry_rows(indexed.ratings)
        ]

    def _taking_part(self, indexed: IndexedRatings) -> np.ndarray:
        if self.share == 1:
            return np.ones(indexed.ratings.nnz, bool)
        return _pair_hashes(indexed, "share", self.seed) / 2.0**64 < self.share


def folds_of(indexed: IndexedRatings, kind: SplitKind, seed: int) -> list[Fold]:
    """The folds that hold some rating of the domain."""
    if kind == "time":
        _first_tested_time(indexed)
        return [Fold(kind, 0, seed)]
    numbers = np.unique((_rating_folds if kind == "ratings" else _user_folds)(indexed, seed))
    if _has_column(indexed, kind) and not 2 <= len(numbers) <= MOST_FOLDS:
        raise InputError(
            f"The {_COLUMNS[kind]} column of the {indexed.domain} ratings should name 2 to "
            f"{MOST_FOLDS} folds, and names {len(numbers):,}. Correct it, or remove it."
        )
    return [Fold(kind, number, seed) for number in numbers.tolist()]


def find_cutoff(indexed: IndexedRatings) -> datetime:
    """Return the time of the oldest rating that the time split holds out."""
    return pa.scalar(_first_tested_time(indexed), indexed.details["timestamp"].type).as_py()


def describe_split(indexed: IndexedRatings, kind: SplitKind, fold_count: int) -> str:
    if kind == "time":
        return f"Ratings from {find_cutoff(indexed):%Y-%m-%d %H:%M:%S} UTC on are held out."
    basis = f"the {_COLUMNS[kind]} column" if _has_column(indexed, kind) else "the seed and the ids"
    return f"{fold_count} folds of {kind}, by {basis}."


def _has_column(indexed: IndexedRatings, kind: SplitKind) -> bool:
    details, name = indexed.details, _COLUMNS[kind]
    return name in details.column_names and details[name].null_count < len(details)


def _rating_folds(indexed: IndexedRatings, seed: int) -> np.ndarray:
    if _has_column(indexed, "ratings"):
        return _whole_column(indexed, "fold")
    return (_pair_hashes(indexed, "fold", seed) % FOLDS).astype(np.int64)


def _user_folds(indexed: IndexedRatings, seed: int) -> np.ndarray:
    """One number for each user."""
    if not _has_column(indexed, "users"):
        return (_hashes(indexed.user_ids, "user", seed) % FOLDS).astype(np.int64)
    column, users = _whole_column(indexed, "user_fold"), entry_rows(indexed.ratings)
    folds = column[indexed.ratings.indptr[:-1]]
    if len(torn := users[folds[users] != column]):
        raise InputError(
            f'In the {indexed.domain} ratings, user "{indexed.user_ids[torn[0]]}" has more than '
            "one user_fold. Give all of a user's ratings the same one, or remove the column."
        )
    return folds


def _first_tested_time(indexed: IndexedRatings) -> int:
    if not _has_column(indexed, "time"):
        raise InputError(
            f"--split time needs a timestamp column, and the {indexed.domain} ratings have none."
        )
    times = np.sort(_whole_column(indexed, "timestamp"))
    # Ratings of one moment stay on one side, and the oldest always train.
    first = max(int(OLDEST_SHARE * len(times)), int(np.searchsorted(times, times[0], "right")))
    if first == len(times):
        raise InputError(
            f"All {indexed.domain} ratings have the same timestamp. Leave out --split time."
        )
    return int(times[first])


def _times(indexed: IndexedRatings, missing: int) -> np.ndarray:
    if not _has_column(indexed, "time"):
        return np.full(indexed.ratings.nnz, missing)
    return indexed.details["timestamp"].cast(pa.int64()).fill_null(missing).to_numpy()


def _whole_column(indexed: IndexedRatings, name: str) -> np.ndarray:
    column = indexed.details[name]
    if column.null_count:
        raise InputError(
            f"{column.null_count:,} of the {len(column):,} {indexed.domain} ratings have no "
            f"{name}, so they can't be split by it. Fill it in, or remove those rows."
        )
    return column.cast(pa.int64()).to_numpy()


def _pair_hashes(indexed: IndexedRatings, purpose: str, seed: int) -> np.ndarray:
    ratings: csr_array = indexed.ratings
    users = _hashes(indexed.user_ids, f"{purpose}u", seed)[entry_rows(ratings)]
    items = _hashes(indexed.item_ids, f"{purpose}i", seed)[ratings.indices]
    return hash_array(users ^ items)


def _hashes(ids: pa.Array, purpose: str, seed: int) -> np.ndarray:
    """SipHash, whose key has 16 bytes."""
    key = f"{purpose:6}{seed:010}"
    return hash_array(ids.to_numpy(zero_copy_only=False), hash_key=key, categorize=False)
