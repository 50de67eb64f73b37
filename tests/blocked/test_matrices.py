"""Blocks without Spark: the tasks run here, but everything still goes through parcels."""

import gc

import numpy as np
import pytest
from scipy import sparse

from tests.blocked.blocks import fetched, in_blocks
from xmf_spark.distributed.blocks import matrix
from xmf_spark.distributed.blocks.parcels import pack
from xmf_spark.distributed.blocks.workers import Workers, even_shares
from xmf_spark.models import histogram, remote
from xmf_spark.models.histogram import Histogram, extremes
from xmf_spark.models.sparse import from_entries, lined_up, with_row_count, without_empty_rows
from xmf_spark.models.stored_ratings import StoredRatings


def random_matrix(seed):
    """With empty rows and columns, and stored zeros."""
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 40, 2))
    rows, columns = np.nonzero((random.random(shape) < 0.3) & (random.random((shape[0], 1)) < 0.7))
    return from_entries(rows, columns, random.integers(3, size=len(rows)).astype(np.float32), shape)


def assert_same(found, expected):
    assert found.shape == expected.shape
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize("seed", range(12))
def test_a_blocked_matrix_does_what_scipys_does(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "RUN_ENTRIES", 17)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 30)
    plain, random = random_matrix(seed), np.random.default_rng(seed)
    blocked, (rows, columns) = in_blocks(Workers(None, tmp_path, 1 + seed % 5), plain), plain.shape
    assert_same(fetched(blocked.T), plain.T.tocsr())
    assert_same(fetched(with_row_count(blocked, rows + 3)), with_row_count(plain, rows + 3))
    assert_same(fetched(without_empty_rows(blocked)), plain[np.diff(plain.indptr) > 0])
    chosen = random.integers(rows, size=9)
    assert_same(blocked[chosen], plain[chosen])
    orders = [random.permutation(rows + 2).clip(max=rows)[1:] for _ in range(2)]
    padded = with_row_count(plain, rows + 1)
    expected = sparse.hstack([padded[order] for order in orders], format="csr")
    assert_same(fetched(lined_up([(blocked, order) for order in orders])), expected)
    dense = random.random((columns, 3), np.float32)
    np.testing.assert_array_equal(blocked @ dense, plain @ dense)


def test_a_matrix_leaves_no_file_once_it_is_dropped(tmp_path):
    blocked = in_blocks(Workers(None, tmp_path, 2), random_matrix(0))
    shorter = without_empty_rows(blocked.T)
    del blocked
    gc.collect()
    assert fetched(shorter).nnz == random_matrix(0).nnz
    del shorter
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("place", [0, 400, 999])
def test_one_very_popular_item_gets_a_task_of_its_own(place):
    counts = np.full(1000, 10)
    counts[place] = 5000
    shares = even_shares(np.append(0, counts.cumsum()), 8)
    loads = sorted(counts[share].sum() for share in shares)
    assert len(shares) <= 8
    assert sum(loads) == counts.sum()
    assert loads[-1] == 5000
    assert loads[-2] < 1.3 * 9990 / 7


def test_no_large_array_travels_in_the_pickle_and_no_change_reaches_the_file(tmp_path):
    table = np.arange(400_000, dtype=np.float32).reshape(-1, 8)
    parcel = pack((table, table[:, :5], table), tmp_path)
    assert len(parcel.skeleton) < 1000
    first, view, again = parcel.open()
    np.testing.assert_array_equal(view, table[:, :5])
    first[:] = 0
    assert again is first
    np.testing.assert_array_equal(parcel.open()[0], table)


def test_the_histogram_of_endless_values_is_small_and_the_same_for_any_cut(monkeypatch):
    monkeypatch.setattr(histogram, "MOST_VALUES", 1000)
    values = np.random.default_rng(0).normal(3, 1, (100, 100)).astype(np.float32)
    whole = Histogram.of(sparse.csr_array(values))
    monkeypatch.setattr(remote, "RUN_ENTRIES", 700)
    np.testing.assert_equal(vars(Histogram.of(sparse.csr_array(values))), vars(whole))
    assert 500 < len(whole.values) <= 1000
    summary = whole.mean, whole.deviation, whole.quantile(0.75)
    assert summary == pytest.approx((values.mean(), values.std(), np.quantile(values, 0.75)), 0.01)
    assert extremes(sparse.csr_array(values)) == (values.min(), values.max())


def test_stored_ratings_read_only_the_groups_that_are_asked_for():
    plain, read = sparse.csr_array(np.arange(1, 31, dtype=np.float32).reshape(10, 3)), []

    def group(number):
        read.append(number)
        return plain[[slice(0, 4), slice(4, 5), slice(5, 10)][number]]

    users = np.array([9, 10, 0, 5, 9])
    found = StoredRatings([4, 1, 5], group, 3)[users]
    assert_same(found, with_row_count(plain, 11)[users])
    assert read == [0, 2]
