"""The plug-and-play proximal gradient method."""

from ..core.problem import Problem
from ..core.solver import Solver, State


class PnpPgm(Solver):
    iterates = "T"

    def step(self, problem: Problem, state: State) -> State:
        """x+ = D(x - gamma grad g(x)). Liu et al. 2021, Fig. 1a."""
        return {"x": problem.T(state, self.step_size(problem))}
