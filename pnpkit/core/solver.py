"""One step of an algorithm."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal, Self

from torch import Tensor

from .fidelity import Blocks
from .problem import Problem

State = Mapping[str, Tensor]
"""The blocks, and whatever else a solver carries from step to step. Every entry is batched."""


class Solver(ABC):
    """One step of an algorithm. The driver owns the loop, stopping and acceleration."""

    iterates: Literal["T", "G"] | None = None
    """The map that `step` claims to apply: x <- T(x), or x <- x - step G(x)."""
    momentum: bool = False
    """Whether Nesterov's momentum suits the step, as it does T and G."""
    varies: bool = False
    """Whether `at` changes the step from one iteration to the next, which rules out mixing earlier ones."""

    def __init__(self, step: float | Literal["auto"] = "auto") -> None:
        self._step = step

    def auto_step(self, problem: Problem) -> float:
        return 1 / problem.smoothness()

    def step_limit(self, problem: Problem) -> float | None:
        """Steps in (0, limit) are safe. None where the solver makes no such claim."""
        return 2 * self.auto_step(problem) if self.iterates else None

    def step_size(self, problem: Problem) -> float:
        return self.auto_step(problem) if self._step == "auto" else self._step

    def data_weight(self, problem: Problem) -> float:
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
