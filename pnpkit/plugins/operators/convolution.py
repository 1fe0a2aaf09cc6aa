"""Blur and downsampling: a convolution by FFT, of which every stride-th pixel is kept."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2

from ...core.errors import InputError, times
from ...core.operator import Operator
from ...core.structure import Spectrum
from ...core.tensors import Constant, Shape, taken

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "circular": "wrap", "replicate": "edge"}


def _margins(k: int) -> tuple[int, int]:
    return k - 1 - k // 2, k // 2


def _source(n: int, k: int, padding: str) -> Tensor:
    """The pixel that each position of a padded axis copies."""
    return torch.from_numpy(np.pad(np.arange(n), _margins(k), mode=_NUMPY_MODES[padding]))


def padded(x: Tensor, kernel: Shape, padding: str) -> Tensor:
    """`x` with all that a kernel of this size reaches beyond it."""
    if padding == "constant":
        return torch.nn.functional.pad(x, (*_margins(kernel[1]), *_margins(kernel[0])))
    for axis, k in enumerate(kernel, start=2):
        x = taken(x, axis, _source(x.shape[axis], k, padding).to(x.device))
    return x


def convolution(kernel: Tensor, shape: Shape, padding: str, stride: int = 1, offset: int = 0) -> Operator:
    size = shape[1:]
    if min(size) < stride or (padding == "valid" and any(k > n for k, n in zip(kernel.shape, size, strict=True))):
        raise InputError(f"a {times(size)} image is too small for this kernel and factor; use a larger one")
    if padding == "circular" and all(side % stride == 0 for side in size):
        return CircularConvolution(kernel, size, stride, offset)
    return PaddedConvolution(kernel, size, padding, stride, offset)


def open_convolution(kernel: Tensor, shape: Shape) -> Operator:
    """For a real picture, into which the scene beyond its border was blurred: that scene is an unknown too."""
    rows, columns = (side - 1 for side in kernel.shape)
    operator = PaddedConvolution(kernel, (shape[1] + rows, shape[2] + columns), "valid", 1, 0)
    operator.beyond_border = (rows, columns)
    return operator


class CircularConvolution(Operator):
    exact_spectrum = True

    def __init__(self, kernel: Tensor, size: Shape, stride: int, offset: int) -> None:
        rows, columns = ((torch.arange(k) - k // 2 - offset) % n for k, n in zip(kernel.shape, size, strict=True))
        wrapped = kernel.new_zeros(size).index_put_((rows[:, None], columns), kernel, accumulate=True)
        self.size, self.stride, self.transfer = size, stride, Constant(rfft2(wrapped))
        # AA' is a filter on the coarse grid: the mean of |transfer|^2 over the frequencies that alias.
        power = torch.fft.fft2(wrapped).abs().square().view(stride, size[0] // stride, stride, -1).mean((0, 2))
        self._eigenvalues = Constant(power[:, : power.shape[1] // 2 + 1])

    def A(self, x: Tensor) -> Tensor:
        return irfft2(rfft2(x) * self.transfer.like(x), self.size)[..., :: self.stride, :: self.stride]

    def A_adjoint(self, y: Tensor) -> Tensor:
        spread = y.new_zeros(*y.shape[:2], *self.size)
        spread[..., :: self.stride, :: self.stride] = y
        return irfft2(rfft2(spread) * self.transfer.like(y).conj(), self.size)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        solved = rfft2(y - self.A(z)) * (gamma / (1 + gamma * self._eigenvalues.like(z)))
        if self.stride == 1:  # filtering before the inverse transform keeps rounding out of the stop band
            return z + irfft2(solved * self.transfer.like(z).conj(), self.size)
        return z + self.A_adjoint(irfft2(solved, y.shape[2:]))

    def structure(self) -> Spectrum:
        eigenvalues = self._eigenvalues.value
        return Spectrum(float(eigenvalues.max()), float(eigenvalues.min()) if self.stride == 1 else 0.0)


class PaddedConvolution(Operator):
    def __init__(self, kernel: Tensor, size: Shape, padding: str, stride: int, offset: int) -> None:
        self._arguments = (kernel, size, padding, stride, offset)
        self.size = size
        self._sources: list[Constant] = []
        kept, extent = [], []
        for k, n in zip(kernel.shape, size, strict=True):
            margins = (0, 0) if padding == "valid" else _margins(k)
            if padding in _NUMPY_MODES:
                self._sources.append(Constant(_source(n, k, padding)))
            first = k // 2 if padding == "constant" else k - 1
            kept.append(slice(first + offset, first + n + sum(margins) - k + 1, stride))
            extent.append(next_fast_len(n + sum(margins), real=True))
        self._kept, self._extent = (..., kept[0], kept[1]), extent
        self.transfer = Constant(rfft2(kernel, extent))

    def A(self, x: Tensor) -> Tensor:
        for axis, source in enumerate(self._sources, start=2):
            x = taken(x, axis, source.like(x))
        return irfft2(rfft2(x, self._extent) * self.transfer.like(x), self._extent)[self._kept]

    def A_adjoint(self, y: Tensor) -> Tensor:
        spread = y.new_zeros(*y.shape[:2], *self._extent)
        spread[self._kept] = y
        x = irfft2(rfft2(spread) * self.transfer.like(y).conj(), self._extent)
        for axis, source in enumerate(self._sources, start=2):
            folded = x.new_zeros(*x.shape[:axis], self.size[axis - 2], *x.shape[axis + 1 :])
            x = folded.index_add_(axis, source.like(x), x.narrow(axis, 0, len(source.value)))
        return x[..., : self.size[0], : self.size[1]]

    def structure(self) -> Spectrum:
        return self._spectrum

    @cached_property
    def _spectrum(self) -> Spectrum:
        """Collatz-Wielandt: lambda <= max of (|A|'|A| v) / v for any v > 0. Power steps tighten it."""
        kernel, *others = self._arguments
        magnitude = PaddedConvolution(kernel.abs(), *others)  # type: ignore[arg-type]
        v, bounds = kernel.new_ones(1, 1, *self.size), []
        for _ in range(20):
            image = magnitude.gram(v)
            bounds.append(float((image / v).max()))
            v = (image / image.max()).clamp_min(1e-3)
        return Spectrum(min(bounds))
