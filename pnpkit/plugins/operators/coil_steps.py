"""The joint steps of `blind_mri`, on the middle of k-space.

Maps that are fitted to a denoised image z take up the detail that z has lost. So the image may move too: a sweep
minimises |y - Ax|^2 / nu^2 + |x - z|^2 / v over x and the maps together. In the maps, that is the misfit
(y - Az)' (nu^2 I + v AA')^-1 (y - Az). The denoiser then gives the next z.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...core.fidelity import Blocks
from ...core.joint import JointSteps, TurningDenoiser
from ...core.problem import Problem
from ...core.solver import State
from ...core.tensors import noise_like
from .coil_fit import CentralKSpace, root_sum_of_squares, unit_maps


@dataclass(frozen=True)
class Effort:
    side: int
    """Of the middle of k-space."""
    sweeps: int
    steps: int
    """Of conjugate gradients, in each sweep."""
    levels: tuple[float, float]
    """The denoiser's first and last, over the image's RMS. A strong one takes ghosts away, and the maps then follow."""


POLISH, FROM_A_GUESS = Effort(64, 8, 20, (0.3, 0.08)), Effort(64, 32, 20, (0.4, 0.08))
WITH_A_BARE_CENTRE = Effort(80, 48, 25, (0.9, 0.08))
LEAST_NOISE = 0.01
"""What smooth maps cannot explain, as a share of the image's RMS."""
LOST, DITHER, SEED = 0.4, 0.5, 4 << 20
"""v over the square of the denoiser's level, and the noise that is added to its input, over that level."""
SPECTRUM, SPREAD = (7.0, 9.0), 0.015
"""The maps' prior: the knee and the power of its Sobolev norm, and the usual weight of a slow cosine."""


class CoilSteps(JointSteps):
    def __init__(
        self, middle: CentralKSpace, effort: Effort, noise: float, sweeps: int, denoise: TurningDenoiser
    ) -> None:
        super().__init__(sweeps, denoise)
        self.middle, self.effort, self.noise = middle, effort, math.hypot(noise / (middle.unit or 1.0), LEAST_NOISE)
        self.roughness = (self.noise / SPREAD) ** 2 * middle.roughness(*SPECTRUM)

    def init(self, problem: Problem, start: Blocks) -> State:
        x = self.middle.coarse(start["x"][0]) if self.middle.unit else start["x"][0]
        return {"x": x, "denoised": x, "weights": self.middle.weights_of(start["coils"])}

    def step(self, problem: Problem, state: State) -> State:
        if not self.middle.unit or self.is_over:
            return state
        sigma, steps = self.falling(*self.effort.levels), self.effort.steps
        weights, x, z = (state[name][0] for name in ("weights", "x", "denoised"))
        pull, gain = (self.noise / sigma) ** 2 / LOST, 1 / self._size(weights)
        weights, x = self.middle.newton(weights, x, z, (lambda v: pull * v, pull), self.roughness, gain, steps)
        x = x * gain * self._size(weights)
        parts = torch.stack([x.real, x.imag])
        z = torch.complex(*self.denoised(problem, parts + DITHER * sigma * noise_like(parts, SEED + self.sweep), sigma))
        return {"x": x[None], "denoised": z[None], "weights": weights[None]}

    def result(self, state: State, start: Blocks) -> tuple[Blocks, str | None]:
        if not self.middle.unit:
            return start, None
        maps = unit_maps(self.middle.full_maps(state["weights"][0]))
        return {"x": self.middle.fine(state["denoised"][0])[None, None], "coils": maps[None]}, None

    def _size(self, weights: Tensor) -> Tensor:
        return root_sum_of_squares(self.middle.maps(weights)).clamp_min(1e-3)
