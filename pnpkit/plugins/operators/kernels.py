"""Convolution kernels."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ...core import formats
from ...core.errors import InputError, times
from ...registry import ArraySource, BuildContext
from .options import KernelConfig

LEAST_PEAK_COUNT = 50
"""An array with no negative lobe and a peak this high is a measurement, and no filter with a gain."""
MOST_GAIN = 3
"""Real measurements are hardly ever made with a blur that is brighter or dimmer by more than this."""
Cleaner = Callable[[Tensor, BuildContext, ArraySource], Tensor]
"""It takes from a measured kernel what is no part of the blur, and scales the rest to sum to 1."""


def read(ctx: BuildContext, source: ArraySource, config: KernelConfig | None = None) -> Tensor:
    kernel, alpha = ctx.array(source), ctx.image(source).alpha
    kernel = kernel if alpha is None else kernel * torch.from_numpy(alpha.copy())
    kernel = real(torch.atleast_2d(kernel.squeeze() if kernel.ndim > 2 else kernel), source)
    kernel = scaled(kernel, ctx, source, config.normalise if config else None)
    origin = (config and config.origin) or _origin(kernel, ctx, source)
    kernel = torch.fft.fftshift(kernel) if origin == "corner" else kernel
    if origin == "corner" or _exceeds(kernel, ctx):
        kernel = trimmed(kernel)
    if ctx.measurements is not None and _exceeds(trimmed(kernel, 0.01), ctx):
        ctx.warn(f"The kernel is wider than the {times(ctx.shape[-2:])} image, which leaves the result uncertain.")
    return kernel


def real(kernel: Tensor, source: ArraySource, dims: int = 2) -> Tensor:
    if kernel.is_complex() and not kernel.imag.any():  # BART has no other type
        kernel = kernel.real
    if kernel.ndim != dims or kernel.is_complex():
        raise InputError(
            f"the kernel in {source} is {times(kernel.shape)} {str(kernel.dtype).removeprefix('torch.')}; "
            f"give a real array of {'three' if dims == 3 else 'two'} dimensions, or pick one with index"
        )
    if not kernel.any():
        raise InputError(f"the kernel in {source} is zero everywhere; give one that passes something")
    return kernel


def _exceeds(kernel: Tensor, ctx: BuildContext) -> bool:
    return any(side > most for side, most in zip(kernel.shape, ctx.shape[-2:], strict=True))


def scaled(
    kernel: Tensor,
    ctx: BuildContext,
    source: ArraySource,
    normalise: bool | None = None,
    to_unit_sum: Cleaner | None = None,
) -> Tensor:
    """A measured point spread function has no unit, so it sums to 1. Any other filter keeps its gain."""
    total, peak, to_unit_sum = float(kernel.sum()), float(kernel.max()), to_unit_sum or _to_unit_sum
    if normalise and abs(total) <= 1e-6 * float(kernel.abs().sum()):
        raise InputError(f"the kernel in {source} sums to 0, so it cannot be scaled to 1; remove normalise")
    if normalise is not None:
        return to_unit_sum(kernel, ctx, source) if normalise else kernel
    is_picture = ctx.image(source).format in formats.PICTURES
    if not (total > 0 and (kernel.min() >= -peak / 4 or (is_picture and total > 0.1 * kernel.abs().sum()))):
        return kernel
    is_whole = source.file is not None and peak > 1 and torch.equal(kernel, kernel.round())
    if is_picture or is_whole or peak >= LEAST_PEAK_COUNT:
        if abs(total - 1) > 1e-3:
            ctx.infer("The kernel was scaled to sum to 1; normalise: false keeps its gain.")
        return to_unit_sum(kernel, ctx, source)
    if ctx.measurements is not None and kernel.numel() >= 25 and not 1 / MOST_GAIN <= total <= MOST_GAIN:
        raise InputError(
            f"the kernel in {source} sums to {total:.3g}, which would divide the result's brightness by that; "
            "set normalise: true to scale it to 1, or normalise: false if that is meant"
        )
    if ctx.measurements is not None and abs(total - 1) > 0.05:
        ctx.warn(
            f"The kernel sums to {total:.3g}, so the result's brightness is divided by that. "
            "Set normalise: true to scale it to 1, or false if that is meant."
        )
    return kernel


def _to_unit_sum(kernel: Tensor, ctx: BuildContext, source: ArraySource) -> Tensor:
    """Without a camera's offset, which would spread much of each point's light over the whole window."""
    border = torch.cat([kernel[0], kernel[-1], kernel[:, 0], kernel[:, -1]])
    floor, peak = kernel.median(), kernel.max()
    if min(kernel.shape) >= 7 and border.min() > 0.9 * peak > 2 * kernel.min():
        raise InputError(f"the kernel in {source} is dark on a bright ground; invert it, so that no light is black")
    is_flat = (kernel - floor).abs().median() < 0.1 * floor and border.median() > 0.9 * floor
    if min(kernel.shape) >= 7 and is_flat and peak > 1.5 * floor and floor * kernel.numel() > 0.05 * kernel.sum():
        ctx.infer(f"The kernel's flat background, {floor / peak:.1%} of its peak, was subtracted.")
        kernel = kernel - floor
    return kernel / kernel.sum()


def _require_a_centre(profiles: list[Tensor], ctx: BuildContext, source: ArraySource) -> None:
    """A kernel that lies to one side, as after padding or a careless crop, shifts the result."""
    offsets = [torch.arange(len(profile)) - len(profile) // 2 for profile in profiles]
    shift = max(abs(float(profile @ offset.double())) for profile, offset in zip(profiles, offsets, strict=True))
    near = min(float(p[o * (p @ o.double()).sign() <= 0].sum()) for p, o in zip(profiles, offsets, strict=True))
    if shift > 3 and near < 0.01:
        raise InputError(
            f"the kernel in {source} lies {shift:.0f} pixels from its entry (height // 2, width // 2), which would "
            "shift the picture; crop it around its centre, or set origin: centre if that is meant"
        )
    if shift > 1.5:
        ctx.infer(f"The kernel's weight lies {shift:.1f} pixels off its centre, and so shifts the result.")


def _origin(kernel: Tensor, ctx: BuildContext, source: ArraySource) -> str:
    """A kernel that is laid out for an FFT has its weight around the corner, and wraps to the far sides."""
    weight = kernel.abs() / kernel.abs().sum()
    profiles = [profile for profile in (weight.sum(1), weight.sum(0)) if len(profile) > 1]
    if not profiles or min(map(len, profiles)) < 5:
        return "centre"
    quarters = [(len(profile) + 2) // 4 for profile in profiles]
    ends = [(profile[: n + 1].sum(), profile[-n:].sum()) for profile, n in zip(profiles, quarters, strict=True)]
    if any(near + far < 0.9 for near, far in ends) or weight[0, 0] < 0.1 * weight.max():
        if ctx.measurements is not None:
            _require_a_centre(profiles, ctx, source)
        return "centre"
    if any(min(profile[1], profile[-1]) > 0.02 * profile[0] for profile in profiles):
        ctx.infer("The kernel is taken to be laid out for an FFT, around its corner; origin states its layout.")
        return "corner"
    if ctx.measurements is not None:
        raise InputError(
            f"the kernel in {source} has its weight in the corner, which would shift the picture; set origin: corner "
            "if that entry stands for no shift, or origin: centre"
        )
    return "centre"


def trimmed(kernel: Tensor, negligible: float = 1e-9) -> Tensor:
    """Without the empty margin, and with the same entry at its centre."""
    window = []
    for axis, side in enumerate(kernel.shape):
        used = (kernel.abs().movedim(axis, 0).flatten(1).amax(1) > negligible * kernel.abs().max()).nonzero()
        reach = int((used - side // 2).abs().max())
        window.append(slice(side // 2 - reach, side // 2 + reach + 1))
    return kernel[*window]


def given(
    ctx: BuildContext, source: ArraySource | None, sigma: float | None, config: KernelConfig | None = None
) -> Tensor:
    return read(ctx, source, config) if source else gaussian(sigma or 1.6)


def gaussian(sigma: float) -> Tensor:
    reach = math.ceil(3 * sigma)
    return _separable(torch.exp(-0.5 * (torch.arange(-reach, reach + 1).double() / sigma) ** 2))


def gaussian_in_depth(sigmas: Sequence[float]) -> Tensor:
    offsets = [torch.arange(-math.ceil(3 * sigma), math.ceil(3 * sigma) + 1).double() / sigma for sigma in sigmas]
    psf = torch.einsum("z,y,x->zyx", *(torch.exp(-(offset**2) / 2) for offset in offsets))
    return psf / psf.sum()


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
    """An interpolation kernel, stretched by the factor. The bicubic one is that of Keys 1981, eq. 15."""
    if name in ("box", "none"):
        return _separable(torch.ones(factor if name == "box" else 1, dtype=torch.float64))
    size = {"bilinear": 2, "bicubic": 4, "lanczos": 6}[name] * factor - factor % 2
    t = (torch.arange(size).double() - (size - 1) / 2).abs() / factor
    if name == "bicubic":
        return _separable(torch.where(t <= 1, (1.5 * t - 2.5) * t**2 + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2))
    return _separable(1 - t if name == "bilinear" else t.sinc() * (t / 3).sinc())


def _separable(taps: Tensor) -> Tensor:
    return torch.outer(taps, taps) / taps.sum() ** 2
