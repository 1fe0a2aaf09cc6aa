"""The one loop: stopping per image, history, progress and non-finite values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from ..accel.precision import full_precision
from ..core.descent import Minimiser
from ..core.errors import InputError
from ..core.fidelity import Blocks
from ..core.krylov import poll_interval
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.schedule import Schedule
from ..core.setup import Setup
from ..core.solver import Solver, State
from ..core.tensors import flat, unflat
from .acceleration import Plain, WarmUpMomentum, accelerator
from .batch import BLOW_UP, Batch, End
from .descent_batch import DescentBatch

Stop = Literal["converged", "completed", "max_iter", "diverged"]
"""From best to worst."""
Progress = Callable[[float, int], None]
"""Told the share of the iterations that is done, and how many images are still running."""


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
    max_iter, acceleration = schedule.length, "none" if isinstance(solver, Minimiser) else schedule.acceleration
    calls: list[None] = []
    problem = replace(problem, on_prior_call=lambda: calls.append(None))
    layout = solver.init(problem, start)
    step, limit = solver.step_size(problem), solver.step_limit(problem)
    damping = [solver.damping(problem, name) for name in (layout if len(problem.priors) > 1 else ["x"])]
    unsafe = limit is not None and step >= limit
    advice = f"the step {step:g} is not below {limit:g}; lower it, or use auto" if unsafe else _PRIOR_ADVICE
    point = _pack(layout, layout)
    # Extrapolation would change the answer: past the safe step it can settle on a point that the iteration
    # runs away from, and a hard threshold has a fixed point for nearly every support.
    risky = unsafe or solver.varies or any(prior.jumps for prior in problem.priors.values())
    acceleration = "none" if acceleration == "auto" and risky else acceleration
    stages = _warm_up(problem, schedule)
    has_momentum = (solver.momentum or (solver.scheme and solver.scheme.momentum)) and acceleration != "none"
    method = WarmUpMomentum(point, step / limit if limit else 0.0) if has_momentum else Plain()
    batch = Batch(point, method, _sizes(layout), damping)
    if isinstance(solver, Minimiser):
        batch = DescentBatch(point, solver, lambda rows: _unpack(rows, layout), damping[0])
    if not (schedule.is_fixed or unsafe):  # the warm-up only chooses where the search for a fixed point starts
        batch.fallback = point
    mean, averaged = point, math.ceil(schedule.averaged_share * len(stages))
    solutions: dict[int, Solution] = {}
    calls_after = []
    for k in range(max_iter + 1):
        if k == len(stages):
            # With no step left to extrapolate, the memory of twenty iterates would be made for nothing.
            batch.settle(accelerator(acceleration if k < max_iter else "none", point), schedule.tol)
        current = replace(problem, priors=stages[k], pace=schedule.pace) if k < len(stages) else problem
        image = _pack(solver.at(k).step(current, _unpack(point, layout)), layout)
        calls_after.append(len(calls))
        point = batch.advance(point, image)
        if 0 < len(stages) - k <= averaged:
            mean = mean.lerp(image, 1 / (averaged - (len(stages) - k) + 1))
            point = mean if k == len(stages) - 1 else point
        if (k + 1) % poll_interval(point) and k < max_iter:
            continue
        for end in batch.ended(all_of_them=k == max_iter):
            stop, reason = _stop(end, schedule, advice)
            last = len(end.history) - 1
            state = _unpack(end.answer, layout)
            solutions[end.image] = Solution(
                state, stop, reason, last, calls_after[last], end.residual, end.history, end.objective
            )
        running = [row for row, number in enumerate(batch.images) if number not in solutions]
        if progress:
            progress(k / max(1, max_iter), len(running))
        if not running:
            break
        if len(running) < len(point):
            rows = torch.tensor(running, device=point.device)
            problem, point, mean = problem.select(rows), point[rows], mean[rows]
            batch.select(rows)
    return [solutions[image] for image in sorted(solutions)]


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
    return replace(
        runs[-1],
        state=dict(blocks),
        reason=runs[-1].reason.replace(f"of {last.length} iterations", f"of {schedule.length} iterations"),
        iterations=sum(run.iterations for run in runs),
        prior_calls=sum(run.prior_calls for run in runs),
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


def _stop(end: End, schedule: Schedule, advice: str) -> tuple[Stop, str]:
    tol = schedule.tol
    if end.failure:
        return "diverged" if end.diverged else "max_iter", end.failure
    if not end.stopped and schedule.is_fixed:
        return "completed", f"the schedule of {schedule.length} iterations ran to its end; it seeks no fixed point"
    if not end.stopped:
        return "max_iter", f"the iterations ran out with the residual at {end.residual:.1e}, above tol = {tol:g}"
    if end.diverged:
        cause = f"the updates grew {BLOW_UP}-fold" if math.isfinite(end.residual) else "NaN or infinity appeared"
        return "diverged", f"{cause} at iteration {len(end.history) - 1}; {advice}"
    if end.objective is not None:
        return "converged", f"the gradient of the objective reached {tol:g}, so this is a stationary point"
    return "converged", f"the residual reached {tol:g}"


def _pack(state: State, layout: State) -> Tensor:
    """The whole state as one real row per image, so that extrapolation treats every part alike."""
    if not hasattr(state, "keys") or set(state) != set(layout):
        raise InputError(f"the solver's step must return a dict with the keys {', '.join(layout)}")
    rows = [flat(state[name]) for name in layout]
    return rows[0] if len(rows) == 1 else torch.cat(rows, dim=1)


def _sizes(layout: State) -> list[int]:
    return [entry[0].numel() * (1 + entry.is_complex()) for entry in layout.values()]


def _unpack(rows: Tensor, layout: State) -> State:
    # Copies, since a plugin's step may write into its state.
    parts = zip(layout.items(), rows.clone().split(_sizes(layout), dim=1), strict=True)
    return {name: unflat(part, like) for (name, like), part in parts}
