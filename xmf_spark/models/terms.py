"""The terms that the models' losses are made of. x is a row of the table being solved."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_ndtr, log_softmax, softmax

from xmf_spark.kernels.normal_equations import (
    add_entries,
    add_shared,
    add_shared_pull,
    sums_by_row,
    weigh_entries,
)
from xmf_spark.kernels.products import pair_products
from xmf_spark.models.remote import Matrix, entries_of
from xmf_spark.models.solver import Equations


@dataclass(frozen=True)
class Ridge:
    """`weights[row] · (x - centre)ᵀ penalty (x - centre)`. No centres means zero."""

    penalty: np.ndarray
    weights: np.ndarray
    centres: np.ndarray | None = None
    is_quadratic = True
    starts = None

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        rows = equations.rows
        add_shared(equations.gram, self.penalty, self.weights[rows])
        if self.centres is not None:
            add_shared_pull(equations.pull, self.penalty, self.weights[rows], self.centres[rows])

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        offsets = values if self.centres is None else values - self.centres[rows]
        pulls = np.zeros_like(offsets)
        add_shared_pull(pulls, self.penalty, self.weights[rows], offsets)
        return np.einsum("ri,ri->r", pulls, offsets, dtype=np.float64)


@dataclass(frozen=True)
class Entries:
    """The entries of a run of rows."""

    starts: np.ndarray
    columns: np.ndarray
    targets: np.ndarray
    span: slice

    @classmethod
    def of(cls, matrix: Matrix, rows: slice) -> Entries:
        starts = matrix.indptr[rows.start : rows.stop + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        return cls((starts - starts[0]).astype(np.int32), *entries_of(matrix, span), span)

    def products(self, values: np.ndarray, other: np.ndarray) -> np.ndarray:
        owners = np.arange(len(values), dtype=np.int32).repeat(self.starts[1:] - self.starts[:-1])
        return pair_products(values, owners, other, self.columns)

    def weighed(
        self, targets: np.ndarray, row_weights: np.ndarray, column_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's weight, and its target times that."""
        return weigh_entries(self.starts, self.columns, targets, row_weights, column_weights)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return sums_by_row(self.starts, values)

    def squared_errors(self, fitted: np.ndarray) -> np.ndarray:
        return self.sums((fitted - self.targets) ** 2)

    def add_to(
        self, equations: Equations, weights: np.ndarray | None, pulls: np.ndarray, other: np.ndarray
    ) -> None:
        add_entries(
            equations.gram, equations.pull, self.starts, self.columns, weights, pulls, other
        )


@dataclass(frozen=True)
class SquaredError:
    """`Σ (x · other[column] - target)²` over a row's entries."""

    targets: Matrix
    other: np.ndarray
    is_quadratic = True

    @property
    def starts(self) -> np.ndarray:
        return self.targets.indptr

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        entries, weights, pulls = self.weighed(equations.rows)
        entries.add_to(equations, weights, pulls, self.other)

    def weighed(self, rows: slice) -> tuple[Entries, None, np.ndarray]:
        entries = Entries.of(self.targets, rows)
        return entries, None, entries.targets

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        entries = Entries.of(self.targets, rows)
        return entries.squared_errors(entries.products(values, self.other))


@dataclass(frozen=True)
class WeightedError:
    """`Σ row_weight · column_weight · (x · other[column] - target)²` over a row's entries."""

    targets: Matrix
    other: np.ndarray
    row_weights: np.ndarray
    column_weights: np.ndarray
    is_quadratic = True

    @property
    def starts(self) -> np.ndarray:
        return self.targets.indptr

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        entries, weights, pulls = self.weighed(equations.rows)
        entries.add_to(equations, weights, pulls, self.other)

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        entries, weights, _ = self.weighed(rows)
        return entries.sums(weights * (entries.products(values, self.other) - entries.targets) ** 2)

    def weighed(self, rows: slice) -> tuple[Entries, np.ndarray, np.ndarray]:
        entries = Entries.of(self.targets, rows)
        return entries, *entries.weighed(
            entries.targets, self.row_weights[rows], self.column_weights
        )


