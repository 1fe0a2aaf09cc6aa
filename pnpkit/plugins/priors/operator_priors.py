"""Learned priors for the unknowns of an operator."""

import math
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.joint import JointPrior, JointSteps, TurningDenoiser
from ...core.prior import Prior
from ...core.problem import Problem
from ...core.tensors import Constant, Shape
from ...registry import BuildContext
from ..networks import BUNDLED
from ..operators import coil_steps, kernel_steps
from ..operators.blind_blur import BlindConvolution
from ..operators.blind_mri import BlindFourier
from ..operators.coil_fit import CentralKSpace
from ..operators.coil_search import has_a_bare_centre
from .learned import Frozen, frozen, rough_form
from .linear import dct_rows

COIL_SIDE = 48
"""The size that maps were simulated at."""


class KernelPrior(JointPrior):
    """As a map, it denoises and takes the nearest non-negative kernel that sums to 1."""

    per_image = True

    def __init__(self, network: Frozen, sigma: float, noise: float, of_images: TurningDenoiser) -> None:
        self.network, self.sigma, self.noise, self.of_images = network, sigma, noise, of_images

    def denoise(self, x: Tensor) -> Tensor:
        return onto_simplex(self.network(x, self.sigma))

    def sweeps(self, problem: Problem) -> int:
        return kernel_steps.SWEEPS

    def joint_steps(self, problem: Problem, sweeps: int) -> JointSteps:
        def denoise(kernel: Tensor, level: Tensor) -> Tensor:
            return self.network(kernel[None, None], float(level))[0, 0]

        assert isinstance(problem.operator, BlindConvolution)
        first, is_guessed = problem.fidelity.start()["kernel"][0, 0], problem.operator.given is not None
        is_circular = problem.operator.padding == "circular"
        return kernel_steps.KernelSteps(
            problem.y, first, is_guessed, is_circular, self.noise, sweeps, self.of_images, denoise
        )


def onto_simplex(x: Tensor) -> Tensor:
    """Held et al. 1974."""
    ranked = x.flatten(1).sort(descending=True).values
    shifts = (ranked.cumsum(1) - 1) / torch.arange(1, ranked.shape[1] + 1, device=x.device)
    return (x - shifts.amax(1).view(-1, 1, 1, 1)).clamp_min(0)


class CoilPrior(JointPrior):
    """Maps are sums of a few cosines. Free in every pixel, they would soak up the aliasing.

    As a map, it keeps those cosines and denoises them.
    """

    per_image = takes_complex = True

    def __init__(
        self, network: Frozen, sigma: float, noise: float, of_images: TurningDenoiser, size: Shape, cosines: int
    ) -> None:
        self.network, self.sigma, self.noise, self.of_images = network, sigma, noise, of_images
        self.cosines = cosines
        self.fine = [Constant(_cosines(min(cosines, side), side)) for side in size]
        self.coarse = [Constant(_cosines(min(cosines, side), COIL_SIDE)) for side in size]

    def denoise(self, x: Tensor) -> Tensor:
        planes = _planes(x)
        fine, coarse = ([waves.like(planes) for waves in grid] for grid in (self.fine, self.coarse))
        planes = _resampled(self.network(_resampled(planes, fine, coarse), self.sigma), coarse, fine)
        return torch.complex(*planes.chunk(2, dim=1)) if x.is_complex() else planes

    def sweeps(self, problem: Problem) -> int:
        return _effort(problem).sweeps

    def joint_steps(self, problem: Problem, sweeps: int) -> JointSteps:
        effort = _effort(problem)
        middle = CentralKSpace(problem.y[0], *_sampling(problem), effort.side, self.cosines)
        return coil_steps.CoilSteps(middle, effort, self.noise, sweeps, self.of_images)


def _sampling(problem: Problem) -> tuple[Tensor, bool]:
    assert isinstance(problem.operator, BlindFourier)
    return problem.operator.sampling.mask.value, problem.operator.centred


def _effort(problem: Problem) -> coil_steps.Effort:
    assert isinstance(problem.operator, BlindFourier)
    if has_a_bare_centre(*_sampling(problem)):
        return coil_steps.WITH_A_BARE_CENTRE
    return coil_steps.POLISH if problem.operator.given is None else coil_steps.FROM_A_GUESS


def _planes(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag], dim=1) if x.is_complex() else x


def _cosines(count: int, side: int) -> Tensor:
    """Rows with a mean square of 1."""
    waves = dct_rows(count, side)
    return waves / waves.square().mean(1, keepdim=True).sqrt()


def _resampled(x: Tensor, source: list[Tensor], target: list[Tensor]) -> Tensor:
    return target[0].T @ (source[0] @ x @ source[1].T / x[0, 0].numel()) @ target[1]


def kernel_prior(ctx: BuildContext, file: Path, sigma: float | Literal["auto"]) -> Prior:
    start, conditions = _start(ctx, "kernel"), ctx.conditions()
    if start.is_complex():
        raise InputError("learned_kernel takes real kernels only; choose another prior for this block")
    sigma = max(conditions.noise, 0.01 * conditions.contrast) if sigma == "auto" else sigma
    return KernelPrior(frozen(ctx, file), sigma, _noise(ctx), _of_images(ctx))


def coil_prior(ctx: BuildContext, file: Path, sigma: float | Literal["auto"], cosines: int) -> Prior:
    size = _start(ctx, "coils").shape[2:]
    sigma = 0.05 * ctx.conditions().contrast if sigma == "auto" else sigma
    return CoilPrior(frozen(ctx, file), sigma, _noise(ctx), _of_images(ctx), size, cosines)


def _noise(ctx: BuildContext) -> float:
    """On each real number of the measurements."""
    return ctx.conditions().noise * math.sqrt(ctx.conditions().largest_eigenvalue)


def _of_images(ctx: BuildContext) -> TurningDenoiser:
    """The joint steps read the blur off what a denoiser does, so they always use the one that they were made for."""
    exact = frozen(ctx, BUNDLED["learned"])
    network = rough_form(ctx, exact) or exact

    def denoise(planes: Tensor, sigma: float, turns: int) -> Tensor:
        return network(planes[:, None].rot90(turns, (2, 3)), sigma)[:, 0].rot90(-turns, (1, 2))

    return denoise


def _start(ctx: BuildContext, block: str) -> Tensor:
    if (start := ctx.conditions().start) is None:
        raise InputError(f"learned_{block} is for a block of a blind operator; name it as prior: {{{block}: ...}}")
    return start
