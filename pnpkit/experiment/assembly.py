"""From a batch's measurements to its fidelity, priors and start."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from torch import Tensor

from ..core.blind import BlindLeastSquares, BlindOperator, BlockSolver
from ..core.errors import InputError, suggest
from ..core.fidelity import Fidelity
from ..core.operator import Operator
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.schedule import Schedule
from ..core.setup import Setup
from ..core.solver import Solver
from ..defaults.conditions import Conditions, measure, measure_block, smooth_start
from ..plugins.priors.configs.classical import IdentityConfig
from ..plugins.priors.levelled import stages
from ..registry import PriorConfig
from ..spec.model import Spec
from .context import Context

T = TypeVar("T")


class Assembly:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.is_plain = spec, spec.fidelity.type.endswith("least_squares")
        self.one_at_a_time = False
        """Whether the operator or a prior is fitted to each image, so that images cannot share a batch."""
        self._priors: dict[Hashable, tuple[Prior, list[Prior], Schedule]] = {}
        self._findings: dict[Hashable, dict[str, Any]] = {}

    def fidelity(self, context: Context, operator: Operator, y: Tensor, image: Hashable) -> Fidelity:
        spec = self.spec
        with spec.blame("operator" if self.is_plain else "fidelity"):
            if not isinstance(operator, BlindOperator):
                return spec.fidelity.build(context, operator, y)
            if not self.is_plain:
                raise InputError("a blind operator takes only least_squares; remove fidelity")
            self.one_at_a_time = True
            return BlindLeastSquares(operator, y[:1], self._once(image, "start", lambda: operator.start(y[:1])))

    def setup(self, context: Context, fidelity: Fidelity, image: Hashable, scale: float) -> Setup:
        """`image` names the first of the batch, and `scale` is its unit."""
        spec, start = self.spec, dict(fidelity.start())
        with spec.blame("solver"):
            solver = spec.solver.build(context)
            if len(start) > 1 and not isinstance(solver, BlockSolver):
                raise InputError(f"{spec.solver.type} cannot estimate an operator; use bc_pnp, or leave solver out")
        for name in spec.priors:
            if name not in start:
                with spec.blame("prior", name):
                    raise InputError(f'this operator has no block "{name}"; {suggest(name, list(start))}')
        first, asked = fidelity.with_data(fidelity.y[:1]), set()

        def conditions(block: str) -> Conditions:
            asked.add(block)
            self.one_at_a_time = True
            of_image = self._once(image, "x", partial(self._measure, first, solver, scale))
            return of_image if block == "x" else measure_block(first, block, of_image)

        priors, warm_up, schedule = {}, {}, Schedule()
        for name, block in start.items():
            priors[name], warm_up[name], planned = self._prior(context, name, block, partial(conditions, name))
            schedule = planned if name == "x" else schedule
        if self.one_at_a_time:
            fidelity, start = first, {name: block[:1] for name, block in start.items()}
        if "x" in asked and fidelity.gaussian and (spec.solver.init is None or len(start) > 1):
            start["x"] = self._once(image, "smooth", lambda: smooth_start(fidelity, conditions("x"))).to(start["x"])
        problem = Problem(fidelity, priors, rough_prox=schedule.is_fixed and spec.solver.leaves_step_to_schedule)
        if schedule.data_weight and spec.solver.leaves_step_to_schedule:
            solver = solver.with_step(schedule.data_weight * solver.auto_step(problem))
        with spec.blame("solver"):
            if isinstance(solver, BlockSolver):
                solver.init(problem, start)
        schedule = replace(schedule, warm_up=warm_up, tol=spec.solver.tol, acceleration=spec.solver.acceleration)
        if spec.solver.max_iter is not None:
            schedule = replace(schedule, length=spec.solver.max_iter, is_fixed=bool(schedule.averaged_share))
        return Setup(problem, solver, start, None, schedule=schedule)

    def _prior(
        self, context: Context, name: str, block: Tensor, conditions: Callable[[], Conditions]
    ) -> tuple[Prior, list[Prior], Schedule]:
        context = replace(context, shape=tuple(block.shape[1:]))
        if self.one_at_a_time:
            context = replace(context, complex_images=block.is_complex())
        key = (name, context.shape, context.dtype, context.complex_images)
        if self.one_at_a_time or key not in self._priors:
            with self.spec.blame(*(("prior", name) if isinstance(self.spec.prior, dict) else ("prior",))):
                config = self.spec.priors.get(name, IdentityConfig())
                self._priors[key] = _with_warm_up(replace(context, measure=conditions), config)
        return self._priors[key]

    def _measure(self, fidelity: Fidelity, solver: Solver, scale: float) -> Conditions:
        data = self.spec.data
        known = fidelity.gaussian and (data.noise is not None or not data.measurements)
        free = None if fidelity.gaussian else 1.0  # a long step is made for Gaussian noise
        gain = free if self.spec.solver.leaves_step_to_schedule else solver.data_weight(Problem(fidelity, {}))
        return measure(fidelity, (data.noise or 0) / scale if known else None, gain)

    def _once(self, image: Hashable, what: str, find: Callable[[], T]) -> T:
        """Found once for each image, so that its problem is the same in every precision."""
        findings = self._findings.setdefault(image, {})
        if what not in findings:
            findings[what] = find()
        return findings[what]

    def forget(self, image: Hashable) -> None:
        self._findings.pop(image, None)


def _with_warm_up(context: Context, config: PriorConfig) -> tuple[Prior, list[Prior], Schedule]:
    plans: list[Schedule] = []

    def planned(is_averaged: bool) -> Schedule:
        plans.append(context.schedule(is_averaged))
        return plans[-1]

    prior, earlier = replace(context, plan=planned).prior(config), config.warm_up()
    built = {key: context.prior(stage) for key, stage in {id(stage): stage for stage in earlier}.items()}
    warm_up = [built[id(stage)] for stage in earlier]
    if not plans or (own := stages(prior, plans[0])) is None:
        return prior, warm_up, Schedule()
    return prior, warm_up + own, replace(plans[0], length=plans[0].length + len(warm_up) * plans[0].is_fixed)