@dataclass(frozen=True)
class BandError:
    """`-2 Σ log P(x · other[column] + noise lies in the entry's band)`, for normal noise."""

    bands: csr_array
    other: np.ndarray
    edges: np.ndarray
    spreads: np.ndarray
    """The noise's standard deviation, for each entry."""

    is_quadratic = False

    @property
    def starts(self) -> np.ndarray:
        return self.bands.indptr

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        entries = Entries.of(self.bands, equations.rows)
        products, spreads = entries.products(current, self.other), self.spreads[entries.span]
        ends, log_chance = self._chances(entries, products)
        densities = np.exp(-(ends**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
        slopes = (densities[0] - densities[1]) / spreads
        moments = ends * densities
        weights = np.maximum(slopes**2 + (moments[1] - moments[0]) / spreads**2, 0)
        pulls = weights * products + slopes
        entries.add_to(equations, weights.astype(np.float32), pulls.astype(np.float32), self.other)

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        entries = Entries.of(self.bands, rows)
        return -2 * entries.sums(self._chances(entries, entries.products(values, self.other))[1])

    def _chances(self, entries: Entries, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both ends of each band in units of the noise, and the log of the chance between them."""
        bands = entries.targets.astype(int)
        edges = np.clip(self.edges.astype(np.float64), -1e3, 1e3)
        ends = (edges[np.stack([bands, bands + 1])] - products) / self.spreads[entries.span]
        # Mirrored into the lower tail, where the logarithms keep their precision.
        low, high = log_ndtr(np.where(ends[0] > 0, -ends[::-1], ends))
        return ends, high + np.log1p(-np.exp(low - high))


@dataclass(frozen=True)
class SigmoidError:
    """`weight · Σ (sigmoid(x · other[column]) - target)²`, with Gauss-Newton's curvature."""

    targets: Matrix
    other: np.ndarray
    weight: float
    is_quadratic = False

    @property
    def starts(self) -> np.ndarray:
        return self.targets.indptr

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        entries = Entries.of(self.targets, equations.rows)
        products = entries.products(current, self.other)
        fitted = _sigmoid(products)
        slopes = fitted * (1 - fitted)
        pulls = self.weight * slopes * (slopes * products + entries.targets - fitted)
        entries.add_to(equations, self.weight * slopes**2, pulls, self.other)

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        entries = Entries.of(self.targets, rows)
        return self.weight * entries.squared_errors(_sigmoid(entries.products(values, self.other)))


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    """NumPy's tanh uses SIMD, and SciPy's expit does not."""
    return 0.5 + 0.5 * np.tanh(0.5 * scores)


@dataclass
class TopicLikelihood:
    """`-weight · Σ_k counts[row, k] log θ_k`, where `θ = softmax(sharpness · x[:topics])`."""

    counts: np.ndarray
    sharpness: float
    weight: float
    is_quadratic = False
    starts = None

    def add_to(self, equations: Equations, current: np.ndarray) -> None:
        counts, topics = self.counts[equations.rows], self.counts.shape[1]
        factors = current[:, :topics]
        shares = softmax(self.sharpness * factors, axis=1)
        totals = counts.sum(axis=1, keepdims=True)
        spread = shares[:, :, None] * (np.eye(topics, dtype=np.float32) - shares[:, None, :])
        curvature = (self.weight * self.sharpness**2 * totals[:, :, None]) * spread
        downhill = self.weight * self.sharpness * (counts - totals * shares)
        equations.gram[:, :topics, :topics] += curvature / 2
        equations.pull[:, :topics] += (np.einsum("rij,rj->ri", curvature, factors) + downhill) / 2

    def loss(self, rows: slice, values: np.ndarray) -> np.ndarray:
        factors = values[:, : self.counts.shape[1]].astype(np.float64)
        logs = log_softmax(self.sharpness * factors, axis=1)
        return -self.weight * np.sum(self.counts[rows] * logs, axis=1)
