"""A point spread function of three dimensions, from the stack of a bead as it was recorded."""

import math

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter, uniform_filter
from torch import Tensor

from ...core.errors import InputError, times
from ...core.image import Image, Voxel, arranged
from ...registry import ArraySource, BuildContext
from . import kernels
from .options import KernelConfig

LEAST_SIDE = 7
"""A smaller kernel has no room for a background."""
WIDTHS, SIGNIFICANCE = (1, 3, 5, 9, 15), 4.0
"""Each voxel gets its mean over the smallest of these cubes that stands out by so many standard deviations."""
FINEST, COARSEST = 0.1, 2.1
"""The PSF's voxel over the stack's, between which it is resampled."""
WIDE, SPARED = 65, 0.01
"""A side longer than this loses its ends, as far as they hold no more than this share of the light."""


def read(ctx: BuildContext, source: ArraySource, config: KernelConfig) -> Tensor:
    """(depth, height, width), with its origin at the middle entry, on the voxels of the stack."""
    psf = kernels.real(_depth_first(ctx, source), source, dims=3)
    psf = kernels.scaled(psf, ctx, source, config.normalise, _cleaned)
    psf = kernels.trimmed(_centred(psf, ctx, config.origin))
    if (own := ctx.voxel_of(source)) and ctx.voxel and not np.allclose(own, ctx.voxel, rtol=0.01, atol=0):
        psf = _resampled(psf, own, ctx.voxel, source)
        ctx.infer(f"The PSF was resampled from voxels of {_in_words(own)} to the stack's {_in_words(ctx.voxel)}.")
    elif bool(own) != bool(ctx.voxel):
        ctx.infer("The PSF and the stack are taken to have the same voxel size, which only one of them states.")
    return psf if ctx.measurements is None else _narrowed(psf)


def _depth_first(ctx: BuildContext, source: ArraySource) -> Tensor:
    """An array that does not name its axes has those of `data.axes`, or else those that are usual in its format."""
    image, values = ctx.image(source), ctx.array(source)
    axes = image.axes
    if axes is None:
        values, axes = values.squeeze(), "".join(letter for letter in ctx.axes or "" if letter in "zyx")
        axes = axes if len(axes) == 3 else "yxz" if image.format == ".mat" else "zyx"
    if len(axes) != values.ndim or (image.axes and _stacks(image) > 1):
        raise InputError(
            f"the PSF in {source} is {times(values.shape)}, which is more than one stack; give that of one channel, "
            "and deconvolve each channel with its own"
        )
    axes = axes.replace("z", "s").replace("t", "z") if image.axes and image.sizes["z"] == 1 else axes
    return torch.from_numpy(arranged(values.numpy(), axes, "zyx").copy())


def _stacks(image: Image) -> int:
    return image.sizes["c"] * min(image.sizes["t"], image.sizes["z"])


def _cleaned(psf: Tensor, ctx: BuildContext, source: ArraySource) -> Tensor:
    """Without background and noise, and summing to 1. Over so many voxels, either would outweigh the bead."""
    values = psf.numpy()
    if min(values.shape) >= LEAST_SIDE:
        smooth = uniform_filter(values, 5)
        lowest, floor, low, quarter, usual = np.quantile(smooth, [0.005, 0.05, 0.1, 0.25, 0.5])
        if usual - smooth.min() > 3 * (smooth.max() - usual) > 0 and usual > 0.9 * smooth.max():
            raise InputError(f"the PSF in {source} is dark on a bright ground; invert it, so that no light is black")
        noise = float((values - smooth)[smooth <= quarter].std())
        is_flat = low - lowest <= 0.3 * noise + 0.02 * abs(floor) and values.max() - floor > 0.5 * floor
        if is_flat and (values.min() < 0 or floor * values.size > 0.01 * values.sum()):
            floor = _background(values, noise, floor)
            ctx.infer(
                f"The PSF's background, {floor / values.max():.1%} of its peak, was subtracted, and its noise was "
                "smoothed away; normalise: false takes it as it is."
            )
            values = _significant(values - floor, noise)
            if not values.any():
                raise InputError(f"no bead stands out from the noise in {source}; record a brighter one")
    return torch.from_numpy(values / values.sum())


