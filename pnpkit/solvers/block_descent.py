"""Descent on one objective in every block of a blind problem:

    F = step g + E(x) + the sum over the operator's blocks b of w |b - c|^2 / 2.

The centre c is where the warm-up left the block, and w is the curvature of step g in it there. Without those terms F
would be lowest for no blur at all, or for a black image under a huge gain. Lengths in such a block count times
sqrt(w), which puts them in the image's units.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from ..core.blind import with_operator_at
from ..core.descent import ROUNDING, Reading
from ..core.fidelity import Blocks
from ..core.problem import Problem
from ..core.solver import State
from ..core.tensors import dot, each, flat, norm
from .descent import BACKTRACKS, Descent, in_two_parts


class BlockDescent(Descent):
    """A sweep is one update of `Descent` in the image, then a gradient step in each other block.

    That step is shortened until it passes the first test of Absil et al. 2005, and so passes the second.
    """

    def __init__(self, step: float | Literal["auto"], proposes: bool, moving: Sequence[str]) -> None:
        super().__init__(step, proposes)
        self.moving = moving

    def of_image(self, problem: Problem) -> Descent:
        return Descent(self.step_size(problem), self.proposes)

    def init(self, problem: Problem, start: Blocks) -> State:
        blocks, step = {**problem.fidelity.start(), **start}, self.step_size(problem)
        state = {**blocks, **self.of_image(problem).init(with_operator_at(problem, blocks), {"x": blocks["x"]})}
        for name in self.moving:
            weight = state["wall"].new_full((1,), step * problem.fidelity.smoothness_at(blocks, name))
            state |= {f"{name} centre": blocks[name], f"{name} weight": weight}
        return self._with_gradients(problem, state)

    def read(self, state: State) -> Reading:
        reading = super().read(state)
        slopes = [
            reading.slope,
            *(norm(self._scaled(state, name, state[f"{name} gradient"], -1)) for name in self.moving),
        ]
        return replace(reading, objective=reading.objective + self._held(state), slope=torch.stack(slopes).norm(dim=0))

    def measured(self, problem: Problem, state: State) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x, value, gradient, rounding = super().measured(with_operator_at(problem, _blocks(problem, state)), state)
        points = [self._scaled(state, name, state[name], 1) for name in self.moving]
        gradients = [self._scaled(state, name, self._gradient(problem, state, name), -1) for name in self.moving]
        point, gradient = (torch.cat([*map(flat, parts)], 1) for parts in ([x, *points], [gradient, *gradients]))
        return point, value + self._held(state), gradient, rounding

    def step(self, problem: Problem, state: State) -> State:
        state = self.of_image(problem).step(with_operator_at(problem, _blocks(problem, state)), state)
        for name in self.moving:
            state = self._moved(problem, state, name)
        return self._with_gradients(problem, state)

    def _moved(self, problem: Problem, state: State, name: str) -> State:
        step, gradient, blocks = self.step_size(problem), self._gradient(problem, state, name), _blocks(problem, state)
        data = step * problem.fidelity.value(blocks).double()
        for length in (0.5 * 0.25**k for k in range(BACKTRACKS)):
            trial = {**state, name: state[name] - length * self._scaled(state, name, gradient, -2)}
            move, there = trial[name] - state[name], _blocks(problem, trial)
            if not move.any():
                break
            rise_of_prior = self._held(trial) - self._held(state)
            fall = data - step * problem.fidelity.value(there).double() - rise_of_prior
            # Where the two values agree to rounding, the trapezoid rule on the gradients tells them apart.
            if fall.abs() <= ROUNDING * torch.finfo(move.dtype).eps * data:
                fall = -dot(gradient + self._gradient(problem, trial, name), move) / 2
            if self.accepts(fall, norm(self._scaled(state, name, move, 1))):
                of_image = state["objective"].double().sum(1) - fall - rise_of_prior
                in_x = state["gradient"] + step * (problem.grad(there) - problem.grad(blocks))
                return {**trial, "objective": in_two_parts(of_image, state["wall"]), "gradient": in_x}
        return state

    def _held(self, state: State) -> Tensor | int:
        """The terms of F that hold the operator's blocks."""
        gaps = (self._scaled(state, name, state[name] - state[f"{name} centre"], 1) for name in self.moving)
        return sum(norm(gap) ** 2 / 2 for gap in gaps)

    def _gradient(self, problem: Problem, state: State, name: str) -> Tensor:
        of_data = self.step_size(problem) * problem.grad(_blocks(problem, state), name)
        return of_data + self._scaled(state, name, state[name] - state[f"{name} centre"], 2)

    def _with_gradients(self, problem: Problem, state: State) -> State:
        return {**state, **{f"{name} gradient": self._gradient(problem, state, name) for name in self.moving}}

    def _scaled(self, state: State, name: str, value: Tensor, power: int) -> Tensor:
        """Times this power of sqrt(w)."""
        return each(state[f"{name} weight"] ** (power / 2), value) * value


def _blocks(problem: Problem, state: State) -> Blocks:
    return {name: state[name] for name in problem.fidelity.start()}
