"""Least squares over the images that are nowhere below `Fidelity.least`.

A microscope passes almost nothing of the frequencies along its axis. What restores them is that the dark parts of the
specimen cannot be darker still.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, pad

from .fidelity import Blocks, Fidelity, FidelityWrapper
from .structure import Curvature
from .tensors import each, flat, norm, ratio

STEPS = 30
"""For each rough proximal step. Their effect grows with the square of their number."""
RELAXATION = 1.8
"""How far such a step goes, as a multiple of the way to the prox: the over-relaxation of ADMM."""
EVENNESS = 0.2
"""The share of the mean brightness that each voxel's step is made for at least, so that a dark one can light up."""


def bounded_step(fidelity: Fidelity, guess: Tensor, z: Tensor, gamma: float, steps: int = STEPS) -> Tensor:
    """From `guess` towards the minimum of |x - z|^2 / 2 + gamma g(x) above the floor.

    These are accelerated projected gradient steps.
    """
    operator, least, signal = fidelity.operator, fidelity.least, fidelity.signal
    assert least is not None
    x = ahead = guess.clamp_min(least)
    weights = gamma * fidelity.precisions(x)
    lengths = _step_lengths(fidelity, x - least, weights)
    for k in range(steps):
        slope = operator.A_adjoint(weights * (operator.A(ahead) - signal)) + ahead - z
        x, ahead = torch.addcmul(ahead, lengths, slope, value=-1).clamp_min(least), x
        ahead = ahead.lerp(x, 1 + k / (k + 3))
    return x


def _step_lengths(fidelity: Fidelity, brightness: Tensor, weights: Tensor | float) -> Tensor:
    """As in Richardson-Lucy, they grow with the brightness p: if A >= 0, the diagonal A'WAp / p lies above A'WA."""
    operator = fidelity.operator
    if isinstance(fidelity, Floored) and fidelity.largest_eigenvalue:
        return 1 / (1 + fidelity.largest_eigenvalue * torch.as_tensor(weights).max().to(brightness))
    p = ratio(brightness, each(flat(brightness).mean(1), brightness)) + EVENNESS
    return 1 / (1 + operator.A_adjoint(weights * operator.A(p)).clamp_min(0) / p)


@dataclass(frozen=True)
class Sparsity:
    """A penalty of strength log(knee + brightness) on each voxel's neighbourhood.

    It is steepest in the dark, so it gathers haze into the objects. Candes, Wakin and Boyd 2008.
    """

    strength: float
    knee: float

    def slope(self, brightness: Tensor) -> Tensor:
        around = avg_pool3d(pad(brightness, (1,) * 6, mode="replicate"), 3, 1)
        return self.strength / (self.knee + around.clamp_min(0))


class Floored(FidelityWrapper):
    """g plus `weight` / 2 times the squared depth below the floor, which is convex and smooth if g is.

    A run with rough proximal steps keeps to the floor exactly, and those steps also have the penalty `sparsity`.
    """

    least: float
    sparsity: Sparsity | None = None

    def __init__(self, inner: Fidelity, weight: float, largest_eigenvalue: float | None = None) -> None:
        """`largest_eigenvalue` is given for an operator with negative entries, whose steps it must then bound."""
        super().__init__(inner)
        self.weight, self.largest_eigenvalue = weight, largest_eigenvalue
        if inner.least_squares:
            self._prox_effort = 2.0

    def value(self, blocks: Blocks) -> Tensor:
        return self.inner.value(blocks) + self.weight * norm(self._below(blocks["x"])) ** 2 / 2

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.inner.gradient(blocks, block) + self.weight * self._below(blocks["x"])

    def smoothness(self, block: str) -> float:
        return self.inner.smoothness(block) + self.weight

    def structure(self) -> Curvature:
        of_inner: Curvature = self.inner.structure()  # type: ignore[attr-defined]
        return Curvature(of_inner.factor * self.smoothness("x") / self.inner.smoothness("x"))

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        if self.sparsity:
            # It acts on the light that is detected, or it would empty the voxels that the data barely hold.
            seen = self.operator.A_adjoint(torch.ones_like(self.y))
            z = z - gamma * (seen / seen.max()) * self.sparsity.slope(guess - self.least)
        return guess.lerp(bounded_step(self, guess, z, gamma), RELAXATION)

    def _below(self, x: Tensor) -> Tensor:
        return (x - self.least).clamp_max(0)


def is_floored_least_squares(fidelity: Fidelity) -> bool:
    return type(fidelity) is Floored and fidelity.inner.least_squares
