import numpy as np
import pytest
from scipy.sparse import csr_array

from xmf_spark.kernels.products import as_panels, largest_products, pair_products


@pytest.mark.parametrize("seed", range(20))
def test_largest_products_equal_a_full_sort_without_the_barred_items(seed):
    random = np.random.default_rng(seed)
    user_count, item_count, k = random.integers(1, [30, 1500 if seed % 2 else 70, 25])
    # Small whole numbers make the products exact, and ties common.
    users = random.integers(-2, 3, (user_count, 8)).astype(np.float32)
    items = random.integers(-2, 3, (item_count, 8)).astype(np.float32)
    # With a long tail of short rows, most items are never scored.
    items *= np.exp2(-random.integers(0, 1 + seed // 3, (item_count, 1)))
    users[0] = 0
    is_absent = random.random(item_count) < 0.1
    items[is_absent, 3] = np.nan
    is_barred = random.random((user_count, item_count)) < random.random((user_count, 1)) * 1.2
    barred = csr_array(is_barred)
    best, scores = largest_products(
        as_panels(users), as_panels(items), barred.indptr, barred.indices, k
    )
    for user, products in enumerate(users @ items.T):
        order = np.argsort(-products, kind="stable")
        expected = [item for item in order if not (is_barred[user, item] or is_absent[item])][:k]
        assert best[user].tolist() == expected + [-1] * (k - len(expected))
        assert scores[user, : len(expected)].tolist() == products[expected].tolist()


def test_a_short_item_that_points_the_users_way_beats_many_longer_ones():
    items = np.zeros((2000, 8), np.float32)
    items[:, 0], items[:, 1] = 0.999, np.linspace(3, 0.05, 2000)
    items[1234, :2] = 1, 0
    user, nothing = np.eye(1, 8, dtype=np.float32), csr_array((1, 2000))
    best, _ = largest_products(
        as_panels(user), as_panels(items), nothing.indptr, nothing.indices, 2
    )
    assert best.tolist() == [[1234, 0]]


def test_pair_products_equal_numpy():
    random = np.random.default_rng(0)
    left, right = random.standard_normal((2, 20, 24), np.float32)
    one, other = random.integers(20, size=(2, 100), dtype=np.int32)
    expected = np.einsum("nk,nk->n", left[one], right[other])
    np.testing.assert_allclose(pair_products(left, one, right, other), expected, atol=1e-5)
