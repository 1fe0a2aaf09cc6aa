"""Blur and downsampling: a convolution by FFT, of which every stride-th pixel is kept."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfftn, rfftn

from ...core.errors import InputError, times
from ...core.operator import Operator
from ...core.structure import Spectrum
from ...core.tensors import Constant, Shape, cast, taken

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


def window(sides: Iterable[slice]) -> tuple[slice, ...]:
    """The index of this part of every channel of every image."""
    return slice(None), slice(None), *sides


class Transfer:
    """Circular convolution over the last axes, on a grid of `extent`. The entry `origin` stands for no shift."""

    def __init__(self, kernel: Tensor, extent: Sequence[int], origin: Sequence[int]) -> None:
        self._kernel, self.extent, self._origin = kernel, tuple(extent), origin
        self.dims = tuple(range(-kernel.ndim, 0))
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def wrapped(self) -> Tensor:
        places = (
            (torch.arange(k) - o) % n for k, o, n in zip(self._kernel.shape, self._origin, self.extent, strict=True)
        )
        index = torch.meshgrid(*places, indexing="ij")
        return self._kernel.new_zeros(self.extent).index_put_(index, self._kernel, accumulate=True)

    def like(self, x: Tensor) -> Tensor:
        """Only the precisions that are asked for are kept, since that of a volume is large."""
        if (key := (x.device, x.dtype)) not in self._copies:
            with torch.inference_mode(False):
                self._copies[key] = cast(rfftn(self.wrapped()), x.dtype, x.device)
        return self._copies[key]

    def convolved(self, x: Tensor) -> Tensor:
        """Of x, with zeros after it up to the extent."""
        return irfftn(rfftn(x, self.extent, self.dims).mul_(self.like(x)), self.extent, self.dims)

    def correlated(self, y: Tensor, kept: tuple[slice, ...]) -> Tensor:
        """The adjoint of `convolved(x)[kept]`, on the whole extent."""
        spectrum = y.new_zeros(*y.shape[:2], *self.extent)
        spectrum[kept] = y
        spectrum = rfftn(spectrum, dim=self.dims)
        return irfftn(spectrum.mul_(self.like(y).conj()), self.extent, self.dims)


class CircularConvolution(Operator):
    exact_spectrum = True

    def __init__(self, kernel: Tensor, size: Shape, stride: int, offset: int) -> None:
        self.size, self.stride = size, stride
        self.transfer = Transfer(kernel, size, [k // 2 + offset for k in kernel.shape])
        self._kept = window([slice(None, None, stride)] * len(size))
        # AA' is a filter on the coarse grid: the mean of |transfer|^2 over the frequencies that alias.
        aliases = [length for side in size for length in (stride, side // stride)]
        power = torch.fft.fftn(self.transfer.wrapped()).abs().square().view(aliases)
        power = power.mean(tuple(range(0, len(aliases), 2)))
        self._eigenvalues = Constant(power[..., : power.shape[-1] // 2 + 1])

    def A(self, x: Tensor) -> Tensor:
        return self.transfer.convolved(x)[self._kept]

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.transfer.correlated(y, self._kept)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        dims = self.transfer.dims
        solved = rfftn(y - self.A(z), dim=dims) * (gamma / (1 + gamma * self._eigenvalues.like(z)))
        if self.stride == 1:  # filtering before the inverse transform keeps rounding out of the stop band
            return z + irfftn(solved * self.transfer.like(z).conj(), self.size, dims)
        return z + self.A_adjoint(irfftn(solved, y.shape[2:], dims))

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
        self._kept, self.transfer = window(kept), Transfer(kernel, extent, [0] * kernel.ndim)

    def A(self, x: Tensor) -> Tensor:
        for axis, source in enumerate(self._sources, start=2):
            x = taken(x, axis, source.like(x))
        return self.transfer.convolved(x)[self._kept]

    def A_adjoint(self, y: Tensor) -> Tensor:
        x = self.transfer.correlated(y, self._kept)
        for axis, source in enumerate(self._sources, start=2):
            folded = x.new_zeros(*x.shape[:axis], self.size[axis - 2], *x.shape[axis + 1 :])
            x = folded.index_add_(axis, source.like(x), x.narrow(axis, 0, len(source.value)))
        return x[window(map(slice, self.size))]

    def structure(self) -> Spectrum:
        return self._spectrum

    @cached_property
    def _spectrum(self) -> Spectrum:
        kernel, *others = self._arguments
        magnitude = PaddedConvolution(kernel.abs(), *others)  # type: ignore[arg-type]
        return Spectrum(perron_bound(magnitude, kernel.new_ones(1, 1, *self.size)))


def perron_bound(magnitude: Operator, ones: Tensor) -> float:
    """Collatz-Wielandt: lambda <= max of (|A|'|A| v) / v for any v > 0. Power steps tighten it."""
    v, bounds = ones, []
    for _ in range(20):
        image = magnitude.gram(v)
        bounds.append(float((image / v).max()))
        v = (image / image.max()).clamp_min(1e-3)
    return min(bounds)
