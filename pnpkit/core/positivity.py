"""Least squares over the images that are nowhere below `Fidelity.least`, for an operator with no negative entry.

A microscope passes almost nothing of the frequencies along its axis. What restores them is that the dark parts of the
specimen cannot be darker still.
"""

import torch
from torch import Tensor

from .fidelity import Blocks, Fidelity
from .tensors import each, flat, norm, ratio

STEPS = 16
"""For each proximal step of a schedule. They cost about as much as one call of the default prior."""
EVENNESS = 0.2
"""The share of the mean brightness that each voxel's step is made for at least, so that a dark one can light up."""
STIFFNESS = 10.0
"""For a descent: the curvature of the objective below the floor. That of an energy is about 1."""


def bounded_step(fidelity: Fidelity, guess: Tensor, z: Tensor, gamma: float, steps: int = STEPS) -> Tensor:
    """From `guess` towards the minimum of |x - z|^2 / 2 + gamma g(x) above the floor.

    These are accelerated projected gradient steps. As in Richardson-Lucy, a voxel's step grows with its brightness p:
    the diagonal A'WAp / p lies above A'WA for any p > 0.
    """
    operator, least, signal = fidelity.operator, fidelity.least, fidelity.signal
    assert least is not None
    x = ahead = guess.clamp_min(least)
    weights = gamma * fidelity.precisions(x)
    brightness = ratio(x - least, each(flat(x - least).mean(1), x)) + EVENNESS
    lengths = 1 / (1 + operator.A_adjoint(weights * operator.A(brightness)).clamp_min(0) / brightness)
    del brightness
    for k in range(steps):
        slope = operator.A_adjoint(weights * (operator.A(ahead) - signal)) + ahead - z
        x, ahead = torch.addcmul(ahead, lengths, slope, value=-1).clamp_min(least), x
        ahead = ahead.lerp(x, 1 + k / (k + 3))
    return x


class Floored(Fidelity):
    """g plus `weight` / 2 times the squared depth below the floor: positivity for a solver that needs a smooth g."""

    def __init__(self, inner: Fidelity, weight: float) -> None:
        super().__init__(inner.operator, inner.y)
        self.inner, self.weight, self.least = inner, weight, inner.least
        self.gaussian, self.is_like_squares = inner.gaussian, inner.is_like_squares
        self.conditioning = inner.conditioning

    @property
    def signal(self) -> Tensor:
        return self.inner.signal

    def value(self, blocks: Blocks) -> Tensor:
        return self.inner.value(blocks) + self.weight * norm(self._below(blocks["x"])) ** 2 / 2

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.inner.gradient(blocks, block) + self.weight * self._below(blocks["x"])

    def smoothness(self, block: str) -> float:
        return self.inner.smoothness(block) + self.weight

    def curvature(self, block: str) -> float:
        return self.inner.curvature(block)

    def mean_curvature(self) -> float:
        return self.inner.mean_curvature()

    def precisions(self, x: Tensor) -> Tensor | float:
        return self.inner.precisions(x)

    def start(self) -> Blocks:
        return self.inner.start()

    def with_data(self, y: Tensor) -> "Floored":
        return Floored(self.inner.with_data(y), self.weight)

    def _below(self, x: Tensor) -> Tensor:
        return (x - (self.least or 0.0)).clamp_max(0)
