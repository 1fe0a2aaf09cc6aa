"""Convolution kernels."""

import math

import torch
from torch import Tensor

from ...core import formats
from ...core.errors import InputError, times
from ...registry import ArraySource, BuildContext


def read(ctx: BuildContext, source: ArraySource) -> Tensor:
    kernel = ctx.array(source)
    kernel = torch.atleast_2d(kernel.squeeze() if kernel.ndim > 2 else kernel)
    if kernel.ndim != 2 or kernel.is_complex():
        raise InputError(
            f"the kernel in {source} is {times(kernel.shape)} {str(kernel.dtype).removeprefix('torch.')}; "
            "give a real array of two dimensions, or pick one with index"
        )
    if not kernel.any():
        raise InputError(f"the kernel in {source} is zero everywhere; give one that passes something")
    return kernel / kernel.sum() if formats.extension(source.file) in formats.PICTURES else kernel


def given(ctx: BuildContext, source: ArraySource | None, sigma: float | None) -> Tensor:
    return read(ctx, source) if source else gaussian(sigma or 1.6)


def gaussian(sigma: float) -> Tensor:
    reach = math.ceil(3 * sigma)
    return _separable(torch.exp(-0.5 * (torch.arange(-reach, reach + 1).double() / sigma) ** 2))


def elliptical(spread: Tensor, side: int) -> Tensor:
    """The Gaussian whose covariance is the square of the symmetric 2x2 `spread`."""
    widths, axes = torch.linalg.eigh(spread)
    offsets = torch.arange(side).to(spread) - side // 2
    along = torch.cartesian_prod(offsets, offsets) @ axes / widths.clamp_min(0.1)
    return (-0.5 * along.square().sum(1)).softmax(0).view(side, side)


def spread_of(kernels: Tensor) -> Tensor:
    """The square root of the covariance of each square kernel, which is nowhere negative and sums to 1."""
    offsets, weights = torch.arange(kernels.shape[-1]).to(kernels), kernels.flatten(-2)[..., None]
    places = torch.cartesian_prod(offsets, offsets)
    centred = places - (weights * places).sum(-2, keepdim=True)
    variances, axes = torch.linalg.eigh(centred.mT @ (weights * centred))
    return axes * variances.clamp_min(0).sqrt()[..., None, :] @ axes.mT


def antialiasing(name: str, factor: int) -> Tensor:
    if name != "bicubic":
        return _separable(torch.ones(factor if name == "box" else 1, dtype=torch.float64))
    # Keys 1981, eq. 15, stretched by the factor.
    size = 4 * factor - factor % 2
    t = (torch.arange(size).double() - (size - 1) / 2).abs() / factor
    return _separable(torch.where(t <= 1, (1.5 * t - 2.5) * t**2 + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2))


def _separable(taps: Tensor) -> Tensor:
    return torch.outer(taps, taps) / taps.sum() ** 2
