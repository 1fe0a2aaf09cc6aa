"""Sweeps that estimate a block of the operator with the image, without mistaking the denoiser's smoothing for it."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Self

from torch import Tensor

from .fidelity import Blocks
from .prior import Prior
from .problem import Problem
from .solver import Solver, State

TurningDenoiser = Callable[[Tensor, float, int], Tensor]
"""Of (plane, height, width) pictures, their noise level, and a number that says how they are turned for it."""


class JointSteps(Solver):
    """Its state is its own, and may cover only a part of the measurements."""

    varies = True

    def __init__(self, sweeps: int, denoise: TurningDenoiser) -> None:
        super().__init__()
        self.sweeps, self.sweep, self._denoise = sweeps, 0, denoise

    @abstractmethod
    def result(self, state: State, start: Blocks) -> tuple[Blocks, str | None]:
        """Where these steps leave every block of the problem, and a warning if that is in doubt."""

    def at(self, iteration: int) -> Self:
        other = copy.copy(self)
        other.sweep = iteration
        return other

    @property
    def is_over(self) -> bool:
        """The driver asks for one sweep more, whose residual would mean nothing here."""
        return self.sweep == self.sweeps

    def falling(self, first: float, last: float, share: float = 1.0) -> float:
        """A level that falls geometrically over this share of the sweeps, and then stays."""
        return first * (last / first) ** min(1.0, self.sweep / max(1.0, share * (self.sweeps - 1)))

    def denoised(self, problem: Problem, planes: Tensor, sigma: float) -> Tensor:
        if problem.on_prior_call:
            problem.on_prior_call()
        return self._denoise(planes, sigma, self.sweep)


class JointPrior(Prior):
    """The prior of a block of the operator, which brings its own joint steps. As a map it serves the plain form."""

    @abstractmethod
    def sweeps(self, problem: Problem) -> int:
        """How many of those a run has by default."""

    @abstractmethod
    def joint_steps(self, problem: Problem, sweeps: int) -> JointSteps: ...
