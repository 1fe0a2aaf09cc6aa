"""The joint steps of `blind_mri`, on the middle of k-space.

Maps that are fitted to a denoised image z take up the detail that z has lost. So the image may move too: a sweep
minimises |y - Ax|^2 / nu^2 + |x - z|^2 / v over x and the maps together. In the maps, that is the misfit
(y - Az)' (nu^2 I + v AA')^-1 (y - Az). The denoiser then gives the next z.
"""

import math

import torch
from torch import Tensor

from ...core.fidelity import Blocks
from ...core.joint import JointSteps, TurningDenoiser
from ...core.problem import Problem
from ...core.solver import State
from ...core.tensors import noise_like
from .coil_fit import CentralKSpace, root_sum_of_squares, unit_maps

SIDE, STEPS = 64, 10
"""The side of the middle, and the steps of conjugate gradients in a sweep."""
SWEEPS, LEVELS = (16, 60), ((0.4, 0.1), (0.8, 0.12))
"""With enough central lines and without: the sweeps, and the denoiser's first and last level over the image's RMS.
A strong denoiser takes ghosts away, and the maps then follow."""
SWEEPS_FROM_A_GUESS = 40
LEAST_NOISE = 0.01
"""What smooth maps cannot explain, as a share of that RMS."""
LOST, DITHER, SEED = 0.2, 0.5, 4 << 20
"""v over the square of that level, and the noise that is added to the denoiser's input, over the level."""
SPECTRA, SPREADS = ((7.0, 7.0), (5.0, 6.0)), (0.07, 0.02)
"""The maps' prior in those two cases: the knee and the power of its Sobolev norm, and the usual weight of a slow
cosine. Where the data decide the maps, a strong prior would only bend them."""


class CoilSteps(JointSteps):
    def __init__(
        self, middle: CentralKSpace, is_bare: bool, noise: float, sweeps: int, denoise: TurningDenoiser
    ) -> None:
        super().__init__(sweeps, denoise)
        self.middle, self.noise = middle, math.hypot(noise / (middle.unit or 1.0), LEAST_NOISE)
        self.levels = LEVELS[is_bare]
        self.roughness = (self.noise / SPREADS[is_bare]) ** 2 * middle.roughness(*SPECTRA[is_bare])

    def init(self, problem: Problem, start: Blocks) -> State:
        x = self.middle.coarse(start["x"][0]) if self.middle.unit else start["x"][0]
        return {"x": x, "denoised": x, "weights": self.middle.weights_of(start["coils"])}

    def step(self, problem: Problem, state: State) -> State:
        if not self.middle.unit or self.is_over:
            return state
        sigma, (weights, x, z) = self.falling(*self.levels), (state[name][0] for name in ("weights", "x", "denoised"))
        pull, gain = (self.noise / sigma) ** 2 / LOST, 1 / self._size(weights)
        weights, x = self.middle.newton(weights, x, z, (lambda v: pull * v, pull), self.roughness, gain, STEPS)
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
