import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from faceindex.kernels.products import MAX_DEPTH, gram, products
from faceindex.subspace.linear import CentredProduct
from faceindex.subspace.projection import Projection

sides = st.integers(1, 70)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sides, sides, sides)
def test_products_and_gram_are_exact(kernel, rows, columns, depth):
    random = np.random.default_rng([rows, columns, depth])
    left, right = (random.integers(-128, 128, (n, depth), np.int8) for n in (rows, columns))
    assert np.array_equal(products(left, right), left.astype(int) @ right.T)
    both = np.vstack([left, right]).astype(int)
    assert np.array_equal(np.triu(gram([left, right], depth)), np.triu(both.T @ both))


@pytest.mark.parametrize("depth", [MAX_DEPTH, 2 * MAX_DEPTH + 2])
@pytest.mark.parametrize("value", [-128, 127])
def test_the_longest_sums_do_not_wrap(kernel, depth, value):
    rows = np.full((2, depth), value, np.int8)
    assert (products(rows, rows) == depth * value**2).all()
    assert gram([rows.T[:MAX_DEPTH].copy()], 2)[0, 1] == MAX_DEPTH * value**2


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_row_projects_the_same_in_any_batch(kernel, dtype, monkeypatch):
    random = np.random.default_rng(0)
    rows, mean, matrix = (
        random.uniform(0, 255, (1500, 301)).astype(dtype),
        random.uniform(0, 255, 301),
        random.normal(size=(301, 7)),
    )
    project = CentredProduct(mean, matrix)
    np.testing.assert_allclose(project(rows), (rows - mean) @ matrix, atol=2e-3)
    monkeypatch.setattr(
        "faceindex.subspace.projection.quantise", lambda floats, _: floats
    )  # To the last bit.
    encode = Projection(mean, matrix, unit_length=True, scale=1).encode
    assert np.array_equal(encode(rows), np.vstack([encode(part) for part in np.split(rows, [1, 2, 9, 1100])]))
