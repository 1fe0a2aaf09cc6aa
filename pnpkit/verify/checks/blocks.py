"""The descent and the rate of block-coordinate PnP, over starts, steps, orders and denoiser errors."""

import copy
import math
import random
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar

from hypothesis import strategies as st
from torch import Tensor

from ...core.blind import BlockSolver
from ...core.descent import Minimiser
from ...core.fidelity import Blocks
from ...core.problem import Problem
from ...core.schemes import ProximalGradient
from ...core.solver import Solver
from ...core.tensors import noise_like, unit
from ..certificates.proofs import vouched
from ..search.draws import explore
from ..strategies import Probe
from ..study import Study
from ..theory import descent
from ..theory.blocks import Move, Objective, Point, near_start, one_step, one_sweep, random_rate, sequential_rate
from ..theory.steps import Comparison, size
from ..verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness, digits
from ..wording import in_words

SWEEPS = 3


@dataclass(frozen=True)
class Run:
    """The step is 1 / (a L_max), and each denoiser is off by `error` times the size of its block."""

    a: float
    error: float
    seed: int
    """Of the order of the blocks, and of the errors."""


RUNS = st.builds(
    Run,
    a=st.sampled_from([2.0, 1.05, 1.25, 4.0, 20.0]),
    error=st.sampled_from([0.0, 0.0, 1e-4, 1e-2, 0.3]),
    seed=st.integers(0, 99),
)


class BlockCheck(Check):
    blind = True
    results: ClassVar[set[str]]
    """What must have been tested, for the check to pass."""

    @abstractmethod
    def on_sweep(self, point: Point, errors: Blocks, order: random.Random) -> tuple[list[Comparison], Point]:
        """The inequalities of one sweep from `point`, and where it ends."""

    def run(self, study: Study) -> Outcome:
        setup = study.working
        if study.is_blind and isinstance(setup.solver, Minimiser):
            raise NotApplicable("the run ends in block descent, for which no rate is known; see block_descent")
        if not isinstance(setup.solver, BlockSolver) and not isinstance(study.scheme, ProximalGradient):
            raise NotApplicable("the solver takes neither block steps nor proximal gradient steps")
        if unknown := [name for name, prior in setup.problem.priors.items() if prior.regulariser is None]:
            return _without_objective(study, unknown)
        study.require_a_function()
        if isinstance(setup.solver, BlockSolver) and not _sweeps_by_updates(study):
            raise NotApplicable("the solver's step does not go through its update, so testing that would show nothing")
        if not isinstance(setup.solver, BlockSolver) and setup.solver.with_step(0.5).step_size(setup.problem) != 0.5:
            raise NotApplicable("the solver does not take the step size that it is given")
        found: dict[tuple[Probe | None, Run], list[Comparison]] = {}

        def start(probe: Probe | None) -> Blocks:
            return study.precise.image(0).start if probe is None else near_start(study, probe)

        def score(draw: tuple[Probe | None, Run]) -> float:
            found[draw] = list(self._comparisons(study, start(draw[0]), draw[1]))
            return max((comparison.use for comparison in found[draw]), default=0.0)

        score((None, Run(2.0, 0.0, 0)))
        explore(st.tuples(study.scene.probes(), RUNS), score, study.effort(16), study.seed)
        tested = sorted(((c, draw) for draw, some in found.items() for c in some), key=lambda entry: entry[0].use)
        if all(c.use <= 1 for c, _ in tested) and not self.results <= {c.name for c, _ in tested}:
            raise NotApplicable("no sweep kept its step below 1 / L_max, which the theorems assume")
        uses, (worst, (probe, run)) = {c.name: c.use for c, _ in tested}, tested[-1]
        if worst.use <= 1:
            shares = "; ".join(f"{min(use, 1):.0%} of {in_words(name)}" for name, use in sorted(uses.items()))
            summary = f"no violation in {len(found)} runs of {SWEEPS} sweeps; the closest came to {shares}"
            return Outcome("passed", summary, details={"uses": uses})
        summary = (
            f"{in_words(worst.name)} is violated: {digits(worst.lhs)} > {digits(worst.rhs)}, "
            f"at the step 1 / ({run.a:g} L_max) with a relative denoiser error of {run.error:g}"
        )
        arrays = {name: study.precise.tensor(block)[0] for name, block in start(probe).items()}
        return Outcome("failed", summary, witness=Witness(arrays, {"run": asdict(run)}), details={"uses": uses})

    def replay(self, study: Study, witness: Witness) -> Reading:
        start = {name: witness.arrays[name][None] for name in study.working.start}
        worst = max(self._comparisons(study, start, Run(**witness.notes["run"])), key=lambda c: c.use)
        return Reading(f"the left side of {in_words(worst.name)}", worst.lhs, worst.rhs + worst.slack, worst.use > 1)

    def _comparisons(self, study: Study, start: Blocks, run: Run) -> Iterator[Comparison]:
        setup = study.precise.image(0)
        problem, start = setup.problem, {name: setup.tensor(block) for name, block in start.items()}
        gamma = 1 / (run.a * max(problem.fidelity.smoothness_at(start, name) for name in start))
        update = setup.solver.update if isinstance(setup.solver, BlockSolver) else partial(_own_step, setup.solver)
        rounding = 100 * setup.rounding + (0 if vouched(study, problem.prior) else study.prior_tolerance)
        point, order = Objective(problem, update, gamma, rounding).at(start), random.Random(run.seed)
        for _ in range(SWEEPS):
            errors = {n: run.error * size(x) * unit(noise_like(x, order.getrandbits(32))) for n, x in start.items()}
            comparisons, point = self.on_sweep(point, errors, order)
            yield from comparisons
            if any(comparison.use > 1 for comparison in comparisons):
                return  # further sweeps may run off to where f cannot be evaluated


