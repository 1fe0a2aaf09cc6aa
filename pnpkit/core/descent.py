"""The objective F = step g + E, and what a solver that lowers it tells the driver and the checks."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from .energy import Energy, energy_of
from .errors import InputError
from .problem import Problem
from .schemes import Minimisation
from .solver import Solver, State
from .tensors import each, flat, norm, unflat

LEAST_FALL, MOST_SLOPE = 1e-9, 1e9
"""a and b in the tests F(x+) <= F(x) - a |x+ - x|^2 and |grad F(x)| <= b |x+ - x|."""
WALL = 1e3
"""F also has half the squared distance to a box, this many times wider than the start, which makes it coercive."""
ROUNDING = 32
"""How far a value of F may be off, in units of the last place of its terms."""


@dataclass(frozen=True)
class Objective:
    problem: Problem
    energy: Energy
    step: float
    wall: Tensor
    """The half-width of each image's box."""

    def at(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """F in float64, its gradient, and how much of F may be rounding."""
        if self.problem.on_prior_call:
            self.problem.on_prior_call()
        energy, gradient = self.energy.value_and_gradient(x)
        data, wall = self.step * self.problem.fidelity.value({"x": x}).double(), each(self.wall, flat(x))
        beyond = unflat(flat(x) - flat(x).clamp(-wall, wall), x)
        rounding = ROUNDING * torch.finfo(x.dtype).eps * (data.abs() + energy.abs())
        return data + energy + norm(beyond) ** 2 / 2, self.step * self.problem.grad(x) + gradient + beyond, rounding


@dataclass(frozen=True)
class Reading:
    """One entry for each image."""

    objective: Tensor
    slope: Tensor
    """|grad F|."""
    wall: Tensor
    is_stuck: Tensor
    """Whether the last step found no lower point."""


class Minimiser(Solver):
    """A solver whose every step lowers F. Its state holds the gradient, so it is never extrapolated."""

    scheme = Minimisation()

    def objective(self, problem: Problem, wall: Tensor) -> Objective:
        return Objective(problem, self.energy(problem), self.step_size(problem), wall)

    def measured(self, problem: Problem, state: State) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Found afresh: the point, F there, its gradient, and how much of F may be rounding."""
        return state["x"], *self.objective(problem, self.read(state).wall).at(state["x"])

    def energy(self, problem: Problem) -> Energy:
        if (energy := energy_of(problem.prior)) is None:
            raise InputError(
                "descent needs a prior that is the gradient step on an energy, and this one declares none; "
                "use the prior energy or pnpkit.energy(module), or another solver"
            )
        return energy

    @abstractmethod
    def read(self, state: State) -> Reading: ...

    @abstractmethod
    def for_warm_up(self, step: float) -> Solver:
        """The solver that runs the warm-up, whose priors need have no energy."""
