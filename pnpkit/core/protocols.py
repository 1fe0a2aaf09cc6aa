"""The four things that a reconstruction is made of. Plugins subclass these.

Tensors are (batch, channel, height, width), real or complex. No call changes its object or its input.
"""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Self

import torch
from torch import Tensor

from .bounds import Bounds
from .structure import PriorStructure, Spectrum

if TYPE_CHECKING:
    from .problem import Problem

Blocks = Mapping[str, Tensor]
"""The unknowns by name. An ordinary problem has the one block "x"."""

State = Mapping[str, Tensor]
"""The blocks, and whatever else a solver carries from step to step. Every entry is batched."""


class Operator(ABC):
    """A linear measurement operator, built for one image shape."""

    sqnorm: float | None = None
    """A declared upper bound on lambda, the largest eigenvalue of A'A."""
    complex_images: bool = False
    exact_spectrum: bool = False
    """Whether the upper end of `structure()` is lambda itself, and not just a bound on it."""
    beyond_border: tuple[int, int] = (0, 0)
    """The rows and columns that the block "x" has beyond the image, where the measurements see past its border."""

    @abstractmethod
    def A(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def A_adjoint(self, y: Tensor) -> Tensor:
        """The adjoint for the real inner product Re <a, b>."""

    def gram(self, x: Tensor) -> Tensor:
        return self.A_adjoint(self.A(x))

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        """argmin of |x - z|^2 + gamma |Ax - y|^2 where it has a closed form, else None."""
        return None

    def measured(self, y: Tensor) -> Tensor:
        """`y` with zeros in any entries that only pad the measurements to a grid."""
        return y

    def prepare(self, y: Tensor) -> Tensor:
        """Measurements from a file, as `A` would give them."""
        return self.measured(y)

    def image(self, x: Tensor) -> Tensor:
        """The part of the block "x" that is the result, as a view."""
        rows, columns = self.beyond_border
        top, left = (margin // 2 for margin in self.beyond_border)
        return x[..., top : x.shape[-2] - rows + top, left : x.shape[-1] - columns + left]

    def structure(self) -> Spectrum | None:
        return None


class Regulariser(ABC):
    """A function whose proximal map is a prior: gamma h, in the notation of Gan et al. 2023."""

    @property
    @abstractmethod
    def smoothness(self) -> float:
        """The Lipschitz constant of the gradient, which is gamma M."""

    @abstractmethod
    def value(self, x: Tensor) -> Tensor:
        """One number per image."""

    def gradient(self, x: Tensor) -> Tensor:
        with torch.enable_grad():
            point = x.detach().requires_grad_()
            return torch.autograd.grad(self.value(point).sum(), point)[0]

    def relaxed(self, weight: float) -> Regulariser | None:
        """That of (1 - weight) I + weight D, where it is known."""
        return None


class Prior(ABC):
    """A denoiser D: a fixed map from images to images of the same shape."""

    bounds: Bounds = Bounds()
    regulariser: Regulariser | None = None
    """What D is the proximal map of, for an MMSE denoiser or any other that has a smooth one."""
    local: bool = False
    """Whether it takes any image size and acts on neighbourhoods, so that searches may use crops."""
    per_image: bool = False
    """Whether each output depends on its own input alone, so that images may share a batch."""
    takes_complex: bool = False
    """Whether it is given complex images whole, and not as their real and imaginary parts."""
    warm_up: Sequence[Prior] = ()
    """The priors of a run's first iterations, one for each."""
    averaged_share: float = 0.0
    """If above 0, the schedule is the whole run, whose answer is the mean of this last share of its iterates."""
    iterations: int | None = None
    """The length of a run, where the spec states none and more would not make a better picture."""
    gain: float | None = None
    """The step times lambda that this prior's strength was chosen for, where the solver leaves that to it."""

    @abstractmethod
    def denoise(self, x: Tensor) -> Tensor: ...

    def __call__(self, x: Tensor) -> Tensor:
        return self.denoise(x)

    def structure(self) -> PriorStructure | None:
        return None


class Fidelity(ABC):
    """The data term g, for a batch of measurements y."""

    least_squares: bool = False
    """Whether g(x) = |y - Ax|^2 / 2, which most of the theory assumes."""
    gaussian: bool = False
    """Whether g is a sum of squares that is quadratic in "x", as it is for blind problems too."""

    def __init__(self, operator: Operator, y: Tensor) -> None:
        self.operator, self.y = operator, y

    @abstractmethod
    def value(self, blocks: Blocks) -> Tensor:
        """g, one number per image."""

    @abstractmethod
    def smoothness(self, block: str) -> float:
        """The Lipschitz constant of the gradient in one block."""

    @abstractmethod
    def start(self) -> Blocks: ...

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        with torch.enable_grad():
            point = blocks[block].detach().requires_grad_()
            return torch.autograd.grad(self.value({**blocks, block: point}).sum(), point)[0]

    def smoothness_at(self, blocks: Blocks, block: str) -> float:
        """That constant with the other blocks where they are."""
        return self.smoothness(block)

    def curvature(self, block: str) -> float:
        """A typical curvature, which sets the step of solvers that need no bound on it."""
        return self.smoothness(block)

    def prox(self, z: Tensor, gamma: float) -> Tensor:
        """argmin of |x - z|^2 / 2 + gamma g(x), for a convex g. Nesterov 2004, scheme 2.2.11."""
        root = math.sqrt(1 + gamma * self.smoothness("x"))
        x = ahead = z
        # A fixed number of steps, so that the result is a continuous function of z.
        for _ in range(math.ceil(root * 0.8 * -math.log(torch.finfo(z.dtype).eps))):
            x, before = ahead - (ahead - z + gamma * self.gradient({"x": ahead}, "x")) / root**2, x
            ahead = x + (root - 1) / (root + 1) * (x - before)
        return x

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        """The prox, or a cheaper step towards it that is exact when `guess` is."""
        return self.prox(z, gamma)

    def with_data(self, y: Tensor) -> Self:
        """The same term for other measurements, keeping what is known about the operator."""
        other = copy.copy(self)
        other.y = y
        return other


class Solver(ABC):
    """One step of an algorithm. The driver owns the loop, stopping and acceleration."""

    iterates: Literal["T", "G"] | None = None
    """The map that `step` claims to apply: x <- T(x), or x <- x - step G(x)."""
    momentum: bool = False
    """Whether Nesterov's momentum suits the step, as it does T and G."""
    varies: bool = False
    """Whether `at` changes the step from one iteration to the next, which rules out mixing earlier ones."""

    def __init__(self, step: float | Literal["auto"] | None = "auto") -> None:
        """With a step of None, a prior that has a `gain` decides it."""
        self._step = step

    def auto_step(self, problem: Problem) -> float:
        return 1 / problem.smoothness()

    def step_limit(self, problem: Problem) -> float | None:
        """Steps in (0, limit) are safe. None where the solver makes no such claim."""
        return 2 * self.auto_step(problem) if self.iterates else None

    def step_size(self, problem: Problem) -> float:
        if self._step is None:
            return (problem.prior.gain or 1.0) * self.auto_step(problem)
        return self.auto_step(problem) if self._step == "auto" else self._step

    def gain(self, problem: Problem) -> float:
        """The weight of the data against the prior at a fixed point: the step times lambda, or lambda / tau."""
        weight = 1 / self.tau(problem) if self.iterates == "G" else self.step_size(problem)
        return weight * problem.fidelity.curvature("x")

    def tau(self, problem: Problem) -> float:
        """The weight of the prior in G. Solvers that iterate G override this."""
        return problem.smoothness()

    def with_step(self, step: float) -> Self:
        other = copy.copy(self)
        other._step = step
        return other

    def damping(self, problem: Problem, block: str) -> float:
        """The block's step as a share of the automatic one, at most 1. Residuals are divided by it."""
        return min(1.0, self.step_size(problem) / self.auto_step(problem))

    def at(self, iteration: int) -> Self:
        """The solver that takes this iteration's step."""
        return self

    def init(self, problem: Problem, start: Blocks) -> State:
        return dict(start)

    @abstractmethod
    def step(self, problem: Problem, state: State) -> State: ...
