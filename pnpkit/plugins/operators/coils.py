"""Coil sensitivities: estimated from k-space, simulated, and whitened."""

import itertools
import math

import torch
from torch import Tensor

from ...core.errors import InputError, times
from ...core.limits import require_memory
from ...core.tensors import Shape
from .fourier import to_image, to_kspace

CALIBRATION, KERNEL = 24, 6
"""The largest side of the calibration region, and the side of ESPIRiT's kernels."""
SIGNAL = 0.02
"""Kernels count above this share of the top singular value."""


def calibrated(kspace: Tensor, mask: Tensor, centred: bool) -> Tensor:
    """ESPIRiT's maps, for either place of DC."""
    if centred:
        return espirit(kspace, mask)
    return espirit(to_kspace(to_image(kspace, centred=False), centred=True), torch.fft.fftshift(mask))


def espirit(kspace: Tensor, mask: Tensor) -> Tensor:
    """Maps from the fully sampled middle of centred (coil, height, width) k-space. Uecker et al. 2014.

    They are not cropped to the object: where maps are zero no data hold the image, and the prior invents one.
    """
    window = _calibration_window(mask)
    block, size = kspace[:, window[0], window[1]].to(torch.complex128), kspace.shape[1:]
    if not block.any():  # an empty slice, which any maps reconstruct as black
        return torch.full(kspace.shape, len(kspace) ** -0.5, dtype=torch.complex128)
    block, coils = block / block.abs().max(), len(kspace)
    tall, wide = (min(KERNEL, (side + 1) // 2) for side in block.shape[1:])
    patches = block.unfold(1, tall, 1).unfold(2, wide, 1).permute(1, 2, 0, 3, 4).flatten(2).flatten(0, 1)
    _, values, rows = torch.linalg.svd(patches, full_matrices=False)
    kernels = rows[values > SIGNAL * values[0]]
    projector = (kernels.T @ kernels.conj()).view(coils, tall, wide, coils, tall, wide)
    # Averaged over positions the projector is a convolution, and so one small matrix at each pixel.
    taps = block.new_zeros(coils, coils, 2 * tall - 1, 2 * wide - 1)
    for i, j in itertools.product(range(tall), range(wide)):
        taps[..., tall - 1 - i :, wide - 1 - j :][..., :tall, :wide] += projector[..., i, j].permute(0, 3, 1, 2)
    down, across = (_waves(side, reach) for side, reach in zip(size, (tall, wide), strict=True))
    taper = torch.outer(*(torch.hann_window(side + 2, periodic=False)[1:-1] for side in block.shape[1:]))
    padded = block.new_zeros(kspace.shape)
    padded[:, window[0], window[1]] = block * taper
    # Starting from the blurred coil images also hands their phase to the maps, leaving a nearly real image.
    maps = to_image(padded, centred=True).permute(1, 2, 0).to(torch.complex64)
    along_rows = torch.einsum("abij,wj->iwab", taps / (tall * wide), across).to(maps)
    for rows_of_pixels, waves in zip(maps.split(16), down.to(maps).split(16), strict=True):
        matrices, vectors = torch.einsum("hi,iwab->hwab", waves, along_rows), rows_of_pixels[..., None]
        for _ in range(6):
            for _ in range(5):  # eigenvalues are at most 1, and so few steps cannot underflow
                vectors = matrices @ vectors
            vectors = vectors / torch.view_as_real(vectors).abs().amax((2, 4), keepdim=True)[..., 0].clamp_min(1e-30)
        rows_of_pixels.copy_(vectors[..., 0])
    exact = maps.permute(2, 0, 1).to(torch.complex128, memory_format=torch.contiguous_format)
    return exact / torch.linalg.vector_norm(exact, dim=0).clamp_min(1e-300)


def _waves(side: int, reach: int) -> Tensor:
    positions, offsets = torch.arange(side) - side // 2, torch.arange(1 - reach, reach)
    return torch.exp(2j * math.pi / side * torch.outer(positions, offsets).double())


def _calibration_window(mask: Tensor) -> list[slice]:
    """A fully sampled rectangle around DC, grown one side at a time."""
    window = [slice(side // 2, side // 2 + 1) for side in mask.shape]
    for _ in range(CALIBRATION):
        for axis, (before, after) in itertools.product((0, 1), ((1, 0), (0, 1))):
            start, stop = window[axis].start - before, window[axis].stop + after
            grown = [slice(start, stop) if other == axis else part for other, part in enumerate(window)]
            if start >= 0 and stop <= mask.shape[axis] and stop - start <= CALIBRATION and mask[*grown].all():
                window = grown
    sides = [part.stop - part.start for part in window]
    if min(sides) < KERNEL:
        raise InputError(
            f"only {times(sides)} points around DC are fully sampled, too few to estimate coil maps; "
            f"sample at least {KERNEL}x{KERNEL} there, give maps, or use blind_mri"
        )
    return window


def simulated(count: int, size: Shape) -> Tensor:
    """Coils on a ring around the image, with unit root sum of squares."""
    require_memory((count, *size), 16, "the operator")
    rows, columns = (torch.linspace(-1, 1, side, dtype=torch.float64) for side in size)
    centres = 1.6 * torch.exp(2j * math.pi * torch.arange(count).double() / count)
    maps = 1 / (columns + 1j * rows[:, None] - centres[:, None, None])
    return maps / torch.linalg.vector_norm(maps, dim=0)


def whitening(noise: Tensor, coils: int) -> Tensor:
    """The matrix that makes the coils' noise white, at its mean power. Pruessmann et al. 2001."""
    if coils not in noise.shape or noise.numel() < 2 * coils**2:
        raise InputError(
            f"the noise scan is {times(noise.shape)}; it needs a dimension of {coils} coils and "
            f"at least {2 * coils} samples of each"
        )
    samples = noise.movedim(noise.shape.index(coils), 0).flatten(1).to(torch.complex128)
    covariance = torch.atleast_2d(torch.cov(samples))
    values, vectors = torch.linalg.eigh(covariance)
    if not values[0] > 1e-10 * values[-1]:
        raise InputError("the noise scan has a silent or a duplicated coil, so it cannot whiten; remove that coil")
    return (vectors * (values.mean() / values).sqrt()) @ vectors.mH
