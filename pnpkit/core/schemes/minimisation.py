"""Descent on F = gamma g + E, for a prior D = I - grad E."""

from ..problem import Problem
from .scheme import Scheme, State


class Minimisation(Scheme):
    """Any update that lowers F enough. `step` is the one that is always on offer, before it is shortened."""

    name = "descent on F = step g + E"
    is_a_map = False
    limit = " to a stationary point of its objective, which need not be the lowest"

    def step(self, problem: Problem, state: State, gamma: float) -> State:
        """x+ = prox(x - grad E(x)). Hurault et al. 2022."""
        return {"x": problem.prox(problem.denoise(state["x"]), gamma)}

    def auto_step(self, problem: Problem) -> float:
        return 1 / problem.fidelity.curvature("x")

    def matching_tau(self, problem: Problem, gamma: float) -> float:
        return 1 / gamma
