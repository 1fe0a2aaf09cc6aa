"""The corrected inequalities of Gan et al. 2023, on a solver's own block steps."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from ...core.fidelity import Blocks
from ...core.prior import Prior, Regulariser
from ...core.problem import Problem, apply_prior
from ...core.tensors import dot, noise_like
from ..strategies import Probe
from ..study import Study
from .steps import Comparison, size

Update = Callable[[Problem, Blocks, str, float], Tensor]


def near_start(study: Study, probe: Probe) -> Blocks:
    """The probe's image, and the further blocks at their start under as much noise."""
    blocks = {name: block[:1] for name, block in study.working.start.items()}
    moved = {
        name: block + probe.noise / 255 * float(block.abs().max()) * noise_like(block, probe.seed)
        for name, block in blocks.items()
    }
    return {**moved, "x": study.scene.point(probe)}


@dataclass(frozen=True)
class Constants:
    """For b blocks, a step gamma, and the Lipschitz constants of grad g, of its blocks and of grad h."""

    b: int
    gamma: float
    L: float
    L_max: float
    M: float

    @property
    def eta(self) -> float:
        return (1 / self.gamma - self.L_max) / 2

    @property
    def Lam(self) -> float:
        return 1 / self.gamma + self.M

    @property
    def A1(self) -> float:
        return 1 / self.gamma + self.b * self.L

    @property
    def A2(self) -> float:
        return self.A1 + self.L + self.M

    @property
    def B1(self) -> float:
        return 2 * self.A1**2 / self.eta

    @property
    def B2(self) -> float:
        """The paper leaves out the division by eta."""
        return 2 * self.b * self.A2**2 + self.Lam * self.A1**2 / self.eta

    @property
    def theta(self) -> float:
        return self.eta * self.gamma**2 / self.b


class _Inexact(Prior):
    def __init__(self, exact: Prior, error: Tensor) -> None:
        self.exact, self.error = exact, error

    def denoise(self, x: Tensor) -> Tensor:
        return apply_prior(self.exact, x) + self.error


@dataclass(frozen=True)
class Objective:
    """f = g + sum of h_i at one step gamma, which h depends on."""

    problem: Problem
    update: Update
    gamma: float
    rounding: float

    def regulariser(self, block: str) -> Regulariser:
        regulariser = self.problem.priors[block].regulariser
        assert regulariser is not None
        return regulariser

    def at(self, blocks: Blocks, known: dict[str, float] | None = None) -> "Point":
        values = {
            n: (known or {}).get(n) or float(self.regulariser(n).value(x)) / self.gamma for n, x in blocks.items()
        }
        return Point(self, blocks, float(self.problem.fidelity.value(blocks)), values)

    def constants(self, L_max: float, L: float = math.nan) -> Constants:
        M = max(self.regulariser(block).smoothness for block in self.problem.priors) / self.gamma
        return Constants(len(self.problem.priors), self.gamma, L, L_max, M)


@dataclass(frozen=True)
class Point:
    objective: Objective
    blocks: Blocks
    g: float
    h: dict[str, float]

    @property
    def f(self) -> float:
        return self.g + sum(self.h.values())

    @property
    def slack(self) -> float:
        """How far rounding can move f, whose terms may cancel."""
        squares = sum(size(block) ** 2 for block in self.blocks.values()) / self.objective.gamma
        return self.objective.rounding * (self.g + sum(map(abs, self.h.values())) + squares)

    @cached_property
    def grad_f(self) -> float:
        objective = self.objective
        parts = (
            objective.problem.grad(self.blocks, name) + objective.regulariser(name).gradient(x) / objective.gamma
            for name, x in self.blocks.items()
        )
        return math.hypot(*map(size, parts))

    def _is_quadratic(self, block: str, d: Tensor, g_at_end: float) -> bool:
        """Along d, by its third difference. If it is, the stated curvature must hold; if not, that is only a guide."""
        value, x = self.objective.problem.fidelity.value, self.blocks[block]
        first, second = (float(value({**self.blocks, block: x + share * d})) for share in (1 / 3, 2 / 3))
        return abs(g_at_end - 3 * second + 3 * first - self.g) <= 8 * self.objective.rounding * (self.g + g_at_end)

    def move(self, block: str, error: Tensor) -> "Move":
        """The solver's step in one block, with `error` added to the denoiser's output."""
        objective, problem = self.objective, self.objective.problem
        inexact = replace(problem, priors={**problem.priors, block: _Inexact(problem.priors[block], error)})
        copies = {name: x.clone() for name, x in self.blocks.items()}
        moved = objective.update(inexact, copies, block, objective.gamma)
        after = objective.at({**self.blocks, block: moved}, {n: h for n, h in self.h.items() if n != block})
        d, L = moved - self.blocks[block], problem.fidelity.smoothness_at(self.blocks, block) * (1 + 1e-3)
        if size(d) > 0 and not self._is_quadratic(block, d, after.g):
            L = max(L, 2 * (after.g - self.g - float(dot(problem.grad(self.blocks, block), d))) / size(d) ** 2)
        return Move(self, after, block, size(d), size(error), moved - error, L)


