"""The data term."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor

from .conditioning import Conditioning
from .operator import Operator
from .operator_tools import largest_eigenvalue

Blocks = Mapping[str, Tensor]
"""The unknowns by name. An ordinary problem has the one block "x"."""


class Fidelity(ABC):
    """The data term g, for a batch of measurements y."""

    least_squares: bool = False
    """Whether g(x) = |y - Ax|^2 / 2, which most of the theory assumes."""
    gaussian: bool = False
    """Whether g is a sum of squares that is quadratic in "x", as it is for blind problems too."""

    is_like_squares: bool = False
    """Whether g is near a sum of squares around its minimum, so that linear estimates and long steps serve."""
    least: float | None = None
    """For a microscope stack, the value that the image is nowhere below."""
    conditioning: Conditioning | None = None
    """For an ill-conditioned operator. Its typical eigenvalue then takes the place of lambda in `curvature`."""

    _prox_effort = 0.8
    """At 2, the steps of `prox` reach its answer to rounding."""

    def __init__(self, operator: Operator, y: Tensor) -> None:
        self.operator, self.y = operator, y

    @property
    def signal(self) -> Tensor:
        """The part of y that Ax is to explain."""
        return self.y

    def expected(self, blocks: Blocks) -> Tensor:
        """The signal that these blocks would give."""
        return self.operator.A(blocks["x"])

    @abstractmethod
    def value(self, blocks: Blocks) -> Tensor:
        """The value of g, as one number for each image."""

    @abstractmethod
    def smoothness(self, block: str) -> float:
        """The Lipschitz constant of the gradient in one block."""

    @abstractmethod
    def start(self) -> Blocks:
        """The first estimate of each block."""

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        """The gradient of g in one block, by autograd unless it is overridden."""
        with torch.enable_grad():
            point = blocks[block].detach().requires_grad_()
            return torch.autograd.grad(self.value({**blocks, block: point}).sum(), point)[0]

    def smoothness_at(self, blocks: Blocks, block: str) -> float:
        """The constant of `smoothness`, with the other blocks at these values."""
        return self.smoothness(block)

    def curvature(self, block: str) -> float:
        """A typical curvature, which sets the step of solvers that need no bound on it."""
        return self.smoothness(block)

    def mean_curvature(self) -> float:
        """The typical curvature in the image, for these very measurements."""
        return self.curvature("x")

    def precisions(self, x: Tensor) -> Tensor | float:
        """The weights w for which g is, near x, like the sum of w (Ax - signal)^2 / 2."""
        return 1.0

    def feasible(self, x: Tensor) -> Tensor:
        """The nearest image that the noise model allows."""
        return x

    def finished(self, x: Tensor) -> Tensor:
        """The answer of a run that seeks no fixed point, made to obey what the noise model knows for certain."""
        return x if self.least is None else x.clamp_min(self.least)

    def prox(self, z: Tensor, gamma: float) -> Tensor:
        """argmin of |x - z|^2 / 2 + gamma g(x), for a convex g, over the feasible x. Nesterov 2004, scheme 2.2.11."""
        root = math.sqrt(1 + gamma * self.smoothness("x"))
        x = ahead = z
        # A fixed number of steps, so that the result is a continuous function of z.
        for _ in range(math.ceil(root * self._prox_effort * -math.log(torch.finfo(z.dtype).eps))):
            x, before = self.feasible(ahead - (ahead - z + gamma * self.gradient({"x": ahead}, "x")) / root**2), x
            ahead = x + (root - 1) / (root + 1) * (x - before)
        return x

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        """The prox, or a cheaper step towards it from `guess`."""
        return self.prox(z, gamma)

    def with_data(self, y: Tensor) -> Self:
        """The same term for other measurements, keeping what is known about the operator."""
        other = copy.copy(self)
        other.y = y
        return other


class FidelityWrapper(Fidelity):
    """Another data term with something added to it. What that does not change is passed on."""

    def __init__(self, inner: Fidelity) -> None:
        super().__init__(inner.operator, inner.y)
        self.inner, self.least, self.conditioning = inner, inner.least, inner.conditioning
        self.gaussian, self.is_like_squares = inner.gaussian, inner.is_like_squares

    @property
    def signal(self) -> Tensor:
        return self.inner.signal

    def smoothness(self, block: str) -> float:
        return self.inner.smoothness(block)

    def curvature(self, block: str) -> float:
        return self.inner.curvature(block)

    def mean_curvature(self) -> float:
        return self.inner.mean_curvature()

    def precisions(self, x: Tensor) -> Tensor | float:
        return self.inner.precisions(x)

    def feasible(self, x: Tensor) -> Tensor:
        return self.inner.feasible(x)

    def finished(self, x: Tensor) -> Tensor:
        return self.inner.finished(x)

    def start(self) -> Blocks:
        return self.inner.start()

    def with_data(self, y: Tensor) -> Self:
        other = super().with_data(y)
        other.inner = self.inner.with_data(y)
        return other


def working_eigenvalue(fidelity: Fidelity, like: Tensor) -> float:
    """The eigenvalue of A'A that strengths and steps refer to: lambda, or the typical one if it is far from that."""
    if fidelity.conditioning:
        return fidelity.conditioning.typical
    if isinstance(fidelity, FidelityWrapper):
        return working_eigenvalue(fidelity.inner, like)
    return fidelity.smoothness("x") if fidelity.gaussian else largest_eigenvalue(fidelity.operator, like)
