"""Learned priors for the unknowns of an operator."""

from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.prior import Prior
from ...core.tensors import Constant
from ...registry import BuildContext
from .learned import Frozen, frozen
from .linear import dct_rows

COIL_SIDE = 48
"""The size that maps were simulated at."""


class KernelPrior(Prior):
    """Pulls towards the first estimate, denoises, and takes the nearest non-negative kernel that sums to 1.

    Without the pull the kernel drifts towards no blur at all, since a denoised image is smoother than the truth.
    """

    per_image = True

    def __init__(self, network: Frozen, sigma: float, first: Tensor, pull: float) -> None:
        self.network, self.sigma, self.first, self.pull = network, sigma, Constant(first), pull

    def denoise(self, x: Tensor) -> Tensor:
        return onto_simplex(self.network(x.lerp(self.first.like(x), self.pull), self.sigma))


def onto_simplex(x: Tensor) -> Tensor:
    """Held et al. 1974."""
    ranked = x.flatten(1).sort(descending=True).values
    shifts = (ranked.cumsum(1) - 1) / torch.arange(1, ranked.shape[1] + 1, device=x.device)
    return (x - shifts.amax(1).view(-1, 1, 1, 1)).clamp_min(0)


class CoilPrior(Prior):
    """Denoises the maps' departure from their calibration, of which it keeps only the slowest cosines.

    Maps that are free in every pixel have more unknowns than there are data, and soak up the aliasing. Smoothing
    the whole maps instead would wear away what calibration found near the coils.
    """

    per_image = takes_complex = True

    def __init__(self, network: Frozen, sigma: float, calibrated: Tensor, frequencies: int) -> None:
        self.network, self.sigma = network, sigma
        self.calibrated = Constant(_planes(calibrated))
        counts = [min(frequencies, side) for side in calibrated.shape[2:]]
        self.fine = [Constant(_cosines(*both)) for both in zip(counts, calibrated.shape[2:], strict=True)]
        self.coarse = [Constant(_cosines(count, COIL_SIDE)) for count in counts]

    def denoise(self, x: Tensor) -> Tensor:
        planes = _planes(x)
        fine, coarse = ([waves.like(planes) for waves in grid] for grid in (self.fine, self.coarse))
        departure = _resampled(planes - self.calibrated.like(planes), fine, coarse)
        planes = self.calibrated.like(planes) + _resampled(self.network(departure, self.sigma), coarse, fine)
        return torch.complex(*planes.chunk(2, dim=1)) if x.is_complex() else planes


def _planes(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag], dim=1) if x.is_complex() else x


def _cosines(count: int, side: int) -> Tensor:
    """Rows with a mean square of 1."""
    waves = dct_rows(count, side)
    return waves / waves.square().mean(1, keepdim=True).sqrt()


def _resampled(x: Tensor, source: list[Tensor], target: list[Tensor]) -> Tensor:
    return target[0].T @ (source[0] @ x @ source[1].T / x[0, 0].numel()) @ target[1]


def kernel_prior(ctx: BuildContext, file: Path, sigma: float | Literal["auto"], pull: float) -> Prior:
    start, conditions = _start(ctx, "kernel"), ctx.conditions()
    if start.is_complex():
        raise InputError("learned_kernel takes real kernels only; choose another prior for this block")
    sigma = max(conditions.noise, 0.01 * conditions.contrast) if sigma == "auto" else sigma
    return KernelPrior(frozen(ctx, file), sigma, start, pull)


def coil_prior(ctx: BuildContext, file: Path, sigma: float | Literal["auto"], frequencies: int) -> Prior:
    sigma = 0.002 * ctx.conditions().contrast if sigma == "auto" else sigma
    return CoilPrior(frozen(ctx, file), sigma, _start(ctx, "coils"), frequencies)


def _start(ctx: BuildContext, block: str) -> Tensor:
    if (start := ctx.conditions().start) is None:
        raise InputError(f"learned_{block} is for a block of a blind operator; name it as prior: {{{block}: ...}}")
    return start
