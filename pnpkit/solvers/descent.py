"""Descent on F = step g + E, for a prior D = I - grad E.

Each update tries the direction of L-BFGS (Nocedal 1980), and takes it only if it passes the two tests of Absil, Mahony
and Andrews 2005. Otherwise it takes a proximal gradient step, shortened until F falls, which a smooth E always allows.
"""

from typing import Literal

import torch
from torch import Tensor

from ..core.descent import LEAST_FALL, MOST_SLOPE, WALL, Minimiser, Reading
from ..core.fidelity import Blocks, working_eigenvalue
from ..core.krylov import conjugate_gradients
from ..core.problem import Problem
from ..core.solver import Solver, State
from ..core.tensors import dot, each, flat, norm, ratio, unflat
from .pnp_admm import PnpAdmm

MEMORY = 8
"""The updates from which L-BFGS learns the curvature."""
PROPOSALS, BACKTRACKS = 3, 24
"""The most lengths that are tried along its direction, and then for the proximal gradient step."""


class Descent(Minimiser):
    def __init__(self, step: float | Literal["auto"] = "auto", proposes: bool = True) -> None:
        super().__init__(step)
        self.proposes = proposes

    def for_warm_up(self, step: float) -> Solver:
        return PnpAdmm(step)

    def init(self, problem: Problem, start: Blocks) -> State:
        x = start["x"]
        wall = WALL * flat(x).abs().amax(1).clamp_min(1)
        value, gradient, _ = self.objective(problem, wall).at(x)
        memory = flat(x).new_zeros(len(x), MEMORY, flat(x).shape[1])
        state = {"x": x, "gradient": gradient, "objective": in_two_parts(value, wall), "wall": wall}
        state |= {"stuck": torch.zeros_like(wall), "stiffness": self._stiffness(problem, x).to(wall)}
        return {**state, "moves": memory, "changes": memory}

    def read(self, state: State) -> Reading:
        value = state["objective"].double().sum(1)
        return Reading(value, norm(state["gradient"]), state["wall"], state["stuck"] != 0)

    def step(self, problem: Problem, state: State) -> State:
        x, search = state["x"], _Search(self, problem, state)
        direction, length = self.direction(problem, state), torch.ones_like(search.value)
        slope = dot(state["gradient"], direction)
        for _ in range(PROPOSALS * self.proposes):
            fall = search.attempt(x - each(length, x) * direction, is_proposal=True)
            # The minimum of the parabola through what is now known of F along the direction.
            length = length * ratio(slope * length, 2 * (slope * length - fall)).nan_to_num(0).clamp(0.1, 0.5)
        for t in (0.25**k for k in range(BACKTRACKS)):
            if not search.pending.any():
                break
            # For least squares this is prox(x - t grad E) at the step t gamma. Solved roughly, it is still downhill.
            downhill = unflat(_preconditioned(problem, state, flat(state["gradient"]), t), x)
            search.attempt(x - t * downhill, is_proposal=False)
        found = {"x": search.x, "gradient": search.gradient, "objective": in_two_parts(search.value, state["wall"])}
        stuck = state["stuck"] + search.pending
        return {**state, **found, "stuck": stuck, **_remembered(state, search.x, search.gradient)}

    def accepts(self, fall: Tensor, distance: Tensor) -> Tensor:
        """Whether an update that moves so far lowers F enough."""
        return (fall >= LEAST_FALL * distance**2) & (distance > 0)

    def direction(self, problem: Problem, state: State) -> Tensor:
        """The two loops of L-BFGS, around the inverse of I + step A'A. Empty slots of the memory count for nothing."""
        pairs = list(zip(state["moves"].unbind(1), state["changes"].unbind(1), strict=True))
        curvatures = [dot(move, change) for move, change in pairs]
        q, weights = flat(state["gradient"]), []
        for (move, change), curvature in zip(pairs, curvatures, strict=True):
            weights.append(ratio(dot(move, q), curvature))
            q = q - each(weights[-1], q) * change
        newest = pairs[0][1]
        q, eased = (_preconditioned(problem, state, rows) for rows in (q, newest))
        q = q * each(ratio(curvatures[0], dot(newest, eased)).where(curvatures[0] > 0, 1.0), q)
        for (move, change), curvature, weight in reversed(list(zip(pairs, curvatures, weights, strict=True))):
            q = q + each(weight - ratio(dot(change, q), curvature), q) * move
        return unflat(q, state["x"])

    def _stiffness(self, problem: Problem, x: Tensor) -> Tensor:
        """For each image, the w for which w A'A stands in for the Hessian of step g."""
        if not problem.fidelity.is_like_squares:
            return torch.zeros(len(x))
        lam = working_eigenvalue(problem.fidelity, x)
        curvatures = [problem.select(slice(row, row + 1)).fidelity.mean_curvature() for row in range(len(x))]
        return self.step_size(problem) / lam * torch.tensor(curvatures, dtype=torch.float64)


