"""Sparse rows about users or items, boiled down to a few numbers by a linear map."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from xmf_spark.models.remote import Matrix, derived
from xmf_spark.models.sparse import row_counts, with_values

DIRECTIONS = 32
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 2
_PIECE_ROWS = 8192


@dataclass(frozen=True)
class LinearMap:
    matrix: np.ndarray
    offset: np.ndarray

    def apply(self, rows: csr_array) -> np.ndarray:
        """An empty row says nothing, and gets zeros."""
        return (rows @ self.matrix - self.offset) * (row_counts(rows) > 0)[:, None]

    def then(self, slopes: np.ndarray) -> LinearMap:
        slopes = slopes.astype(np.float32)
        return LinearMap(self.matrix @ slopes, self.offset @ slopes)


@dataclass(frozen=True)
class Features:
    """Numbers about each user or item, made from one source by one map."""

    values: np.ndarray
    is_known: np.ndarray
    linear_map: LinearMap
    groups: tuple[int, ...]
    """The widths of runs of columns, each of which is trusted as much as it earns."""

    @classmethod
    def of(
        cls, images: np.ndarray, is_known: np.ndarray, groups: list[np.ndarray], weights: np.ndarray
    ) -> Features:
        """`images` are the rows times the `groups`. Their weighted average is moved to zero."""
        weights = (weights * is_known).astype(np.float64)
        offset = (np.einsum("r,rc->c", weights, images) / max(weights.sum(), 1e-9)).astype(
            np.float32
        )
        widths = tuple(group.shape[1] for group in groups)
        linear_map = LinearMap(np.hstack(groups), offset)
        return cls((images - offset) * is_known[:, None], is_known, linear_map, widths)


def principal_directions(rows: Matrix, count: int = DIRECTIONS) -> np.ndarray:
    """(columns, at most count): the leading right singular vectors, by subspace iteration."""
    size = min(count + _SPARE_DIRECTIONS, *rows.shape)
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], size), np.float32)
    for _ in range(_POWER_STEPS + 1):
        basis = _orthonormal(rows.T @ (rows @ basis))
    turns = np.linalg.eigh(exact_gram(rows @ basis))[1]
    return basis @ turns[:, ::-1][:, :count].astype(np.float32)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Several times faster than QR. Directions that are only rounding become zero."""
    energies, turns = np.linalg.eigh(exact_gram(columns))
    is_real = energies > 1e-11 * energies[-1]
    return exact_product(columns, turns * is_real / np.sqrt(np.where(is_real, energies, 1)))


def exact_gram(table: np.ndarray) -> np.ndarray:
    """`tableᵀ table` in float64, without a copy of the whole table at that width."""
    pieces = (table[rows].astype(np.float64) for rows in _pieces(table))
    return sum((piece.T @ piece for piece in pieces), np.zeros((table.shape[1],) * 2))


def exact_product(table: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`table @ matrix`, worked out in float64 and kept in float32."""
    product = np.empty((len(table), matrix.shape[1]), np.float32)
    for rows in _pieces(table):
        product[rows] = table[rows] @ matrix
    return product


def _pieces(table: np.ndarray) -> list[slice]:
    return [slice(first, first + _PIECE_ROWS) for first in range(0, len(table), _PIECE_ROWS)]


def rated_rows(ratings: csr_array) -> csr_array:
    """Which columns each row has, whatever the ratings, at unit length."""
    counts = row_counts(ratings)
    return with_values(ratings, np.repeat(np.maximum(counts, 1) ** -0.5, counts))


def with_column(rows: csr_array, values: np.ndarray) -> csr_array:
    return sparse.hstack([rows, csr_array(values[:, None].astype(np.float32))], format="csr")


def activity_rows(ratings: Matrix) -> Matrix:
    """What each row rated or was rated by, and then the logarithm of how many."""
    return derived(ratings, lambda _, run: with_column(rated_rows(run), np.log1p(row_counts(run))))


def with_last_apart(rows: Matrix, weights: np.ndarray) -> Features:
    """The leading directions of all but the last column, and that column as a group of its own."""
    others = derived(rows, lambda _, run: run[:, :-1])
    directions = np.pad(principal_directions(others), ((0, 1), (0, 0)))
    last = np.zeros((rows.shape[1], 1), np.float32)
    last[-1] = 1
    images = rows @ np.hstack([directions, last])
    return Features.of(images, row_counts(rows) > 0, [directions, last], weights)