def _own_step(solver: Solver, problem: Problem, blocks: Blocks, block: str, gamma: float) -> Tensor:
    solver = solver.with_step(gamma)
    return solver.step(problem, solver.init(problem, blocks))[block]


def _sweeps_by_updates(study: Study) -> bool:
    setup, calls = study.working.image(0), []
    solver = copy.copy(setup.solver)
    assert isinstance(solver, BlockSolver)
    update = solver.update

    def watched(*arguments: Any, **named: Any) -> Tensor:
        calls.append(update(*arguments, **named))
        return calls[-1]

    solver.update = watched  # type: ignore[method-assign]
    solver.step(setup.problem, solver.init(setup.problem, setup.start))
    return bool(calls)


def _each_once(point: Point, errors: Blocks, order: random.Random) -> list[Move]:
    moves = []
    for block in order.sample(list(errors), len(errors)):
        moves.append(point.move(block, errors[block]))
        point = moves[-1].after
    return moves


class BlockDescent(BlockCheck):
    results: ClassVar = {"P2-L2", "P2-L1"}

    def run(self, study: Study) -> Outcome:
        if not (study.is_blind and isinstance(study.working.solver, Minimiser)):
            return super().run(study)
        study.require_a_function()
        if breach := study.shared(descent.search, "steps"):
            return Outcome("failed", breach.summary, witness=breach.witness)
        blocks = " and ".join(study.working.start)
        summary = f"from each start, step and noise that was drawn, every sweep of {blocks} lowered the one objective F"
        return Outcome("passed", f"{summary} as far as the theorem asks", details={"result": "DESCENT"})

    def replay(self, study: Study, witness: Witness) -> Reading:
        return descent.replay(study, witness) if "test" in witness.notes else super().replay(study, witness)

    def on_sweep(self, point: Point, errors: Blocks, order: random.Random) -> tuple[list[Comparison], Point]:
        moves, block = _each_once(point, errors, order), order.choice(list(errors))
        again = moves[-1].after.move(block, errors[block])  # as a random order may
        return [*(c for move in (*moves, again) for c in one_step(move)), *one_sweep(moves)], again.after


class BlockRate(BlockCheck):
    results: ClassVar = {"P2-T1", "P2-T2"}

    def on_sweep(self, point: Point, errors: Blocks, order: random.Random) -> tuple[list[Comparison], Point]:
        moves, from_here = _each_once(point, errors, order), [point.move(*entry) for entry in errors.items()]
        return [*sequential_rate(moves), *random_rate(from_here)], moves[-1].after


def _without_objective(study: Study, unknown: list[str]) -> Outcome:
    reason = f"f is unknown, since the prior of {' and '.join(unknown)} has no known regulariser"
    if not isinstance(study.working.solver, BlockSolver):
        raise NotApplicable(reason)
    first, last, sweeps = study.shared(_residuals)
    summary = f"{reason}; |G| went from {digits(first)} to {digits(last)} in {sweeps} plain sweeps"
    constants = {"G": Interval(last, last, f"the iterate after {sweeps} sweeps")}
    return Outcome("not_applicable", summary, constants, informative=False)


def _residuals(study: Study) -> tuple[float, float, int]:
    """|G| at the start and after some sweeps, where G_i = (x_i - D_i(x_i - gamma_i grad_i g)) / gamma_i."""
    setup, sweeps = study.working.image(0), study.effort(20)
    solver, problem = setup.solver, setup.problem
    assert isinstance(solver, BlockSolver)

    def G(blocks: Blocks) -> float:
        steps = {name: solver.block_step(problem, blocks, name) for name in blocks}
        return math.hypot(*(size(blocks[n] - problem.T(blocks, gamma, n)) / gamma for n, gamma in steps.items()))

    state = setup.start
    for sweep in range(sweeps):
        state = solver.at(sweep).step(problem, state)
    return G(setup.start), G(state), sweeps
