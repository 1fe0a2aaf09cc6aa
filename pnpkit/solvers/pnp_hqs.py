"""Plug-and-play half-quadratic splitting."""

from ..core.problem import Problem
from ..core.solver import Solver, State


class PnpHqs(Solver):
    def auto_step(self, problem: Problem) -> float:
        return 1 / problem.fidelity.curvature("x")

    def step(self, problem: Problem, state: State) -> State:
        """x+ = D(prox(x)). Zhang et al. 2017."""
        return {"x": problem.denoise(problem.prox(state["x"], self.step_size(problem)))}
