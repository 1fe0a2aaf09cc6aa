"""What a network is asked to do: each task turns clean images into a loss and a result."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..core.descent import Minimiser
from ..core.errors import InputError
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.solver import Solver, State
from ..core.tensors import each, flat, noise_like
from ..experiment.context import Context
from ..plugins.complex_images import ComplexPrior
from ..plugins.fidelities.least_squares import LeastSquares
from ..plugins.networks.network import Denoiser
from ..solvers.acceleration import nesterov_weights
from .model import DenoiseTask, UnrollTask


def squared(error: Tensor) -> Tensor:
    return flat(error).square().mean(1)


@dataclass(frozen=True)
class Guide:
    """The denoiser of a teacher, and its share of the target."""

    denoise: Denoiser
    share: float


class Denoising:
    validation_side = 256

    def __init__(self, config: DenoiseTask, guide: Guide | None = None) -> None:
        self.guide = guide
        self.low, self.high = sorted(config.sigma)
        self.sigma = self.low if self.low == self.high else None
        self.levels = sorted(
            {self.low, ((self.low**0.5 + self.high**0.5) / 2) ** 2 if not self.sigma else self.low, self.high}
        )

    def loss(self, denoise: Denoiser, clean: Tensor, random: np.random.Generator) -> Tensor:
        # One level from each stratum of the square root's range, so that every batch spans it.
        shares = (np.arange(len(clean)) + random.random(len(clean))) / len(clean)
        sigma = torch.tensor((self.low**0.5 + shares * (self.high**0.5 - self.low**0.5)) ** 2).to(clean)
        noisy = _noisy(clean, sigma, int(random.integers(2**62)))
        target = clean.lerp(self.guide.denoise(noisy, sigma), self.guide.share) if self.guide else clean
        error = squared(denoise(noisy, sigma) - target)
        # The least possible error grows about like sigma^1.3, so this weighs all levels alike.
        return (error / sigma**1.3).mean()

    def errors(self, denoise: Denoiser, clean: Tensor, seed: int) -> Iterator[tuple[str, Tensor]]:
        for sigma in self.levels:
            level = clean.new_full((1,), sigma)
            yield f"sigma {sigma:.3g}", squared(denoise(_noisy(clean, level, seed), level) - clean)


def _noisy(clean: Tensor, sigma: Tensor, seed: int) -> Tensor:
    return clean + each(sigma, clean) * noise_like(clean, seed)


class _Trainee(Prior):
    per_image = True

    def __init__(self, network: Denoiser, sigma: float) -> None:
        self.network, self.sigma = network, sigma

    def denoise(self, x: Tensor) -> Tensor:
        return self.network(x, x.new_full((len(x),), self.sigma))


class Unrolling:
    def __init__(self, config: UnrollTask, context: Context) -> None:
        self.config, self.sigma, self.validation_side = config, config.sigma, context.shape[-1]
        self.operator = context.operator(config.operator)
        if self.operator.is_blind:
            raise InputError("unrolling needs a known operator; use blur or parallel_mri")
        self.dtype = context.dtype.to_complex() if self.operator.complex_images else context.dtype
        blank = torch.zeros(1, *context.shape, dtype=self.dtype, device=context.device)
        self.fidelity = LeastSquares(self.operator, self.operator.A(blank))
        self.solver = config.solver.build(replace(context, complex_images=self.operator.complex_images))
        if isinstance(self.solver, Minimiser):
            raise InputError("a line search cannot be unrolled; use the task stationary, or another solver")

    def loss(self, denoise: Denoiser, clean: Tensor, random: np.random.Generator) -> Tensor:
        """Eqs. 13-14, with x - D(x) for the x - D(z) of eq. 14, which eq. 10 makes zero."""
        problem = self._problem(denoise, clean, int(random.integers(2**62)))
        late = unroll(problem, self.solver, self.config.iterations, self.config.late)
        loss = squared(late[-1] - clean)
        if self.config.smoothness:
            loss = loss + self.config.smoothness * sum(squared(problem.R(x)) for x in late)
        # Relative to its own size, so that the few hardest crops do not decide the direction.
        return loss.clamp_min(1e-12).log().mean()

    def errors(self, denoise: Denoiser, clean: Tensor, seed: int) -> Iterator[tuple[str, Tensor]]:
        (x,) = unroll(self._problem(denoise, clean, seed), self.solver, self.config.iterations, 1)
        yield f"{self.config.iterations} iterations", (x - clean).abs().square().mean((1, 2, 3))

    def _problem(self, denoise: Denoiser, clean: Tensor, seed: int) -> Problem:
        y = self.operator.A(clean.to(self.dtype))
        y = y + self.config.noise * self.operator.measured(noise_like(y, seed))
        prior = _Trainee(denoise, self.config.sigma)
        return Problem(self.fidelity.with_data(y), {"x": ComplexPrior(prior) if self.dtype.is_complex else prior})


def unroll(problem: Problem, solver: Solver, iterations: int, late: int) -> list[Tensor]:
    """The last `late` of N iterates of the solver's step with Nesterov's momentum: Liu et al. 2021, eqs. 9-12.

    Only the states between stretches of sqrt(N) steps are kept, and the backward pass runs each stretch again.
    """

    def stretch(point: State, last: State, weights: Sequence[float], keep: int) -> tuple[State, State, list[Tensor]]:
        images = []
        for weight in weights:
            before, last = last, solver.step(problem, point)
            point = {name: last[name] + weight * (last[name] - before[name]) for name in last}
            images.append(last["x"])
        return point, last, images[max(0, len(images) - keep) :] if keep > 0 else []

    point = last = solver.init(problem, problem.fidelity.start())
    weights, length, kept = list(itertools.islice(nesterov_weights(), iterations)), math.isqrt(iterations), []
    for first in range(0, iterations, length):
        keep = late - max(0, iterations - first - length)
        point, last, images = checkpoint(
            stretch, point, last, weights[first : first + length], keep, use_reentrant=False
        )
        kept += images
    return kept