@dataclass(frozen=True)
class Move:
    before: Point
    after: Point
    block: str
    length: float
    error: float
    exact: Tensor
    """What the exact denoiser gave."""
    L: float
    """The curvature of g in this block at this step (P2-BIL)."""


def _between(name: str, needed: float, allowed: float, fall: float, slack: float) -> Comparison:
    """needed <= fall + allowed, with every term on the side where it is positive."""
    lhs, rhs = max(needed, 0) + max(-fall, 0), allowed + max(fall, 0) + max(-needed, 0)
    return Comparison(name, lhs, rhs, slack)


def one_step(move: Move) -> Iterator[Comparison]:
    """P2-L2: f falls by eta |d|^2, less Lam eps^2 / 2. With eta <= 0 that would let f rise, and show nothing."""
    if (c := move.before.objective.constants(move.L)).eta > 0:
        fall, slack = move.before.f - move.after.f, move.before.slack + move.after.slack
        yield _between("P2-L2", c.eta * move.length**2, c.Lam * move.error**2 / 2, fall, slack)


def _distance(a: Blocks, b: Blocks) -> float:
    return math.hypot(*(size(a[name] - b[name]) for name in a))


def one_sweep(moves: Sequence[Move]) -> Iterator[Comparison]:
    """P2-L1, where each block moved once and the step was below 1 / L_max."""
    first, last = moves[0].before, moves[-1].after
    if (c := first.objective.constants(max(move.L for move in moves))).eta > 0:
        errors, length = sum(move.error**2 for move in moves), _distance(first.blocks, last.blocks)
        yield _between("P2-L1", c.eta * length**2, c.Lam * errors / 2, first.f - last.f, first.slack + last.slack)


def sequential_rate(moves: Sequence[Move]) -> Iterator[Comparison]:
    """P2-T1 on one sweep. Its sum over sweeps is the theorem, since the falls of f telescope."""
    first, last = moves[0].before, moves[-1].after
    problem, exact = first.objective.problem, {move.block: move.exact for move in moves}

    def gradient(blocks: Blocks) -> Blocks:
        return {name: problem.grad(blocks, name) for name in blocks}

    at_exact, L_max = gradient(exact), max(move.L for move in moves)
    points = [(point.blocks, _distance(exact, point.blocks)) for point in (*(move.before for move in moves), last)]
    L = max([L_max, *(_distance(at_exact, gradient(blocks)) / apart for blocks, apart in points if apart > 0)])
    c = first.objective.constants(L_max, L)
    noise = first.objective.rounding * c.A2 * sum(size(block) for block in last.blocks.values())
    bound = c.A1 * _distance(first.blocks, last.blocks) + c.A2 * sum(move.error for move in moves)
    yield Comparison("P2-T1, the gradient", last.grad_f, bound, noise)
    if c.eta > 0:
        errors, slack = sum(move.error**2 for move in moves), c.B1 * (first.slack + last.slack)
        yield _between("P2-T1", last.grad_f**2, c.B2 * errors, c.B1 * (first.f - last.f), slack)


def random_rate(moves: Sequence[Move]) -> Iterator[Comparison]:
    """P2-T2 as the mean over all blocks from one point, which a single run can refute."""
    point, count = moves[0].before, len(moves)
    if (c := point.objective.constants(max(move.L for move in moves))).eta > 0:
        G2 = sum(move.length**2 for move in moves) / c.gamma**2
        errors, fall = sum(m.error**2 for m in moves) / count, point.f - sum(m.after.f for m in moves) / count
        slack = point.slack + max(move.after.slack for move in moves)
        yield _between("P2-T2", c.theta * G2, c.Lam * errors / 2, fall, slack)
