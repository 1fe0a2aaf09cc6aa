"""A user's first estimate of a kernel or of coil maps, from the array as they have it."""

import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import interpolate, pad

from ...core.errors import InputError, times
from ...registry import ArraySource, BuildContext
from . import kernels
from .coil_fit import root_sum_of_squares, unit_maps
from .kernel_shapes import centroid, shift_by

NEGLIGIBLE = 0.01
"""The share of a guess's light that may be cut off."""
SYMMETRIC, NEAR = 0.9, 3
"""The least overlap with its own half turn at which a kernel has a centre, and how many pixels a shake's centre of
mass may lie from the middle without being moved."""


def read_kernel(ctx: BuildContext, source: ArraySource) -> Tensor:
    """Square, of the least odd side that holds it, centred, nowhere negative, and with a sum of 1."""
    kernel = kernels.scaled(_plane(ctx, source), ctx, source, normalise=True)
    # What falls below zero is noise, of which there is as much above.
    kernel = kernel * (kernel > min(-kernel.min(), kernel.max() / 4)).logical_and(kernel > 0)
    kernel = min(kernel, torch.fft.fftshift(kernel), key=_spread)  # the second undoes the layout for an FFT
    side = 2 * max(kernel.shape) + 1
    kernel = _centred(fitted_to(kernel / kernel.sum(), side), ctx)
    reach = (torch.arange(side) - side // 2).abs()
    light = torch.bincount(torch.maximum(reach[:, None], reach).flatten(), kernel.flatten()).cumsum(0)
    least = 2 * int((light < 1 - NEGLIGIBLE / 10).sum()) + 1
    return fitted_to(kernel, least)


def fitted_to(kernel: Tensor, side: int) -> Tensor:
    """Padded or cut, with the entry (height // 2, width // 2) staying in the middle."""
    top, left = (side // 2 - n // 2 for n in kernel.shape)
    return pad(kernel, (left, side - left - kernel.shape[1], top, side - top - len(kernel)))


def kernel_of_side(guess: Tensor, side: int, source: ArraySource) -> Tensor:
    kernel = fitted_to(guess, side)
    if kernel.sum() < 1 - 5 * NEGLIGIBLE:
        raise InputError(
            f"the guess in {source} is {len(guess)} pixels wide, and {1 - kernel.sum():.0%} of its light lies outside "
            f"the estimate's {side}; raise size, or give the guess at the picture's pixel size and without a background"
        )
    return kernel / kernel.sum()


def _plane(ctx: BuildContext, source: ArraySource) -> Tensor:
    """A colour PSF counts by the mean of its channels."""
    image, values = ctx.image(source), ctx.array(source)
    if values.is_complex() and not values.imag.any():  # BART has no other type
        values = values.real
    if image.alpha is not None:
        values = values * torch.from_numpy(image.alpha.copy())
    values = torch.atleast_2d(values.squeeze())
    if values.ndim == 3 and 3 in (values.shape[0], values.shape[2]) and "z" not in (image.axes or ""):
        values = values.mean(0 if values.shape[0] == 3 else 2)
    if values.ndim != 2 or values.is_complex():
        raise InputError(
            f"the guess in {source} is {times(values.shape)} {str(values.dtype).removeprefix('torch.')}; "
            "give a real array of two dimensions, or pick one with index"
        )
    if not values.sum() > 1e-6 * values.abs().sum():
        raise InputError(f"the guess in {source} has no light in it; give a kernel that is bright on a dark ground")
    return values


def _spread(kernel: Tensor) -> float:
    rows, columns = (
        torch.arange(n) - n // 2 - middle for n, middle in zip(kernel.shape, centroid(kernel), strict=True)
    )
    return float((kernel * (rows[:, None] ** 2 + columns**2)).sum())


def _centred(kernel: Tensor, ctx: BuildContext) -> Tensor:
    """A symmetric kernel goes exactly to the middle. A shake has no centre, and is moved only from far off."""
    offset = centroid(kernel)
    moved = irfft2(rfft2(kernel) * shift_by(-offset, kernel.shape), kernel.shape)
    if (moved * moved.flip(0, 1)).sum() < SYMMETRIC * moved.square().sum():
        offset = offset.round() * (offset.abs().max() > NEAR)
    if offset.abs().max() > 0.25:
        ctx.infer(f"The guess was moved by {float(offset.norm()):.1f} pixels, to put its centre of mass in the middle.")
    # By linear interpolation, which spreads no ripples.
    for axis, shift in enumerate((-offset).tolist()):
        kernel = kernel.roll(int(shift // 1), axis).lerp(kernel.roll(int(shift // 1) + 1, axis), shift % 1)
    return kernel


def usable_maps(maps: Tensor, ctx: BuildContext, source: ArraySource) -> Tensor:
    """(coil, height, width) maps at the image's size, with a root sum of squares of 1 in every pixel."""
    size = root_sum_of_squares(maps)
    if not size.any():
        raise InputError(f"the guess in {source} is zero everywhere; give maps of the coils, or remove guess")
    # Maps are often cut to the object, which may since have moved.
    nearest = distance_transform_edt((size < 1e-4 * size.max()).numpy(), return_distances=False, return_indices=True)
    maps = unit_maps(maps[:, *torch.from_numpy(nearest).long()])
    # A phase that all the coils share is the image's to take, and some programs leave it rough.
    strongest = torch.linalg.eigh(maps.flatten(1) @ maps.flatten(1).mH).eigenvectors[:, -1]
    turned = maps * torch.exp(-1j * torch.tensordot(strongest.conj(), maps, dims=1).angle())
    maps = turned if 2 * _roughness(turned) < _roughness(maps) else maps
    if maps.shape[1:] == ctx.shape[1:]:
        return maps
    ctx.infer(f"The guess's {times(maps.shape[1:])} maps are taken to cover the same field of view as the image.")
    parts = interpolate(torch.stack([maps.real, maps.imag]), ctx.shape[1:], mode="bilinear", antialias=True)
    return unit_maps(torch.complex(*parts))


def _roughness(maps: Tensor) -> float:
    return float(maps.diff(dim=1).norm() ** 2 + maps.diff(dim=2).norm() ** 2)
