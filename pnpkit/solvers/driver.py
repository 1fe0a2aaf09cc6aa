"""The one loop: stopping per image, history, progress and non-finite values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from ..accel.precision import full_precision
from ..core.descent import Minimiser
from ..core.fidelity import Blocks
from ..core.krylov import poll_interval
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.schedule import Schedule
from ..core.schemes import DouglasRachford, ProximalGradient
from ..core.setup import Setup
from ..core.shortcuts import Shortcuts
from ..core.solver import Solver, State
from .acceleration import Plain, WarmUpMomentum, accelerator
from .batch import Batch
from .descent_batch import DescentBatch
from .layout import Layout
from .low_precision import PATIENCE, EarlySteps, roughened
from .outlook import Outlook
from .stalls import StallWatch
from .stops import Stop, stop_of
from .stretching import stretch_for

Progress = Callable[[float, int], None]
"""Told the share of the run that is likely to be done, and how many images are still running."""


@dataclass(frozen=True)
class Solution:
    """One image's run. After divergence, `state` is the last iterate before it."""

    state: State
    stop: Stop
    reason: str
    iterations: int
    prior_calls: int
    residual: float
    history: list[float]
    """The residual at each point that was evaluated."""
    objective: list[float] | None = None
    """For a solver that lowers one, its value at each point after the warm-up."""
    in_bfloat16: bool = False
    """Whether the prior ran in bfloat16 in some iterations. It never does in the one that gave `residual`."""


def run(setup: Setup, progress: Progress | None = None) -> list[Solution]:
    return iterate(setup.problem, setup.solver, setup.start, setup.schedule, progress)


@full_precision()
@torch.no_grad()
def iterate(
    problem: Problem,
    solver: Solver,
    start: Blocks | None = None,
    schedule: Schedule | None = None,
    progress: Progress | None = None,
) -> list[Solution]:
    """Run each image of the batch to its own stop."""
    schedule = schedule or Schedule()
    start = problem.fidelity.start() if start is None else start
    if schedule.phases:
        return [_in_phases(problem, start, schedule, progress)]
    if isinstance(solver, Minimiser) and _warm_up(problem, schedule):
        return _warm_up_then_descend(problem, solver, start, schedule, progress)
    return _Run(problem, solver, start, schedule).solutions(progress)


