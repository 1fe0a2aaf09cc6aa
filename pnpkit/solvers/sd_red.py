"""Regularisation by denoising, solved by steepest descent."""

from typing import Literal

from ..core.problem import Problem
from ..core.schemes import RedDescent
from ..core.solver import Solver


class SdRed(Solver):
    def __init__(self, step: float | Literal["auto"] = "auto", tau: float | Literal["auto"] = "auto") -> None:
        super().__init__(step)
        self.scheme = RedDescent(tau)

    def damping(self, problem: Problem, block: str) -> float:
        # A large tau shortens the automatic step too, and the data then move x as little as under a small step.
        return min(1.0, 3 * self.step_size(problem) * problem.smoothness())
