"""Block-coordinate plug-and-play."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, Self

import numpy as np
from torch import Tensor

from ..core.blind import BlockSolver
from ..core.errors import InputError, suggest
from ..core.fidelity import Blocks
from ..core.problem import Problem
from ..core.solver import State

Step = float | Literal["auto"]


class BcPnp(BlockSolver):
    def __init__(self, step: Step | Mapping[str, Step], random: bool, hold: Sequence[str], seed: int) -> None:
        self._steps = step if isinstance(step, Mapping) else {}
        super().__init__(self._steps.get("x", "auto") if isinstance(step, Mapping) else step)
        self._others: Step = "auto" if isinstance(step, Mapping) else step
        self.varies, self.hold, self.seed, self.sweep = random, hold, seed, 0

    def init(self, problem: Problem, start: Blocks) -> State:
        for name in (*self._steps, *self.hold):
            if name not in start:
                raise InputError(f'the solver names a block "{name}", and there is none; {suggest(name, list(start))}')
        if set(self.hold) >= set(start):
            raise InputError("the solver holds every block, so nothing would move; take x out of hold")
        return dict(start)

    def at(self, iteration: int) -> Self:
        solver = copy.copy(self)
        solver.sweep = iteration
        return solver

    def holding(self, block: str) -> Self:
        solver = copy.copy(self)
        solver.hold = [*self.hold, block]
        return solver

    def block_step(self, problem: Problem, blocks: Blocks, block: str) -> float:
        step = self._steps.get(block, self._others)
        return 1 / problem.fidelity.smoothness_at(blocks, block) if step == "auto" else step

    def damping(self, problem: Problem, block: str) -> float:
        step = self._steps.get(block, self._others)
        return 1.0 if step == "auto" or block in self.hold else min(1.0, step * problem.smoothness(block))

    def update(self, problem: Problem, blocks: Blocks, block: str, gamma: float) -> Tensor:
        """x_i+ = D_i(x_i - gamma grad_i g(x)). Gan et al. 2023."""
        return problem.T(blocks, gamma, block)

    def step(self, problem: Problem, state: State) -> State:
        for block in self._order([name for name in state if name not in self.hold]):
            state = {**state, block: self.update(problem, state, block, self.block_step(problem, state, block))}
        # A regulariser has a scale of its own. Undoing its pull at each sweep would push the image off to infinity.
        has_scale = self.hold or any(prior.regulariser for name, prior in problem.priors.items() if name != "x")
        return state if has_scale else problem.operator.normalised(state)

    def _order(self, names: list[str]) -> Iterator[str]:
        """Random blocks are drawn until each has moved, so that a sweep's residual is that of them all."""
        if not self.varies:
            yield from names
            return
        random, waiting = np.random.default_rng([self.seed, self.sweep]), set(names)
        while waiting:
            yield (name := names[random.integers(len(names))])
            waiting.discard(name)