class _Run:
    """A warm-up, then perhaps some steps in low precision, and then the steps that are judged."""

    def __init__(self, problem: Problem, solver: Solver, start: Blocks, schedule: Schedule) -> None:
        self.calls, self.calls_after = list[None](), list[int]()
        self.problem = problem = replace(problem, on_prior_call=partial(self.calls.append, None))
        self.solver, self.schedule, self.stages = solver, schedule, _warm_up(problem, schedule)
        state = solver.init(problem, start)
        if schedule.is_denoising and type(solver.scheme) is DouglasRachford and solver.data_weight(problem) < 2:
            # With the dual variable at its fixed point's value, the prior is shown the measurements at once.
            state = {**state, "u": -solver.step_size(problem) * problem.grad(state["x"])}
        self.layout = Layout(state)
        self.point = self.mean = self.layout.pack(state)
        step, limit = solver.step_size(problem), solver.step_limit(problem)
        damping = [solver.damping(problem, name) for name in (state if len(problem.priors) > 1 else ["x"])]
        unsafe = limit is not None and step >= limit
        self.advice = f"the step {step:g} is not below {limit:g}; lower it, or use auto" if unsafe else _PRIOR_ADVICE
        # Extrapolation would change the answer: past the safe step it can settle on a point that the iteration
        # runs away from, and a hard threshold has a fixed point for nearly every support.
        risky = unsafe or solver.varies or any(prior.jumps for prior in problem.priors.values())
        is_plain = isinstance(solver, Minimiser) or (schedule.acceleration == "auto" and risky)
        self.acceleration = "none" if is_plain else schedule.acceleration
        has_momentum = (solver.momentum or (solver.scheme and solver.scheme.momentum)) and self.acceleration != "none"
        method = WarmUpMomentum(self.point, step / limit if limit else 0.0) if has_momentum else Plain()
        self.batch = Batch(self.point, method, self.layout.sizes, damping)
        if isinstance(solver, Minimiser):
            self.batch = DescentBatch(self.point, solver, self.layout.unpack, damping[0])
        if not (schedule.is_fixed or unsafe):  # the warm-up only chooses where the search for a fixed point starts
            self.batch.fallback = self.point
        # Stretched and rough steps are worse at first, so they are only for a run that may go on until it arrives.
        seeks = schedule.tol > 0 and not schedule.is_fixed and schedule.length - len(self.stages) >= 4 * PATIENCE
        self.may_hurry = seeks and self.acceleration in ("auto", "anderson") and not risky
        self.rough: dict[str, Prior] | None = None
        self.early: EarlySteps | None = None
        self.watch: StallWatch | None = None
        self.in_bfloat16 = any(stage["x"].is_rough for stage in self.stages if "x" in stage)
        is_ours = solver.inherits("step") and type(solver.scheme) in (DouglasRachford, ProximalGradient)
        self.copies = not (is_ours and problem.fidelity.least_squares and isinstance(problem.operator, Shortcuts))

    def solutions(self, progress: Progress | None) -> list[Solution]:
        batch, warm_up, last, found = self.batch, len(self.stages), self.schedule.length, dict[int, Solution]()
        outlook = Outlook(self.schedule, warm_up, self.in_bfloat16)
        for k in range(last + 1):
            if k == warm_up:
                self._begin_search()
            elif k == warm_up + 2 and self.schedule.is_denoising:
                batch.follow(self._accelerator())
            self._advance(k)
            # A look stalls an accelerator, and only divergence can end a warm-up, which can as well be seen later.
            is_unwatched = k < warm_up and (self.problem.is_joined or not self.point.is_cpu)
            residual = None
            if k == last or not (is_unwatched or (k + 1 - warm_up) % poll_interval(self.point)):
                found |= self._ended(k)
                residual = float(batch.residual.max()) if progress and batch.images else None
            if progress:
                progress(outlook.share(k + 1, residual), len(batch.images))
            if not batch.images:
                break
        return [found[image] for image in sorted(found)]

    def _begin_search(self) -> None:
        schedule, first = self.schedule, len(self.stages)
        self.rough = roughened(self.problem.priors, self.problem) if self.may_hurry else None
        if schedule.is_denoising:  # its first two steps usually end it, and have no use for a memory
            self.batch.settle(Plain(), schedule.tol)
        elif self.rough:
            self.early, self.in_bfloat16 = EarlySteps(self.problem, schedule, first, self.batch.damping[0]), True
            self.batch.fallback = self.point
            self.batch.follow(self._accelerator())
        else:
            self.batch.settle(self._accelerator(), schedule.tol)
        if not (schedule.is_fixed or isinstance(self.solver, Minimiser)):
            self.watch = StallWatch(self.point, first, schedule.length, schedule.tol, min(self.batch.damping))

    def _accelerator(self) -> Plain:
        stretch = stretch_for(self.problem, self.solver, self.layout.likes["x"]) if self.may_hurry else None
        has_steps_left = len(self.stages) < self.schedule.length
        return accelerator(self.acceleration if has_steps_left else "none", self.point, stretch)

    def _advance(self, k: int) -> None:
        problem, left = self.problem, len(self.stages) - k
        if left > 0:
            problem = replace(problem, priors=self.stages[k], pace=self.schedule.pace)
        elif self.early and self.rough:
            problem = replace(problem, priors=self.rough)
        image = self.layout.pack(self.solver.at(k).step(problem, self.layout.unpack(self.point, self.copies)))
        self.calls_after.append(len(self.calls))
        self.point = self.batch.advance(self.point, image)
        averaged = math.ceil(self.schedule.averaged_share * len(self.stages))
        if 0 < left <= averaged:
            self.mean = image.clone() if left == averaged else self.mean.lerp_(image, 1 / (averaged - left + 1))
            self.point = self.mean if left == 1 else self.point
        else:
            self.mean = image[:, :0].clone()  # which frees the start

    def _ended(self, k: int) -> dict[int, Solution]:
        """The images that have stopped, which now leave the batch."""
        batch, found = self.batch, {}
        if self.early and not self.early.go_on(k + 1, residuals := batch.latest.where(batch.sound, math.inf).tolist()):
            self.early, is_sound = None, all(map(math.isfinite, residuals))
            batch.settle(batch.method if is_sound else self._accelerator(), self.schedule.tol)
        stalls = None
        if self.watch and not self.early and self.watch.is_due(k + 1):
            stalls = self.watch.verdicts(self.point, batch.history[:, : k + 1])
        for end in batch.ended(k == self.schedule.length, stalls):
            last, (stop, reason) = len(end.history) - 1, stop_of(end, self.schedule, self.advice)
            state, calls = self.layout.unpack(end.answer), self.calls_after[last]
            found[end.image] = Solution(
                state, stop, reason, last, calls, end.residual, end.history, end.objective, self.in_bfloat16
            )
        if found:
            self._keep([row for row, image in enumerate(batch.images) if image not in found])
        return found

    def _keep(self, running: list[int]) -> None:
        if not running:
            self.batch.images = []
            return
        rows = torch.tensor(running, device=self.point.device)
        self.problem, self.point, self.mean = self.problem.select(rows), self.point[rows], self.mean[rows]
        self.batch.select(rows)
        if self.watch:
            self.watch.earlier = self.watch.earlier[rows]


