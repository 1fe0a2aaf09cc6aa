"""Regularisation by denoising, solved by steepest descent."""

from typing import Literal

from ..core.problem import Problem
from ..core.solver import Solver, State


class SdRed(Solver):
    iterates = "G"

    def __init__(self, step: float | Literal["auto"] = "auto", tau: float | Literal["auto"] = "auto") -> None:
        super().__init__(step)
        self._tau = tau

    def tau(self, problem: Problem) -> float:
        return problem.smoothness() if self._tau == "auto" else self._tau

    def auto_step(self, problem: Problem) -> float:
        return 1 / (problem.smoothness() + 2 * self.tau(problem))

    def damping(self, problem: Problem, block: str) -> float:
        # A large tau shortens the automatic step too, and the data then move x as little as under a small step.
        return min(1.0, 3 * self.step_size(problem) * problem.smoothness())

    def step(self, problem: Problem, state: State) -> State:
        """x+ = x - s (grad g(x) + tau R(x)). Liu et al. 2021, Fig. 1b."""
        return {"x": state["x"] - self.step_size(problem) * problem.G(state, self.tau(problem))}
