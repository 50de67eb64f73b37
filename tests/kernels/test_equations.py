import numpy as np
import pytest
from scipy.sparse import csr_array

from xmf_spark.kernels.cholesky import solve_free
from xmf_spark.kernels.normal_equations import add_entries


@pytest.mark.parametrize("width", [8, 16, 40])
def test_equations_and_their_solution_equal_numpy(width):
    random, rows, columns = np.random.default_rng(width), 11, 300
    other = random.standard_normal((columns, width), np.float32)
    seen = random.random((rows, columns)) < np.linspace(0, 1, rows)[:, None]
    weights, targets = seen * random.uniform(0.5, 2, (2, rows, columns)).astype(np.float32)
    entries = csr_array(weights)
    gram = np.tile(4 * np.eye(width, dtype=np.float32), (rows, 1, 1))
    pull = np.zeros((rows, width), np.float32)
    whole = gram + np.einsum("rc,ci,cj->rij", weights, other, other, dtype=np.float64)
    add_entries(gram, pull, entries.indptr, entries.indices, entries.data, targets[seen], other)
    np.testing.assert_allclose(np.tril(gram), np.tril(whole), atol=1e-3)
    np.testing.assert_allclose(pull, targets @ other, atol=1e-3)

    gram += np.triu(np.full((width, width), np.nan, np.float32), 1)
    is_free = random.random(width) < 0.7
    free, fixed = (np.flatnonzero(mask).astype(np.uint32) for mask in (is_free, ~is_free))
    table = random.standard_normal((rows, width), np.float32)
    noise, expected = random.standard_normal((rows, len(free)), np.float32), table.copy()
    for row, matrix, side, draw in zip(expected, whole, pull, noise, strict=True):
        inner = matrix[np.ix_(free, free)]
        row[free] = np.linalg.solve(inner, side[free] - matrix[np.ix_(free, fixed)] @ row[fixed])
        row[free] += np.linalg.solve(np.linalg.cholesky(inner).T, draw)
    solve_free(gram, pull, free, fixed, table, noise)
    np.testing.assert_allclose(table, expected, atol=1e-4)