def _in_phases(problem: Problem, blocks: Blocks, schedule: Schedule, progress: Progress | None) -> Solution:
    runs: list[Solution] = []

    def report(done: float, running: int) -> None:
        if progress:
            before = sum(earlier.length for earlier in schedule.phases[: len(runs)])
            progress((before + done * phase.length) / max(1, schedule.length), running or phase is not last)

    last = schedule.phases[-1]
    for phase in schedule.phases:
        part, solver, start, own = phase.begin(problem, blocks)
        runs += iterate(part, solver, start, own, report)
        blocks = phase.end(solver, runs[-1].state, blocks)
        if runs[-1].stop == "diverged":
            break
    iterations = sum(run.iterations for run in runs)
    return replace(
        runs[-1],
        state=dict(blocks),
        reason=runs[-1].reason.replace(f"of {runs[-1].iterations} iterations", f"of {iterations} iterations"),
        iterations=iterations,
        prior_calls=sum(run.prior_calls for run in runs),
        in_bfloat16=any(run.in_bfloat16 for run in runs),
        history=[residual for run in runs[:-1] for residual in run.history[:-1]] + runs[-1].history,
    )


def _warm_up_then_descend(
    problem: Problem, solver: Minimiser, start: Blocks, schedule: Schedule, progress: Progress | None
) -> list[Solution]:
    """The warm-up is a fixed run of another solver, and only chooses where the descent starts."""
    count, opening = len(_warm_up(problem, schedule)), schedule.opening or Schedule()
    step = opening.data_weight / problem.fidelity.mean_curvature() if opening.data_weight else solver.step_size(problem)
    share = opening.averaged_share or 1 / count
    opening = replace(opening, warm_up=schedule.warm_up, averaged_share=share, length=count, is_fixed=True)

    def during_warm_up(done: float, _: int) -> None:
        if progress:
            progress(done * count / schedule.length, len(problem.y))

    def afterwards(done: float, running: int) -> None:
        if progress:
            progress(done + (1 - done) * count / schedule.length, running)

    opened = iterate(replace(problem, rough_prox=True), solver.for_warm_up(step), start, opening, during_warm_up)
    x = torch.cat([start["x"][[row]] if run.stop == "diverged" else run.state["x"] for row, run in enumerate(opened)])
    rest = replace(schedule, warm_up={}, length=schedule.length - count)
    return [
        replace(
            run,
            iterations=first.iterations + run.iterations,
            prior_calls=first.prior_calls + run.prior_calls,
            in_bfloat16=first.in_bfloat16,
            history=first.history[:-1] + run.history,
        )
        for first, run in zip(opened, iterate(problem, solver, {"x": x}, rest, afterwards), strict=True)
    ]


def _warm_up(problem: Problem, schedule: Schedule) -> list[dict[str, Prior]]:
    """The priors of the first iterations. A warm-up that would crowd out the final priors is run faster."""
    stages = {block: schedule.warm_up.get(block) or [prior] for block, prior in problem.priors.items()}
    longest, length = max(map(len, schedule.warm_up.values()), default=0), schedule.length
    count = length if schedule.averaged_share else min(longest, length - math.ceil(length / 10))
    return [{block: priors[k * len(priors) // count] for block, priors in stages.items()} for k in range(count)]


_PRIOR_ADVICE = "the prior may be expansive: relax it, or run pnpkit verify"
