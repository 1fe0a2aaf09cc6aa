"""Problems whose operator is unknown too: Gan et al. 2023."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from .fidelity import Blocks, Fidelity
from .krylov import conjugate_gradients, lanczos
from .operator import Operator
from .problem import Problem
from .solver import Solver
from .tensors import cast, noise_like, norm


class BlindOperator(Operator):
    """A forward map of the image "x" and of further blocks. Only `forward` is required; autograd gives the rest.

    As an `Operator` it is the map of the image alone, with the further blocks at `held`.
    """

    is_blind = True

    def __init__(self, shape: tuple[int, ...], guess: Blocks, truth: Blocks | None = None) -> None:
        """`guess` starts the further blocks, each (1, channel, *sides).

        `truth` is handed over to the experiment, which simulates with it. The problem gets a copy without it.
        """
        self.shape, self.guess, self.held, self.truth = shape, guess, guess, truth

    @abstractmethod
    def forward(self, blocks: Blocks) -> Tensor:
        """The measurements. Linear in "x", and differentiable in every block."""

    def start(self, y: Tensor) -> Blocks:
        """The first estimate of every block, from one image's measurements alone."""
        blocks = {**{name: _like(block, y) for name, block in self.guess.items()}, "x": self._black(y)}
        return {**blocks, "x": self.pullback(blocks, "x", y) / self.curvature(blocks, "x")}

    def pullback(self, blocks: Blocks, block: str, residual: Tensor) -> Tensor:
        """The transpose of the Jacobian J of `forward` in one block, applied to `residual`."""
        return torch.func.vjp(self._in_block(blocks, block), blocks[block])[1](residual)[0]

    def curvature(self, blocks: Blocks, block: str) -> float:
        """|J|^2, which for a map that is linear in the block is the Lipschitz constant of the gradient there."""

        def gram(v: Tensor) -> Tensor:
            return transposed(forward((v,))[0])[0]

        measured, transposed = torch.func.vjp(self._in_block(blocks, block), blocks[block])[:2]
        forward = torch.func.vjp(transposed, measured)[1]
        # Lanczos comes from below.
        return 1.01 * float(lanczos(gram, noise_like(blocks[block], 0) + 1, steps=30, tol=1e-3, vector=False)[0])

    def noise_in(self, y: Tensor) -> float | None:
        """The noise on each real number, if the model can tell it without knowing its further blocks."""
        return None

    def doubt(self, blocks: Blocks) -> str | None:
        """A warning, if the estimate itself shows that it may be wrong."""
        return None

    def known(self, blocks: Blocks) -> Operator:
        """The operator of the image alone that these blocks make, which may reach less far beyond the border."""
        return self.at(blocks)

    def at(self, blocks: Blocks) -> Self:
        """This model with the further blocks held at these values, and with no truth in it."""
        other = copy.copy(self)
        other.held, other.truth = {name: block for name, block in blocks.items() if name != "x"}, None
        other.shape = tuple(blocks["x"].shape[1:]) if "x" in blocks else self.shape
        return other

    def A(self, x: Tensor) -> Tensor:
        return torch.cat([self.forward(self.with_image(image)) for image in x.split(1)])

    def A_adjoint(self, y: Tensor) -> Tensor:
        return torch.cat([self.pullback(self.with_image(self._black(y)), "x", one) for one in y.split(1)])

    def with_image(self, x: Tensor) -> Blocks:
        return {"x": x, **{name: _like(block, x) for name, block in self.held.items()}}

    def _black(self, y: Tensor) -> Tensor:
        return y.new_zeros(1, *self.shape, dtype=y.dtype.to_complex() if self.complex_images else y.dtype.to_real())

    def _in_block(self, blocks: Blocks, block: str) -> Callable[[Tensor], Tensor]:
        return lambda value: self.forward({**blocks, block: value})


def framed(x: Tensor, size: Sequence[int]) -> Tensor:
    """Cut to this size around its middle, or continued to it by its outermost pixels."""
    for axis, side in enumerate(size, start=2):
        places = torch.arange(side, device=x.device) + (x.shape[axis] - side) // 2
        x = x.index_select(axis, places.clamp(0, x.shape[axis] - 1))
    return x


def _like(block: Tensor, other: Tensor) -> Tensor:
    return cast(block, other.dtype, other.device)


class BlindLeastSquares(Fidelity):
    """g = |y - forward(blocks)|^2 / 2, for one image. A block that is not given is where the operator holds it."""

    operator: BlindOperator
    gaussian = is_like_squares = True

    def __init__(self, operator: BlindOperator, y: Tensor, start: Blocks) -> None:
        self._start = {name: _like(start[name], y) for name in sorted(start, key=lambda name: name != "x")}
        super().__init__(operator.at(self._start), y)
        self._smoothness = {name: self.smoothness_at(self._start, name) for name in start}

    def at(self, blocks: Blocks) -> Self:
        """The same term, with the operator held at these blocks."""
        other = copy.copy(self)
        other.operator = self.operator.at(blocks)
        return other

    def expected(self, blocks: Blocks) -> Tensor:
        return self.operator.forward(self._whole(blocks))

    def value(self, blocks: Blocks) -> Tensor:
        return norm(self.expected(blocks) - self.y) ** 2 / 2

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.operator.pullback(self._whole(blocks), block, self.expected(blocks) - self.y)

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        steps = math.ceil(min(30, math.sqrt(1 + gamma * self.smoothness("x"))))
        gap = z - guess - gamma * self.gradient({"x": guess}, "x")
        return guess + conjugate_gradients(lambda v: v + gamma * self.operator.gram(v), gap, steps)

    def _whole(self, blocks: Blocks) -> Blocks:
        return {**self.operator.with_image(blocks["x"]), **blocks}

    def smoothness(self, block: str) -> float:
        """At the start. No constant holds everywhere (P2-BIL)."""
        return self._smoothness[block]

    def smoothness_at(self, blocks: Blocks, block: str) -> float:
        # A block that the others make invisible has no gradient, and any step will do.
        return self.operator.curvature(blocks, block) or 1.0

    def start(self) -> Blocks:
        return self._start


def with_operator_at(problem: Problem, blocks: Blocks) -> Problem:
    """A blind problem as one in "x" alone."""
    assert isinstance(problem.fidelity, BlindLeastSquares)
    return replace(problem, fidelity=problem.fidelity.at(blocks), priors={"x": problem.prior})


class BlockSolver(Solver):
    """A solver that moves one block at a time. Its `step` is a sweep of `update`s."""

    momentum = True

    @abstractmethod
    def update(self, problem: Problem, blocks: Blocks, block: str, gamma: float) -> Tensor:
        """The block after one step of size gamma. It claims to be D_i(x_i - gamma grad_i g(x))."""

    @abstractmethod
    def block_step(self, problem: Problem, blocks: Blocks, block: str) -> float:
        """The step that a sweep takes here."""
