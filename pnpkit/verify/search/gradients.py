"""Searches that use the prior's gradients. They only propose: a wrong gradient gives a poor pair."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.derivatives import pulled_back
from ...core.krylov import lanczos
from ...core.tensors import flat, norm, unflat
from .pairs import Pair, Stretch, best

NO_GRADIENT = (RuntimeError, TypeError, ValueError, IndexError)
"""The ways in which a prior may fail to have one."""


def jacobian_norm(
    function: Callable[[Tensor], Tensor], x: Tensor, start: Tensor, steps: int = 40, tol: float = 8e-4
) -> tuple[Tensor, Tensor]:
    """The Jacobian's largest singular value at each image of x, and its right vector. Linearises once."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        output = function(x)
        cotangent = torch.zeros_like(output, requires_grad=True)
        pulled = pulled_back(output, x, cotangent, create_graph=True)

    def gram(v: Tensor) -> Tensor:
        return pulled_back(output, x, pulled_back(pulled, cotangent, v, retain_graph=True), retain_graph=True)

    square, direction = lanczos(gram, start, steps, tol)
    return square.clamp_min(0).sqrt(), direction


@dataclass(frozen=True)
class Adam:
    """The moments of Kingma and Ba 2015, for rows of real numbers. torch's own takes most of a second to import."""

    mean: Tensor
    square: Tensor
    decays: tuple[float, float]
    steps: int = 0

    @classmethod
    def at_rest(cls, like: Tensor, decays: tuple[float, float]) -> "Adam":
        return cls(torch.zeros_like(like), torch.zeros_like(like), decays)

    def after(self, gradient: Tensor) -> "Adam":
        mean, square = self.mean.lerp(gradient, 1 - self.decays[0]), self.square.lerp(gradient**2, 1 - self.decays[1])
        return Adam(mean, square, self.decays, self.steps + 1)

    def alone(self, row: int) -> "Adam":
        return replace(self, mean=self.mean[[row]], square=self.square[[row]])

    @property
    def direction(self) -> Tensor:
        """Uphill, with entries of about 1."""
        first, second = (1 - decay**self.steps for decay in self.decays)
        return self.mean / first / ((self.square / second).sqrt() + 1e-18)


def ascend(stretch: Stretch, pair: Pair, steps: int, pace: float) -> Pair:
    """Adam on the log of the ratio, moving x by about `pace` a step. The best pair met."""
    # In units of `pace`, so that Adam's squared gradients stay in range whatever the data's units.
    rows = flat(torch.cat([pair.x, pair.z - pair.x])) / pace
    rates = rows.new_tensor([[1.0], [1.5 * float(rows[1].square().mean().sqrt())]])
    adam, found = Adam.at_rest(rows, (0.9, 0.99)), pair
    for done in range(steps):
        with torch.enable_grad():
            start, gap = rows.requires_grad_().chunk(2)
            ends = unflat(pace * torch.cat([start, start + gap]), pair.x)
            (x, z), (at_x, at_z) = ends.chunk(2), stretch(ends).chunk(2)
            (gradient,) = torch.autograd.grad((norm(at_x - at_z) / norm(x - z)).log(), rows)
        found = best([found, stretch.pair(x.detach(), z.detach(), at_x.detach(), at_z.detach())])
        if not gradient.isfinite().all():
            break
        adam = adam.after(gradient)
        rows = rows.detach() + math.cos(math.pi / 2 * (done + 1) / (steps + 1)) * rates * adam.direction
    return found