def _background(values: np.ndarray, noise: float, rough: float) -> float:
    """The mean of the dark places. Half of the voxels choose them and the others measure, which leaves no bias."""
    chooses = np.indices(values.shape, np.int16).sum(0, np.int16) % 2 == 0
    level = uniform_filter(values * chooses, 7) / uniform_filter(chooses.astype(float), 7)
    is_dark = ~chooses & (level <= max(np.quantile(level, 0.1), rough + 0.1 * noise))
    return float(values[is_dark].mean())


def _significant(values: np.ndarray, noise: float) -> np.ndarray:
    """Bright voxels are taken out before the fainter ones are averaged, so that they do not spread."""
    result, is_open = np.zeros_like(values), np.ones(values.shape, bool)
    for width in WIDTHS:
        share = np.maximum(uniform_filter(is_open.astype(float), width, mode="constant"), width**-3.0)
        mean = uniform_filter(values * is_open, width, mode="constant") / share
        stands_out = is_open & (mean * np.sqrt(share * width**3) > SIGNIFICANCE * noise)
        result[stands_out], is_open = mean[stands_out], is_open & ~stands_out
    return result


def _centred(psf: Tensor, ctx: BuildContext, origin: str | None) -> Tensor:
    """Where the bead lay in its own stack says nothing about the microscope."""
    if origin is not None:
        return torch.fft.fftshift(psf) if origin == "corner" else psf
    values, sides = psf.numpy(), np.array(psf.shape)
    if (values >= values.max() / 2).mean() > 0.1 or values.min() < -values.max() / 4:  # a filter with no focus
        return psf
    if values[0, 0, 0] >= values.max() / 2 and sides.min() > 2:
        ctx.infer("The PSF is taken to be laid out for an FFT, around its corner; origin states its layout.")
        return torch.fft.fftshift(psf)
    smooth = gaussian_filter(values, 0.7, mode="constant")
    peak = np.array(np.unravel_index(smooth.argmax(), smooth.shape))
    top = np.argwhere(smooth >= 0.95 * smooth.max())
    offset = top[np.abs(top - peak).max(1) <= 3].mean(0) - sides // 2
    if np.abs(offset).max() <= (3 if ctx.measurements is None else 0.75):
        return psf
    shift = np.trunc(offset + 0.49 * np.sign(offset)).astype(int)
    ctx.infer(
        f"The PSF was centred on its peak, which lay ({', '.join(map(str, shift))}) voxels off its middle; "
        "origin: centre keeps that shift."
    )
    return torch.from_numpy(np.pad(values, [(max(0, -2 * s), max(0, 2 * s)) for s in shift]))


def _resampled(psf: Tensor, own: Voxel, wanted: Voxel, source: ArraySource) -> Tensor:
    """Each new voxel gets the light that falls into it, by a monotone spline through the running sum."""
    values = psf.numpy()
    for axis, scale in enumerate(np.divide(own, wanted)):
        if not FINEST <= scale <= COARSEST:
            remedy = "record the bead with the stack's voxels" if 1 < scale < 10 else "check the units in both files"
            raise InputError(
                f"the PSF in {source} has voxels of {_in_words(own)}, too unlike the stack's {_in_words(wanted)} to "
                f"be resampled; {remedy}"
            )
        edges = scale * (np.arange(values.shape[axis] + 1) - values.shape[axis] // 2 - 0.5)
        reach = math.ceil(-edges[0] - 0.5)
        running = PchipInterpolator(edges, np.insert(values.cumsum(axis), 0, 0, axis), axis)
        values = np.diff(running(np.arange(-reach - 0.5, reach + 1).clip(edges[0], edges[-1])), axis=axis)
    return torch.from_numpy(values)


def _narrowed(psf: Tensor) -> Tensor:
    total = psf.sum()
    for axis, side in enumerate(psf.shape):
        if side > WIDE and psf.min() >= 0:
            profile = psf.movedim(axis, 0).sum((1, 2))
            within = torch.bincount((torch.arange(side) - side // 2).abs(), profile).cumsum(0)
            reach = max(WIDE // 2, int((within < (1 - SPARED) * within[-1]).sum()))
            psf = psf.movedim(axis, 0)[side // 2 - reach : side // 2 + reach + 1].movedim(0, axis)
            psf = psf * (total / psf.sum())
    return psf


def _in_words(voxel: Voxel) -> str:
    return f"{' x '.join(f'{side:.3g}' for side in voxel)} µm"
