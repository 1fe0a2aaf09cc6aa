"""The phases of a blind run: joint steps, then the image under that operator, and for an energy, block descent."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from ..core.blind import BlindOperator, framed, with_operator_at
from ..core.fidelity import Blocks
from ..core.joint import JointPrior, JointSteps
from ..core.operator import Operator
from ..core.problem import Problem
from ..core.schedule import Phase, Schedule
from ..core.setup import Setup
from ..core.solver import Solver, State
from ..solvers import BcPnpConfig, PnpAdmmConfig
from ..solvers.answer import final_image
from ..solvers.bc_pnp import BcPnp
from ..solvers.block_descent import BlockDescent
from ..spec.model import Spec
from .first_image import FirstImage
from .survey import Survey

Build = Callable[[Spec, Tensor, Survey, Operator], Setup]
"""What sets up a spec for these measurements, with this operator in place of its own."""

MOST_COVERAGE = 0.2
"""What the image's schedule assumes at most, since the joint steps may find more blur than the start has."""
PLAIN_SWEEPS = 200
"""The most that come before block descent, for blocks that have no joint steps."""


@dataclass(frozen=True)
class BlindRun:
    config: BcPnpConfig
    joint: str | None
    """The block whose prior has joint steps."""
    is_minimised: bool
    leaves_step_to_schedule: bool

    @property
    def estimates_jointly(self) -> bool:
        return self.joint is not None and self.joint not in self.config.hold

    def prepared(self, first: FirstImage) -> FirstImage:
        """What the priors are built from."""
        first, operator = replace(first, is_minimised=self.is_minimised), first.fidelity.operator
        if self.estimates_jointly:  # what the first estimate cannot explain will then be no part of the noise
            assert isinstance(operator, BlindOperator)
            first.survey.noise(first.fidelity, operator.noise_in(first.fidelity.y))
        if not self.leaves_step_to_schedule:
            return first
        if not self.is_minimised:  # the image's run makes its own start, once the operator is found
            first.survey.once("start", lambda: first.fidelity.start()["x"])
        return replace(first, data_weight=lambda _: None, most_coverage=MOST_COVERAGE)

    def completed(self, setup: Setup, planned: Schedule, survey: Survey, build: Build) -> Setup:
        """`planned` is the schedule of the image's prior, before the spec's `max_iter`."""
        problem, solver, schedule, limit = setup.problem, setup.solver, setup.schedule, self.config.max_iter
        assert isinstance(solver, BcPnp)
        prior, sweeps, phases = problem.priors.get(self.joint or ""), 0, list[Phase]()
        is_long = self.leaves_step_to_schedule and bool(planned.data_weight)
        if isinstance(prior, JointPrior):
            sweeps, solver = prior.sweeps(problem) * self.estimates_jointly, solver.holding(str(self.joint))
            length = planned.length
            if limit is not None:
                sweeps = limit * sweeps // (sweeps + length) if planned.averaged_share else min(sweeps, limit // 2)
            schedule = replace(schedule, length=length + sweeps * planned.is_fixed if limit is None else limit)
            phases += [_Joint(sweeps, prior, survey)] * bool(sweeps)
        rest = replace(schedule, length=schedule.length - sweeps)
        if is_long and not self.is_minimised:
            phases.append(_UnderKnownOperator(rest.length, survey, build))
            schedule = replace(schedule, phases=phases, start_share=0.0, ends_on_data=False)
            return replace(setup, solver=solver, schedule=schedule)
        step = (planned.data_weight or 0) / problem.fidelity.mean_curvature() if is_long else solver.step_size(problem)
        if not self.is_minimised:
            phases.append(_OfAllBlocks(rest, solver))
            return replace(setup, solver=solver, schedule=replace(schedule, phases=phases))
        moving = [name for name in setup.start if name not in ("x", *self.config.hold)]
        descent = BlockDescent(step, self.config.acceleration != "none", moving)
        descent.energy(problem)
        if set(moving) - {self.joint}:
            phases.append(_OfAllBlocks(replace(rest, length=min(PLAIN_SWEEPS, rest.length // 2)), solver))
        elif stages := len(rest.warm_up["x"]):  # the driver leaves the last tenth of a run to the final prior
            length = min(math.ceil(stages / 0.9) + 1, rest.length // 2)
            phases.append(_OfImage(replace(rest, length=length), descent.of_image(problem)))
        left = schedule.length - sum(phase.length for phase in phases)
        phases.append(_OfAllBlocks(Schedule(length=left, tol=schedule.tol), descent))
        return replace(
            setup, solver=descent, schedule=replace(schedule, phases=phases, is_fixed=False, start_share=0.0)
        )


def blind_run(spec: Spec) -> BlindRun | None:
    """None where the run is the plain form from its first sweep to its last."""
    config, prior = spec.solver, spec.priors["x"]
    if not (spec.operator.is_blind and isinstance(config, BcPnpConfig)) or config.form == "plain" or "x" in config.hold:
        return None
    joint = next((name for name, of_block in spec.priors.items() if of_block.joins(spec.operator, name)), None)
    if joint is None and not prior.is_energy:
        return None
    step = config.step.get("x", "auto") if isinstance(config.step, dict) else config.step
    is_open = joint is not None and step == "auto" and (prior.wants_long_steps or prior.is_energy)
    return BlindRun(config, joint, prior.is_energy, is_open)


class _Joint(Phase):
    def __init__(self, sweeps: int, prior: JointPrior, survey: Survey) -> None:
        self.length, self.prior, self.survey = sweeps, prior, survey

    def begin(self, problem: Problem, blocks: Blocks) -> tuple[Problem, Solver, Blocks, Schedule]:
        schedule = Schedule(length=self.length, is_fixed=True, tol=0.0, acceleration="none")
        return with_operator_at(problem, blocks), self.prior.joint_steps(problem, self.length), blocks, schedule

    def end(self, solver: Solver, state: State, blocks: Blocks) -> Blocks:
        assert isinstance(solver, JointSteps)
        blocks, doubt = solver.result(state, blocks)
        self.survey.warnings += filter(None, [doubt])
        return blocks


class _UnderKnownOperator(Phase):
    """The run that the image would have if the operator had been given as it was found. It is planned only then."""

    def __init__(self, length: int, survey: Survey, build: Build) -> None:
        self.length, self.survey, self.build = length, survey, build

    def begin(self, problem: Problem, blocks: Blocks) -> tuple[Problem, Solver, Blocks, Schedule]:
        assert isinstance(problem.operator, BlindOperator)
        spec, survey = self.survey.spec, self.survey.afresh(self.survey.noise(problem.fidelity))
        config = spec.solver
        limit = None if config.max_iter is None else self.length
        solver = PnpAdmmConfig(max_iter=limit, tol=config.tol, acceleration=config.acceleration)
        known = spec.model_copy(update={"prior": spec.priors["x"], "solver": solver})
        self.setup = setup = self.build(known, problem.y, survey, problem.operator.known(blocks))
        start = setup.start if config.init is None else {"x": framed(blocks["x"], setup.start["x"].shape[2:])}
        return setup.problem, setup.solver, start, setup.schedule

    def end(self, solver: Solver, state: State, blocks: Blocks) -> Blocks:
        x = final_image(self.setup, state["x"])
        x = x if self.setup.spikes is None else x + self.setup.spikes
        return {**blocks, "x": framed(x, blocks["x"].shape[2:])}


class _OfAllBlocks(Phase):
    def __init__(self, schedule: Schedule, solver: Solver) -> None:
        self.length, self.schedule, self.solver = schedule.length, schedule, solver

    def begin(self, problem: Problem, blocks: Blocks) -> tuple[Problem, Solver, Blocks, Schedule]:
        return problem, self.solver, blocks, self.schedule


class _OfImage(_OfAllBlocks):
    def begin(self, problem: Problem, blocks: Blocks) -> tuple[Problem, Solver, Blocks, Schedule]:
        known = replace(with_operator_at(problem, blocks), rough_prox=self.schedule.is_fixed)
        schedule = replace(self.schedule, warm_up={"x": self.schedule.warm_up["x"]})
        return known, self.solver, {"x": blocks["x"]}, schedule