def _preconditioned(problem: Problem, state: State, rows: Tensor, length: float = 1.0) -> Tensor:
    v = unflat(rows, state["x"])
    weight = length * each(state["stiffness"], v)
    conditioning = problem.fidelity.conditioning
    eased = conditioning.preconditioner(1 / weight.mean(), v) if conditioning else None
    return flat(conjugate_gradients(lambda u: u + weight * problem.operator.gram(u), v, 20, 0.03, eased))


class _Search:
    """The next point of each image. One that has found none yet is pending, and stays where it was."""

    def __init__(self, solver: Descent, problem: Problem, state: State) -> None:
        self.solver, self.problem, self.wall, reading = solver, problem, state["wall"], solver.read(state)
        self.x, self.gradient, self.value = state["x"].clone(), state["gradient"].clone(), reading.objective
        self.pending = ~reading.is_stuck & (reading.slope > 0) & (reading.slope + reading.objective).isfinite()

    def attempt(self, candidates: Tensor, is_proposal: bool) -> Tensor:
        """Try those of the pending images, and say how far F fell at each."""
        rows, falls = self.pending.nonzero()[:, 0], torch.zeros_like(self.value)
        if len(rows) == 0:
            return falls
        x, before = candidates[rows], self.gradient[rows]
        objective = self.solver.objective(self.problem.select(rows), self.wall[rows])
        value, gradient, rounding = objective.at(x)
        move, fall = x - self.x[rows], self.value[rows] - value
        # Where the two values agree to rounding, the trapezoid rule on the gradients tells them apart.
        fall = fall.where(fall.abs() > rounding, -dot(before + gradient, move) / 2)
        taken = self.solver.accepts(fall, norm(move)) & (value + norm(gradient)).isfinite()
        if is_proposal:
            taken &= norm(before) <= MOST_SLOPE * norm(move)
        falls[rows], rows = fall, rows[taken]
        self.x[rows], self.gradient[rows], self.pending[rows] = x[taken], gradient[taken], False
        self.value[rows] -= fall[taken]
        return falls


def _remembered(state: State, x: Tensor, gradient: Tensor) -> dict[str, Tensor]:
    """The memory with this update first, if F curved upward along it."""
    move, change = flat(x - state["x"]), flat(gradient - state["gradient"])
    is_convex = each(dot(move, change) > 1e-6 * norm(move) * norm(change), state["moves"])
    return {
        name: torch.cat([newest[:, None], state[name][:, :-1]], dim=1).where(is_convex, state[name])
        for name, newest in (("moves", move), ("changes", change))
    }


def in_two_parts(value: Tensor, like: Tensor) -> Tensor:
    """A float64 number as the sum of two in the state's own precision."""
    high = value.to(like.dtype)
    return torch.stack([high, (value - high).to(like.dtype)], dim=1)
