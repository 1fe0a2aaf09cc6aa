"""Plug-and-play ADMM."""

import torch

from ..core.fidelity import Blocks
from ..core.problem import Problem
from ..core.solver import Solver, State


class PnpAdmm(Solver):
    """At a fixed point u = -gamma grad g(x), so x is a fixed point of PnP-PGM at the same step."""

    def auto_step(self, problem: Problem) -> float:
        return 1 / problem.fidelity.curvature("x")

    def init(self, problem: Problem, start: Blocks) -> State:
        return {"x": start["x"], "u": torch.zeros_like(start["x"])}

    def step(self, problem: Problem, state: State) -> State:
        """v = prox(x - u), x+ = D(v + u), u+ = u + v - x+. Venkatakrishnan et al. 2013."""
        x, u, gamma = state["x"], state["u"], self.step_size(problem)
        z = problem.prox(x - u, gamma, guess=x) + u  # at a fixed point v = x
        x = problem.denoise(z)
        return {"x": x, "u": z - x}
