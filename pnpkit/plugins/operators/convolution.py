"""Blur and downsampling: a convolution by FFT, of which every stride-th pixel is kept."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ...core.errors import InputError, times
from ...core.krylov import Map
from ...core.operator import Operator
from ...core.shortcuts import EXCERPT_SIDE, Shortcuts, scattered_parts
from ...core.structure import Spectrum
from ...core.tensors import Constant, Shape, by_channel, noise_like, norm, taken
from .periodic import Periodic, window

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "circular": "wrap", "replicate": "edge"}
HARMLESS = 0.05
"""A share of the error that one step towards the prox may leave."""
MINIATURE = 96
"""The least side of the image that stands in for a larger one, where only its border matters."""
PROX_FILLING, START_FILLING, SMOOTH_START_FILLING = 10, 60, 12
"""The conjugate-gradient steps that fill in the measurements beyond the border."""
TRIAL_WEIGHT, TRIAL_STEPS, MOST_LEFT = 1000.0, 6, 0.5
"""The periodic prox serves a padded image if, at this long step, it leaves at most this share of an error."""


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


def _quick_length(least: int, stride: int, axes: int) -> int:
    """A length whose FFT is fast. For pictures, multiples of 8 are faster than some lengths below them."""
    unit = math.lcm(stride, 8 if axes == 2 and least > 128 else 1)
    return unit * next_fast_len(math.ceil(least / unit), real=True)


class _Convolution(Operator, Shortcuts):
    takes_steps = True

    def __init__(self, kernel: Tensor, size: Shape, stride: int, extent: Sequence[int], origin: Sequence[int]) -> None:
        self.kernel, self.size, self.stride = kernel, size, stride
        self.transfer = Periodic(kernel, extent, origin, stride)

    def excerpt(self, y: Tensor) -> tuple[Operator, Tensor] | None:
        if (parts := scattered_parts(y, max(EXCERPT_SIDE, 4 * max(self.kernel.shape) // self.stride))) is None:
            return None
        size = tuple((n - 1) * self.stride + k for n, k in zip(parts.shape[2:], self.kernel.shape, strict=True))
        return PaddedConvolution(self.kernel, size, "valid", self.stride, 0), parts


class CircularConvolution(_Convolution):
    exact_spectrum = True

    def __init__(self, kernel: Tensor, size: Shape, stride: int, offset: int) -> None:
        super().__init__(kernel, size, stride, size, [k // 2 + offset for k in kernel.shape])

    def A(self, x: Tensor) -> Tensor:
        return by_channel(lambda part: self.transfer.convolved(part)[self.transfer.kept], x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return by_channel(lambda part: self.transfer.correlated(part, self.transfer.kept), y)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        return by_channel(partial(self.transfer.prox, gamma=gamma), z, y)

    def linear_estimate(self, y: Tensor, ridge: float, knee: float) -> Tensor:
        return by_channel(partial(self.transfer.linear_estimate, ridge=ridge, knee=knee), y)

    def structure(self) -> Spectrum:
        eigenvalues = self.transfer.eigenvalues.value
        return Spectrum(float(eigenvalues.max()), float(eigenvalues.min()) if self.stride == 1 else 0.0)


class PaddedConvolution(_Convolution):
    """The padded image lies at the start of a larger periodic grid, and so do its measurements."""

    def __init__(self, kernel: Tensor, size: Shape, padding: str, stride: int, offset: int) -> None:
        self.padding, self.offset = padding, offset
        self._sources: list[Constant] = []
        kept, inside, extent, origin = [], [], [], []
        for k, n in zip(kernel.shape, size, strict=True):
            margins = (0, 0) if padding == "valid" else _margins(k)
            if padding in _NUMPY_MODES:
                self._sources.append(Constant(_source(n, k, padding)))
            origin.append(offset + (k // 2 if padding == "constant" else k - 1))
            kept.append(slice(0, max(0, n + sum(margins) - k + 1 - offset), stride))
            inside.append(slice(first := margins[0] * (padding in _NUMPY_MODES), first + n))
            extent.append(_quick_length(n + sum(margins), stride, kernel.ndim))
        super().__init__(kernel, size, stride, extent, origin)
        self._kept, self._inside = window(kept), window(inside)

    def A(self, x: Tensor) -> Tensor:
        return by_channel(lambda part: self.transfer.convolved(self._padded(part))[self._kept], x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return by_channel(lambda part: self._folded(self.transfer.correlated(part, self._kept)), y)

    def near_prox(self, guess: Tensor, z: Tensor, y: Tensor, gamma: float | Tensor) -> Tensor | None:
        if self._overshoot > MOST_LEFT:
            return None
        # A second step turns an overshoot into a shortfall, which an over-relaxed run cannot amplify.
        for _ in range(1 if self._overshoot <= HARMLESS else 2):
            guess = by_channel(partial(self._towards_prox, gamma=gamma), guess, z, y)
        return guess

    def linear_estimate(self, y: Tensor, ridge: float, knee: float) -> Tensor | None:
        if self.kernel.ndim != 2:
            return None
        steps = START_FILLING if self._rings else SMOOTH_START_FILLING
        return by_channel(lambda part: self.transfer.linear_estimate(part, ridge, knee, steps)[self._inside], y)

    def covariance(self, y: Tensor, power: float, knee: float) -> Callable[[Tensor], Tensor] | None:
        return self.transfer.covariance(y, power, knee) if self.padding == "valid" else None

    def top_eigenvalue(self, like: Tensor, by_lanczos: Callable[[Operator, Tensor], float]) -> float | None:
        """The top eigenvector clings to the border, which a small image has too, or it is one broad hump."""
        if self.kernel.ndim != 2 or (miniature := self._miniature()).size == tuple(self.size):
            return None
        down, across = (torch.linspace(0, math.pi, n + 2)[1:-1].sin().to(like) for n in self.size)
        hump = (down[:, None] * across)[None, None]
        return max(
            by_lanczos(miniature, like.new_zeros(1, 1, *miniature.size)), float(norm(self.A(hump)) / norm(hump)) ** 2
        )

    def structure(self) -> Spectrum:
        return self._spectrum

    def _towards_prox(self, guess: Tensor, z: Tensor, y: Tensor, gamma: float | Tensor) -> Tensor:
        """The periodic prox, with the guess's own measurements where there are none (Almeida and Figueiredo 2013)."""
        misfit = y - self.A(guess)
        for axis, source in enumerate(self._mirrors, start=2):
            misfit = taken(misfit, axis, source.like(misfit))
        steps = PROX_FILLING if self.padding == "valid" and self._rings else 0
        return guess + self.transfer.prox(self._padded(z - guess), misfit, gamma, steps)[self._inside]

    @cached_property
    def _rings(self) -> bool:
        """Whether an error at the border travels inwards. It does not behind a kernel as smooth as a Gaussian."""
        return PaddedConvolution(self.kernel, self.size, "reflect", self.stride, self.offset)._overshoot > MOST_LEFT

    @cached_property
    def _mirrors(self) -> list[Constant]:
        """A symmetric kernel turns a reflected image into reflected measurements, so those are the best filling."""
        if (self.padding, self.stride) != ("reflect", 1):
            return []
        sides = [(n, (m - n) // 2, m - n) for n, m in zip(self.size, self.transfer.extent, strict=True)]
        sources = (
            np.roll(np.pad(np.arange(n), (before, gap - before), "reflect"), -before) for n, before, gap in sides
        )
        return [Constant(torch.from_numpy(source)) for source in sources]

    @cached_property
    def _overshoot(self) -> float:
        """The share of the error that `_towards_prox` can leave. It treats a padded margin as free, which it is not."""
        if self.kernel.ndim != 2 or self.padding == "valid":
            return 0.0 if self.kernel.ndim == 2 else math.inf
        small = self._miniature()
        error = noise_like(torch.empty(1, 1, *small.size, dtype=torch.float64), seed=0)
        nothing, gamma = 0 * small.A(error), TRIAL_WEIGHT / float(self.transfer.eigenvalues.value.max())
        for _ in range(TRIAL_STEPS):
            before, error = error, small._towards_prox(error, 0 * error, nothing, gamma)
        return float(norm(error) / (norm(before) + 1e-8))

    def _miniature(self) -> "PaddedConvolution":
        least = [max(MINIATURE, 8 * k) for k in self.kernel.shape]
        size = tuple(min(n, side + (n - side) % self.stride) for n, side in zip(self.size, least, strict=True))
        return PaddedConvolution(self.kernel, size, self.padding, self.stride, self.offset)

    def _padded(self, x: Tensor) -> Tensor:
        for axis, source in enumerate(self._sources, start=2):
            x = taken(x, axis, source.like(x))
        return x

    def _folded(self, x: Tensor) -> Tensor:
        for axis, source in enumerate(self._sources, start=2):
            folded = x.new_zeros(*x.shape[:axis], self.size[axis - 2], *x.shape[axis + 1 :])
            x = folded.index_add_(axis, source.like(x), x.narrow(axis, 0, len(source.value)))
        return x[window(map(slice, self.size))]

    @cached_property
    def _spectrum(self) -> Spectrum:
        magnitude = PaddedConvolution(self.kernel.abs(), self.size, self.padding, self.stride, self.offset)
        return Spectrum(perron_bound(magnitude.gram, self.kernel.new_ones(1, 1, *self.size)))


def perron_bound(magnitude: Map, start: Tensor, steps: int = 20) -> float:
    """Collatz-Wielandt: lambda <= max of (M v) / v for any v > 0 and M >= |A'A|. Power steps tighten it."""
    v, bounds = start, []
    for _ in range(steps):
        image = magnitude(v)
        bounds.append(float((image / v).max()))
        v = (image / image.max()).clamp_min(1e-3)
    return min(bounds)
