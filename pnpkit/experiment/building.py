"""From a batch's measurements to its fidelity, priors, solver, start and schedule."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from ..core.blind import BlindLeastSquares, BlindOperator, BlockSolver
from ..core.descent import Minimiser
from ..core.errors import InputError, suggest
from ..core.fidelity import Blocks, Fidelity
from ..core.limits import require_memory
from ..core.operator import Operator
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.schedule import Schedule
from ..core.setup import Setup
from ..core.solver import Solver
from ..defaults.conditions import Conditions
from ..plugins.priors.configs.classical import IdentityConfig
from ..plugins.priors.levelled import stages
from ..registry import PriorConfig
from ..spec.model import Spec
from .blind_run import blind_run
from .context import Context
from .first_image import FirstImage
from .floor import floored_for, with_floor
from .groups import Group
from .survey import Survey
from .value_range import usual_range, value_range

Built = tuple[Prior, list[Prior], Schedule]
"""A block's prior, the stages before it, and the run that it was planned for."""
REMEMBERED = 32
"""About how many copies of a volume acceleration holds."""


class Builder:
    def __init__(self, spec: Spec) -> None:
        self.spec, self._blind_run = spec, blind_run(spec)
        self.one_at_a_time = spec.fidelity.per_input or spec.operator.is_blind
        """Whether a component is fitted to each image, so that images cannot share a batch."""
        self._priors: dict[Hashable, Built] = {}
        self._fidelities: dict[Hashable, Fidelity] = {}

    def rough_start(self, group: Group, y: Tensor, survey: Survey) -> Tensor:
        """A first estimate that costs little."""
        if isinstance(operator := group.operator(), BlindOperator):
            return BlindOperator.start(operator, y)["x"]  # from its guess, with no search
        return self._fidelity(group, self._context(group, group.context.dtype, survey), y, survey).start()["x"]

    def setup(
        self, group: Group, y: Tensor, dtype: torch.dtype, survey: Survey, found: Operator | None = None
    ) -> Setup:
        """`survey` is that of the batch's first image. `found` is the operator that a blind run has estimated."""
        spec, context = self.spec, self._context(group, dtype, survey)
        fidelity = spec.fidelity.build(context, found, y) if found else self._fidelity(group, context, y, survey)
        start = dict(fidelity.start())
        self.one_at_a_time |= survey.may_be_light
        fidelity = with_floor(fidelity, start["x"], survey)
        context = replace(context, is_light=fidelity.least is not None or bool(spec.fidelity.simulated_count))
        solver = self._solver(context, list(start))
        first = FirstImage(fidelity, survey, partial(self._data_weight, solver=solver), isinstance(solver, Minimiser))
        if self._blind_run:
            first = self._blind_run.prepared(first)
        built = {name: self._prior(context, name, block, first) for name, block in start.items()}
        if self.one_at_a_time:
            fidelity, start = fidelity.with_data(y[:1]), {name: block[:1] for name, block in start.items()}
        spikes, restart = None, _own_start if spec.solver.init is None else None
        if "x" in first.asked:
            fidelity, spikes = first.without_spikes()
            if fidelity.is_like_squares and (spec.solver.init is None or len(start) > 1):
                start["x"], restart = first.linear_start().to(start["x"]), first.linear_start_for
        schedule = replace(built["x"][2], warm_up={name: parts[1] for name, parts in built.items()})
        schedule = self._as_the_spec_asks(schedule, fidelity)
        is_rough = spec.solver.leaves_step_to_schedule and schedule.is_fixed
        problem = Problem(fidelity, {name: parts[0] for name, parts in built.items()}, rough_prox=is_rough)
        solver = self._ready(solver, problem, start, schedule)
        problem = floored_for(problem, solver, schedule, survey)
        setup = Setup(problem, solver, start, None, None, schedule, spikes, restart)
        if not self._blind_run:
            return setup
        return self._blind_run.completed(
            setup, built["x"][2], survey, lambda known, y, *rest: Builder(known).setup(group, y, dtype, *rest)
        )

    def _ready(self, solver: Solver, problem: Problem, start: Blocks, schedule: Schedule) -> Solver:
        """With the schedule's step, if the spec leaves that open. It must be able to take this problem."""
        if self.spec.solver.leaves_step_to_schedule and schedule.data_weight:
            solver = solver.with_step(schedule.data_weight / problem.fidelity.mean_curvature())
        with self.spec.blame("solver"):
            if (x := start["x"]).ndim > 4 and not schedule.is_fixed and schedule.acceleration != "none":
                require_memory((REMEMBERED, *x.shape[2:]), x.element_size(), "the history of a run to convergence")
            if isinstance(solver, BlockSolver):
                solver.init(problem, start)
            if isinstance(solver, Minimiser):
                solver.energy(problem)
        return solver

    def _as_the_spec_asks(self, schedule: Schedule, fidelity: Fidelity) -> Schedule:
        config = self.spec.solver
        if config.init is not None or not fidelity.is_like_squares:  # the start is then no linear estimate
            schedule = replace(schedule, start_share=0.0)
        if config.max_iter is not None:
            schedule = replace(schedule, length=config.max_iter, is_fixed=bool(schedule.averaged_share))
        return replace(schedule, tol=config.tol, acceleration=config.acceleration)

    def _context(self, group: Group, dtype: torch.dtype, survey: Survey) -> Context:
        return replace(
            group.context,
            dtype=dtype,
            complex_images=group.operator(dtype).complex_images,
            count=survey.count,
            constants=survey.constants,
        )

    def _fidelity(self, group: Group, context: Context, y: Tensor, survey: Survey) -> Fidelity:
        config, operator, key = self.spec.fidelity, group.operator(context.dtype), (id(group), context.dtype)
        is_plain = config.type.endswith("least_squares")
        with self.spec.blame("operator" if is_plain else "fidelity"):
            if isinstance(operator, BlindOperator):
                if not is_plain:
                    raise InputError("a blind operator takes only least_squares; remove fidelity")
                self.one_at_a_time = True
                return BlindLeastSquares(operator, y[:1], survey.once("blocks", lambda: operator.start(y[:1])))
            if config.per_input or key not in self._fidelities:
                self._fidelities[key] = config.build(context, operator, y)
            return self._fidelities[key].with_data(y)

    def _solver(self, context: Context, blocks: list[str]) -> Solver:
        spec = self.spec
        with spec.blame("solver"):
            solver = spec.solver.build(context)
            if len(blocks) > 1 and not isinstance(solver, BlockSolver):
                raise InputError(f"{spec.solver.type} cannot estimate an operator; use bc_pnp, or leave solver out")
        for name in spec.priors:
            if name not in blocks:
                with spec.blame("prior", name):
                    raise InputError(f'this operator has no block "{name}"; {suggest(name, blocks)}')
        return solver

    def _prior(self, context: Context, name: str, block: Tensor, first: FirstImage) -> Built:
        def conditions() -> Conditions:
            self.one_at_a_time = True
            return first.conditions(name)

        def own_range() -> tuple[float, float]:
            if name == "x" and name in first.asked and first.fidelity.is_like_squares:
                return value_range(first.linear_start())
            self.one_at_a_time |= of_batch != usual_range(block)
            return value_range(block[:1])

        context = replace(context, shape=tuple(block.shape[1:]), complex_images=block.is_complex(), measure=conditions)
        context, of_batch = replace(context, value_range=own_range), value_range(block)
        key = (name, context.space, context.is_rgb, of_batch)
        if self.one_at_a_time or key not in self._priors:
            with self.spec.blame(*(("prior", name) if isinstance(self.spec.prior, dict) else ("prior",))):
                self._priors[key] = _with_warm_up(context, self.spec.priors.get(name, IdentityConfig()))
        return self._priors[key]

    def _data_weight(self, fidelity: Fidelity, solver: Solver) -> float | None:
        if self.spec.solver.leaves_step_to_schedule:
            return None if fidelity.is_like_squares else 1.0  # a long step is made for Gaussian noise
        return solver.data_weight(Problem(fidelity, {})) * fidelity.mean_curvature() / fidelity.curvature("x")


def _own_start(fidelity: Fidelity) -> Tensor:
    return fidelity.start()["x"]


def _with_warm_up(context: Context, config: PriorConfig) -> Built:
    plans: list[Schedule] = []
    prior, earlier = replace(context, plans=plans).prior(config), config.warm_up()
    built = {key: context.prior(stage) for key, stage in {id(stage): stage for stage in earlier}.items()}
    warm_up = [built[id(stage)] for stage in earlier]
    if plans and not (plans[0].levels or plans[0].is_fixed):  # one level serves throughout, whatever the prior is
        return prior, warm_up, plans[0]
    if not plans or (own := stages(prior, plans[0])) is None:
        return prior, warm_up, Schedule()
    return prior, warm_up + own, replace(plans[0], length=plans[0].length + len(warm_up) * plans[0].is_fixed)
