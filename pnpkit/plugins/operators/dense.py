"""Operators given by a matrix: on the whole image, or on each block."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...core.errors import InputError, times
from ...core.operator import Operator
from ...core.shortcuts import Shortcuts
from ...core.structure import Spectrum
from ...core.tensors import Constant, Shape, each


def orthonormal_rows(rows: int, columns: int, generator: torch.Generator) -> Tensor:
    return torch.linalg.qr(torch.randn(columns, rows, generator=generator, dtype=torch.float64)).Q.T


def _real_matrix(matrix: Tensor) -> Tensor:
    if matrix.is_complex():
        raise InputError("the matrix is complex; stack its real part above its imaginary part")
    if matrix.ndim > 2:
        raise InputError(f"the matrix is {times(matrix.shape)}; give two dimensions, or pick one with index")
    return torch.atleast_2d(matrix)


def _spectrum(matrix: Tensor) -> Spectrum:
    wide = len(matrix) < matrix.shape[1]
    eigenvalues = torch.linalg.eigvalsh(matrix @ matrix.T if wide else matrix.T @ matrix)
    return Spectrum(float(eigenvalues[-1]), 0.0 if wide else max(0.0, float(eigenvalues[0])))


class Matrix(Operator):
    exact_spectrum = True

    def __init__(self, matrix: Tensor, shape: Shape) -> None:
        matrix = _real_matrix(matrix)
        if matrix.shape[1] not in (math.prod(shape), math.prod(shape[1:])):
            raise InputError(
                f"the matrix is {times(matrix.shape)}, but a {times(shape)} image has {math.prod(shape)} "
                "entries; it needs a column for each. Transpose it, or set data.crop"
            )
        self.matrix, self.shape = Constant(matrix), shape
        self._rows = (-1,) if matrix.shape[1] == math.prod(shape) else (shape[0], -1)

    def A(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self._rows) @ self.matrix.like(x).T

    def A_adjoint(self, y: Tensor) -> Tensor:
        return (y @ self.matrix.like(y)).reshape(len(y), *self.shape)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        squares, vectors = (part.like(z) for part in self._eigen)
        pull = self.A_adjoint(y - self.A(z)).reshape(len(z), *self._rows) @ vectors.T
        return z + ((pull * (gamma / (1 + gamma * squares))) @ vectors).reshape(z.shape)

    def structure(self) -> Spectrum:
        return self._spectrum

    @cached_property
    def _spectrum(self) -> Spectrum:
        return _spectrum(self.matrix.value)

    @cached_property
    def _eigen(self) -> tuple[Constant, Constant]:
        _, values, vectors = torch.linalg.svd(self.matrix.value, full_matrices=False)
        return Constant(values**2), Constant(vectors)


class BlockMatrix(Operator, Shortcuts):
    """y is (batch, channel, block row, block column, measurement)."""

    exact_spectrum = takes_steps = True

    def __init__(self, matrix: Tensor, shape: Shape, side: int | None = None) -> None:
        matrix = _real_matrix(matrix)
        self.side = side or math.isqrt(matrix.shape[1])
        if self.side**2 != matrix.shape[1]:
            raise InputError(
                f"the matrix is {times(matrix.shape)}, but needs a column for each pixel of a "
                + (f"{side}x{side} block; change or remove block" if side else "square block; transpose it")
            )
        self.matrix, (self.height, self.width) = Constant(matrix), shape[1:]

    def A(self, x: Tensor) -> Tensor:
        x = pad(x, (0, -self.width % self.side, 0, -self.height % self.side))
        blocks = x.unflatten(3, (-1, self.side)).unflatten(2, (-1, self.side)).transpose(3, 4)
        return blocks.flatten(4) @ self.matrix.like(x).T

    def A_adjoint(self, y: Tensor) -> Tensor:
        blocks = (y @ self.matrix.like(y)).unflatten(4, (self.side, self.side)).transpose(3, 4)
        return blocks.flatten(4).flatten(2, 3)[..., : self.height, : self.width]

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        # Woodbury: x = z + gamma A'(I + gamma AA')^-1 (y - Az), and AA' has one block per kind of block.
        misfit = y - self.A(z)
        solved, steps = torch.empty_like(misfit), each(gamma, misfit) if isinstance(gamma, Tensor) else gamma
        for rows, columns, squares, vectors in self._eigen:
            basis = vectors.like(z)
            scaled = (misfit[:, :, rows, columns] @ basis) * (steps / (1 + steps * squares.like(z)))
            solved[:, :, rows, columns] = scaled @ basis.T
        return z + self.A_adjoint(solved)

    def structure(self) -> Spectrum:
        return self._spectrum

    @cached_property
    def _kinds(self) -> list[tuple[slice, slice, Tensor]]:
        """Where the whole blocks and those cut by the border lie, and the columns that act on each."""

        def runs(size: int) -> list[tuple[slice, int]]:
            whole, rest = divmod(size, self.side)
            return [(slice(whole), self.side)] * bool(whole) + [(slice(whole, None), rest)] * bool(rest)

        by_pixel = self.matrix.value.unflatten(1, (self.side, self.side))
        return [
            (rows, columns, by_pixel[:, :height, :width].flatten(1))
            for rows, height in runs(self.height)
            for columns, width in runs(self.width)
        ]

    @cached_property
    def _spectrum(self) -> Spectrum:
        spectra = [_spectrum(matrix) for _, _, matrix in self._kinds]
        return Spectrum(max(part.largest for part in spectra), min(part.smallest for part in spectra))

    @cached_property
    def _eigen(self) -> list[tuple[slice, slice, Constant, Constant]]:
        found = []
        for rows, columns, matrix in self._kinds:
            vectors, values, _ = torch.linalg.svd(matrix, full_matrices=False)
            found.append((rows, columns, Constant(values**2), Constant(vectors)))
        return found
