import pytest
import torch

from pnpkit.core.krylov import conjugate_gradients, lanczos
from tests.helpers import distance


def positive_matrix(size=40, dtype=torch.float64):
    root = torch.randn(size, size, dtype=dtype)
    return root @ root.mH / size + 0.1 * torch.eye(size)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_lanczos_finds_the_top_eigenpair(dtype, scale):
    matrix = scale * positive_matrix(dtype=dtype)
    values, vectors = lanczos(lambda v: v @ matrix.T, torch.randn(3, 40, dtype=dtype), steps=40, tol=1e-12)
    assert values.tolist() == pytest.approx([float(torch.linalg.eigvalsh(matrix)[-1])] * 3, rel=1e-8)
    assert distance(vectors @ matrix.T, values[:, None] * vectors) < 1e-4


def test_lanczos_stops_when_the_space_is_used_up():
    products = []
    value, _ = lanczos(lambda v: products.append(v) or 3 * v, torch.randn(1, 100), steps=50, tol=0)
    assert (float(value), len(products)) == (pytest.approx(3), 1)


@pytest.mark.parametrize("scale", [1e-15, 1e-5, 1, 1e10])
def test_conjugate_gradients_are_as_accurate_at_any_scale(scale):
    matrix, b = positive_matrix(dtype=torch.float32), scale * torch.randn(2, 40)
    expected = torch.linalg.solve(matrix.double(), b.double().T).T
    assert distance(conjugate_gradients(lambda v: v @ matrix, b).double(), expected) < 2e-5


def test_conjugate_gradients_leave_a_zero_right_side_at_zero():
    b = torch.stack([torch.zeros(5), torch.ones(5)])
    assert conjugate_gradients(lambda v: 2 * v, b).allclose(b / 2)
