"""Linear priors."""

import functools
import math

import torch
from torch import Tensor

from ...core.bounds import Bounds
from ...core.errors import InputError, times
from ...core.limits import require_memory
from ...core.prior import Prior
from ...core.structure import Linear, Projection
from ...core.subspaces import orthonormal_images
from ...core.tensors import Constant, Shape


def dct_rows(count: int, side: int) -> Tensor:
    return torch.cos(torch.outer(torch.arange(count).double(), torch.arange(side).double() + 0.5) * math.pi / side)


def cosines(shape: Shape, count: int) -> Tensor:
    """The lowest `count` cosines of the DCT-II along each side, in each channel."""
    require_memory((shape[0], *(min(count, n) for n in shape[1:]), *shape), 8, "the basis")
    factors = [torch.eye(shape[0]).double(), *(dct_rows(min(count, n), n) for n in shape[1:])]
    return functools.reduce(torch.kron, factors).view(-1, *shape)


class Subspace(Prior):
    per_image = True
    bounds = Bounds(lipschitz=1, alpha=1, averaged=0.5)

    def __init__(self, vectors: Tensor, shape: Shape) -> None:
        self.basis = Constant(orthonormal_images(vectors, shape))

    def denoise(self, x: Tensor) -> Tensor:
        rows = self.basis.like(x).flatten(1)
        return (x.flatten(1) @ rows.T @ rows).view(x.shape)

    def structure(self) -> Projection:
        return Projection(self.basis.value)


class LinearPrior(Prior):
    per_image = True

    def __init__(self, matrix: Tensor, shape: Shape) -> None:
        matrix, entries = torch.atleast_2d(matrix), math.prod(shape)
        if matrix.shape != (entries, entries) or matrix.is_complex():
            raise InputError(
                f"the matrix is {times(matrix.shape)}; {times(shape)} images need a real {entries}x{entries} one"
            )
        self.matrix = Constant(matrix)

    def denoise(self, x: Tensor) -> Tensor:
        return (x.flatten(1) @ self.matrix.like(x).T).view(x.shape)

    def structure(self) -> Linear:
        return Linear(self.matrix.value)


class Identity(Prior):
    local = per_image = True

    def denoise(self, x: Tensor) -> Tensor:
        return x
