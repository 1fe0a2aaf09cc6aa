"""The change of the measurements that moves a result furthest, found with nothing but whole solves.

Near a solution, dx/dy = M A', where M is how the solution yields to a force. M is symmetric for a prior that is a
prox or a gradient step, so one more solve under a force gives the transpose, and Golub-Kahan bidiagonalisation can
run. For any other prior that only proposes directions: a ratio always comes from two actual solves.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...core.fidelity import Blocks, Fidelity, FidelityWrapper
from ...core.setup import Setup
from ...core.tensors import dot, flat, noise_like, norm, unflat, unit
from ...solvers.answer import as_result, final_blocks
from ...solvers.driver import run
from ...solvers.stops import Stop

SETTLED = 2e-3
"""The search ends when three steps have gained less than this share."""


@dataclass(frozen=True)
class Answer:
    x: Tensor
    """The whole block, with any margin beyond the border."""
    image: Tensor
    stop: Stop


class _Pulled(FidelityWrapper):
    """g(x) - <force, x>."""

    def __init__(self, inner: Fidelity, force: Tensor) -> None:
        super().__init__(inner)
        self.force = force

    def value(self, blocks: Blocks) -> Tensor:
        return self.inner.value(blocks) - dot(self.force, blocks["x"])

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.inner.gradient(blocks, block) - self.force

    def prox(self, z: Tensor, gamma: float) -> Tensor:
        return self.inner.prox(z + gamma * self.force, gamma)

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        return self.inner.prox_from(guess, z + gamma * self.force, gamma)


def _answer(setup: Setup, fidelity: Fidelity) -> Answer:
    setup = replace(setup, problem=replace(setup.problem, fidelity=fidelity))
    (solution,) = run(setup)
    x = final_blocks(setup, solution)["x"]
    return Answer(x, as_result(setup, x), solution.stop)


def answer_to(setup: Setup, y: Tensor) -> Answer:
    """The run on other measurements, from their own start, with the prior's strength and the step as they are."""
    fidelity = setup.problem.fidelity.with_data(y)
    if setup.restart:
        setup = replace(setup, start={"x": setup.restart(fidelity).to(setup.start["x"])})
    return _answer(setup, fidelity)


def amplification(first: Answer, second: Answer, change: Tensor) -> float:
    return math.inf if second.stop == "diverged" else float(norm(second.image - first.image) / norm(change))


def worst_change(setup: Setup, base: Answer, length: float, steps: int, seed: int) -> tuple[float, Tensor]:
    """The largest amplification met, and the change of that length that gave it."""
    operator, y = setup.problem.operator, setup.problem.y
    tried: list[tuple[float, Tensor]] = []

    def response(direction: Tensor) -> Tensor:
        moved = answer_to(setup, y + (change := length * direction))
        tried.append((amplification(base, moved, change), change))
        return (moved.image - base.image) / length

    def transposed(movement: Tensor) -> Tensor:
        force = torch.zeros_like(base.x)
        operator.image(force).copy_(unit(movement) * length * math.sqrt(setup.problem.fidelity.curvature("x")))
        return operator.A(_answer(setup, _Pulled(setup.problem.fidelity, force)).x - base.x).nan_to_num(0, 0, 0)

    basis, responses, gains, proposal = flat(y)[:0], [], list[float](), noise_like(y, seed)
    for step in range(steps):
        if (direction := _new_direction(basis, operator.measured(proposal), seed + step + 1, setup)) is None:
            break
        basis = torch.cat([basis, flat(direction)])
        responses.append(response(direction))
        if math.isinf(tried[-1][0]):
            return tried[-1]
        rows = flat(torch.cat(responses)).double()
        squares, mixtures = torch.linalg.eigh(rows @ rows.T)
        gains.append(float(squares[-1]) ** 0.5)
        if step == steps - 1 or (step >= 3 and gains[-1] <= (1 + SETTLED) * gains[-4]):
            break
        proposal = transposed(responses[-1])
    best = unit(unflat(mixtures[:, -1:].T.to(basis) @ basis, y))
    for sign in (1, -1):
        response(sign * best)
    return max(tried, key=lambda entry: entry[0])


def _new_direction(basis: Tensor, proposal: Tensor, seed: int, setup: Setup) -> Tensor | None:
    """What the basis lacks of the proposal, or else of a random change. None once it spans all that is measured."""
    for candidate in (proposal, setup.problem.operator.measured(noise_like(proposal, seed))):
        row = flat(unit(candidate))
        for _ in range(2):
            row = row - row @ basis.T @ basis
        if norm(row) > 1e-3:
            return unflat(unit(row), proposal)
    return None
