"""The quality check on ratings with outliers, which training clips and the store keeps."""

import numpy as np
import pytest

from benchmarks.quality_gate import index_ratings
from tests.store.test_quality_gate import GROWN, STORED, find_drift
from xmf_spark.distributed.solving import build_metrics
from xmf_spark.models.domain import Domain
from xmf_spark.models.fitting import Tuning
from xmf_spark.workflows.quality import worse_than_biases


def overwrite_ratings(rows, row_slice, value):
    rows = rows.copy()
    rows.loc[rows.index[row_slice], "rating"] = value
    return rows


def add_outlier(rows):
    return overwrite_ratings(rows, slice(1), 1e6)


def test_an_outlier_does_not_widen_the_rmse_tolerance():
    domain = Domain(index_ratings(add_outlier(STORED)))
    metrics = build_metrics(domain, domain.training(), Tuning(validation_rmse=2, biases_rmse=1))
    assert worse_than_biases(metrics)
    assert metrics["rating_sd"] == pytest.approx(STORED.rating.std(), abs=0.01)
    assert (metrics["rating_range"], metrics["outliers"]) == ([1, 5], 1)


@pytest.mark.parametrize(
    ("corrupted", "expected"),
    [
        (overwrite_ratings(GROWN, slice(-1200, None), 10), "are 1 to 10, and were 1 to 5"),
        (overwrite_ratings(GROWN, slice(None, None, 2), 5), "have another value"),
        (GROWN.assign(rating=6 - GROWN.rating), "scale is reversed"),
    ],
)
def test_a_stored_outlier_hides_no_corruption(corrupted, expected):
    assert expected in (find_drift(add_outlier(STORED), add_outlier(corrupted)) or "")


def test_an_added_or_removed_outlier_is_no_drift():
    assert find_drift(STORED, add_outlier(GROWN)) is None
    assert find_drift(add_outlier(STORED), GROWN) is None


def test_extreme_values_that_are_too_many_to_clip_are_drift():
    drift = find_drift(STORED, overwrite_ratings(GROWN, slice(-250, None), 1e6))
    assert "changed in 2% of the rows" in (drift or "")


@pytest.mark.parametrize("tail_index", [0.5, 1, 2])
def test_heavy_tailed_counts_that_grow_are_no_drift(tail_index):
    generator = np.random.default_rng(0)
    counts = GROWN.assign(rating=np.ceil(generator.pareto(tail_index, len(GROWN))))
    has_grown = generator.random(len(counts)) < 0.3
    grown = counts.assign(rating=counts.rating + has_grown * np.ceil(0.2 * counts.rating))
    assert find_drift(counts[: len(STORED)], grown) is None
