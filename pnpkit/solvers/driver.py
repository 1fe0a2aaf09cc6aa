"""The one loop: stopping per image, history, progress and non-finite values."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.krylov import poll_interval
from ..core.problem import Problem
from ..core.protocols import Blocks, Prior, Solver, State
from ..core.structure import Sparse, innermost
from ..core.tensors import flat, full_precision, norm, unflat
from .acceleration import Nesterov, Plain, accelerator, keep_rows

Stop = Literal["converged", "max_iter", "diverged"]

MAX_ITER, WARM_MOMENTUM = 500, 0.85
BLOW_UP = 100
"""A run has diverged once one update is this many times larger than both the start and the first update."""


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


@full_precision()
@torch.no_grad()
def iterate(
    problem: Problem,
    solver: Solver,
    start: Blocks | None = None,
    *,
    tol: float = 1e-5,
    max_iter: int | None = None,
    acceleration: str = "auto",
    progress: Callable[[float, int], None] | None = None,
) -> list[Solution]:
    """Run each image of the batch to its own stop. `progress` is told the share of max_iter and the images left."""
    if max_iter is None:
        max_iter = problem.prior.iterations or MAX_ITER
    layout = solver.init(problem, problem.fidelity.start() if start is None else start)
    calls: list[None] = []
    problem = replace(problem, on_prior_call=lambda: calls.append(None))
    step, limit = solver.step_size(problem), solver.step_limit(problem)
    damping = [solver.damping(problem, name) for name in (layout if len(problem.priors) > 1 else ["x"])]
    unsafe = limit is not None and step >= limit
    advice = f"the step {step:g} is not below {limit:g}; lower it, or use auto" if unsafe else _PRIOR_ADVICE
    point = _pack(layout, layout)
    # A step so small that it is lost in rounding must not look like a fixed point.
    resolution = torch.finfo(point.dtype).eps / 4
    # Extrapolation would change the answer: past the safe step it can settle on a point that the iteration
    # runs away from, and a hard threshold has a fixed point for nearly every support.
    risky = unsafe or solver.varies or any(isinstance(innermost(prior), Sparse) for prior in problem.priors.values())
    acceleration = "none" if acceleration == "auto" and risky else acceleration
    stages = _warm_up(problem, max_iter)
    method: Plain = (
        Nesterov(point, WARM_MOMENTUM) if (solver.iterates or solver.momentum) and acceleration != "none" else Plain()
    )
    batch, averaged = _Batch(point), math.ceil(problem.prior.averaged_share * len(stages))
    solutions: dict[int, Solution] = {}
    calls_after = []
    for k in range(max_iter + 1):
        if k == len(stages):
            method = accelerator(acceleration, point)
            batch.settle(method.keeps_best)
        current = replace(problem, priors=stages[k]) if k < len(stages) else problem
        image = _pack(solver.at(k).step(current, _unpack(point, layout)), layout)
        calls_after.append(len(calls))
        update = norm(image - point)
        answer, shares = point, [_share(update, point)]
        if len(problem.priors) > 1:
            # Each block against its own size, or a small one could stop the run while it still moves.
            before, after = (rows.split(_sizes(layout), dim=1) for rows in (point, image))
            shares = [_share(norm(b - a), a) for a, b in zip(before, after, strict=True)]
            # An extrapolated kernel or map need not keep its prior's constraints.
            answer = torch.cat([before[0], *after[1:]], dim=1)
        shares = [s if d == 1 else s.clamp_min(resolution) / d for s, d in zip(shares, damping, strict=True)]
        residual = functools.reduce(torch.maximum, shares)
        kept, following = method.advance(point, image, update)
        batch.record(k, answer, update, residual, kept, tol if k >= len(stages) else -1.0)
        point = following
        if 0 < len(stages) - k <= averaged:
            batch.mean = batch.mean.lerp(image, 1 / (averaged - (len(stages) - k) + 1))
            point = batch.mean if k == len(stages) - 1 else point
        if k % poll_interval(point) and k < max_iter:
            continue
        stopped = batch.stopped_at >= 0 if k < max_iter else torch.ones_like(kept)
        finished = stopped.nonzero()[:, 0].tolist()
        for row in finished:
            solutions[batch.images[row]] = batch.solution(row, layout, calls_after, tol, advice)
        if progress:
            progress(k / max(1, max_iter), len(point) - len(finished))
        if len(finished) == len(point):
            break
        if finished:
            running = (~stopped).nonzero()[:, 0]
            problem, point = problem.select(running), point[running]
            keep_rows(method, running)
            batch.select(running)
    return [solutions[image] for image in sorted(solutions)]


def _warm_up(problem: Problem, max_iter: int) -> list[dict[str, Prior]]:
    """The priors of the first iterations. A schedule that would crowd out the final priors is run faster."""
    schedules = {block: prior.warm_up or [prior] for block, prior in problem.priors.items()}
    count = min(max(len(prior.warm_up) for prior in problem.priors.values()), max_iter - math.ceil(max_iter / 10))
    count = max_iter if problem.prior.averaged_share else count
    return [{block: priors[k * len(priors) // count] for block, priors in schedules.items()} for k in range(count)]


_PRIOR_ADVICE = "the prior may be expansive: relax it, or run pnpkit verify"


class _Batch:
    """Each running image's answer so far. An answer freezes on the device when its image stops."""

    def __init__(self, point: Tensor) -> None:
        self.images, self.keeps_best = list(range(len(point))), False
        self.answer = self.mean = point
        self.scale = norm(point)
        self.residual = torch.full_like(self.scale, math.inf)
        self.stopped_at = torch.full_like(self.scale, -1, dtype=torch.long)
        self.diverged = torch.zeros_like(self.scale, dtype=torch.bool)
        self.history = self.scale.new_empty(len(point), 64)

    def settle(self, keeps_best: bool) -> None:
        """From here on the priors are the final ones, and residuals under earlier ones no longer count."""
        self.keeps_best, self.residual = keeps_best, self.residual.where(self.diverged, math.inf)

    def record(self, k: int, point: Tensor, update: Tensor, residual: Tensor, kept: Tensor, tol: float) -> None:
        if k == 0:
            self.scale = torch.maximum(self.scale, update)
        if k == self.history.shape[1]:
            self.history = self.history.repeat(1, 2)
        self.history[:, k] = residual
        counts = kept & (self.stopped_at < 0)
        sound = update.isfinite() & (update <= BLOW_UP * self.scale)
        replaces = counts & ~(residual > self.residual) if self.keeps_best else counts
        self.answer = torch.where((replaces & sound)[:, None], point, self.answer)
        self.residual = torch.where(replaces | (counts & ~sound), residual, self.residual)
        self.diverged = self.diverged | (counts & ~sound)
        self.stopped_at = torch.where(counts & (~sound | (residual <= tol)), k, self.stopped_at)

    def select(self, rows: Tensor) -> None:
        self.images = [self.images[row] for row in rows.tolist()]
        keep_rows(self, rows)

    def solution(self, row: int, layout: State, calls_after: list[int], tol: float, advice: str) -> Solution:
        k, residual = int(self.stopped_at[row]), float(self.residual[row])
        stop: Stop
        if k < 0:
            k, stop = len(calls_after) - 1, "max_iter"
            reason = f"the iterations ran out with the residual at {residual:.1e}, above tol = {tol:g}"
        elif self.diverged[row]:
            cause = f"the updates grew {BLOW_UP}-fold" if math.isfinite(residual) else "NaN or infinity appeared"
            stop, reason = "diverged", f"{cause} at iteration {k}; {advice}"
        else:
            stop, reason = "converged", f"the residual reached {tol:g}"
        state = _unpack(self.answer[row : row + 1].clone(), layout)
        return Solution(state, stop, reason, k, calls_after[k], residual, self.history[row, : k + 1].tolist())


def _pack(state: State, layout: State) -> Tensor:
    """The whole state as one real row per image, so that extrapolation treats every part alike."""
    if not hasattr(state, "keys") or set(state) != set(layout):
        raise InputError(f"the solver's step must return a dict with the keys {', '.join(layout)}")
    rows = [flat(state[name]) for name in layout]
    return rows[0] if len(rows) == 1 else torch.cat(rows, dim=1)


def _share(update: Tensor, point: Tensor) -> Tensor:
    return torch.where(update == 0, 0.0, update / norm(point))


def _sizes(layout: State) -> list[int]:
    return [entry[0].numel() * (1 + entry.is_complex()) for entry in layout.values()]


def _unpack(rows: Tensor, layout: State) -> State:
    # Copies, since a plugin's step may write into its state.
    parts = zip(layout.items(), rows.clone().split(_sizes(layout), dim=1), strict=True)
    return {name: unflat(part, like) for (name, like), part in parts}
