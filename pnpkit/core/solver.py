"""One step of an algorithm."""

from __future__ import annotations

import copy
from typing import Literal, Self

from .errors import InputError
from .fidelity import Blocks
from .problem import Problem
from .schemes import ProximalGradient, RedDescent, Scheme, State

__all__ = ["Solver", "State"]


class _FromIterates:
    """The scheme of a solver that names its map by a letter. Any `scheme` that a solver sets takes its place."""

    def __get__(self, solver: Solver | None, owner: type) -> Scheme | None:
        if solver is None or solver.iterates is None:
            return None
        return ProximalGradient() if solver.iterates == "T" else RedDescent(solver.tau)


class Solver:
    """One step of an algorithm. pnpkit's driver runs the loop around it, with the stopping and the acceleration."""

    scheme: Scheme | None = _FromIterates()  # type: ignore[assignment]
    """The map that `step` applies. For a solver that writes its own `step`, this is a claim to test."""
    iterates: Literal["T", "G"] | None = None
    """Short for the scheme `ProximalGradient()`, or for `RedDescent` with this solver's `tau`."""
    momentum: bool = False
    """Whether Nesterov's momentum suits the step, where no scheme says so."""
    varies: bool = False
    """Whether `at` changes the step from one iteration to the next, which rules out mixing earlier ones."""

    def __init__(self, step: float | Literal["auto"] = "auto") -> None:
        self._step = step

    def step(self, problem: Problem, state: State) -> State:
        """The next state. By default it is that of `scheme`."""
        if self.scheme is None:
            raise InputError(f"the solver {type(self).__name__} has neither a step nor a scheme; give it one of them")
        return self.scheme.step(problem, state, self.step_size(problem))

    def init(self, problem: Problem, start: Blocks) -> State:
        """The first state, from the start of each block."""
        return self.scheme.init(problem, start) if self.scheme else dict(start)

    def auto_step(self, problem: Problem) -> float:
        """The step size for `step: auto`."""
        return self.scheme.auto_step(problem) if self.scheme else 1 / problem.smoothness()

    def step_limit(self, problem: Problem) -> float | None:
        """Steps in (0, limit) are safe. None where the solver makes no such claim."""
        return self.scheme.step_limit(problem, problem.smoothness()) if self.scheme else None

    def step_size(self, problem: Problem) -> float:
        """The step size that the spec gives, or else the automatic one."""
        return self.auto_step(problem) if self._step == "auto" else self._step

    def data_weight(self, problem: Problem) -> float:
        """The weight of the data against the prior at a fixed point: the step times lambda, or lambda / tau."""
        step = self.step_size(problem)
        return (self.scheme.data_weight(problem, step) if self.scheme else step) * problem.fidelity.curvature("x")

    def tau(self, problem: Problem) -> float:
        """The weight of the prior in G, for a solver that sets `iterates` to "G"."""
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

    def inherits(self, method: str) -> bool:
        """Whether this method is still that of `Solver`, with nothing put in its place."""
        return getattr(getattr(self, method), "__func__", None) is getattr(Solver, method)
