"""Images whose priors chose their own strength, solved as one batch. Each keeps its levels, its step and its pace."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor

from ..core.fidelity import Blocks
from ..core.prior import Prior
from ..core.problem import Problem
from ..core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent
from ..core.setup import Setup
from ..plugins.fidelities.least_squares import LeastSquares
from ..plugins.priors.joining import joined, kind_of, one_for_each

_LINEAR_IN_THE_STEP = (DouglasRachford, HalfQuadratic, ProximalGradient)
"""For these, another step is the same as another weight on the data."""


def batch_key(setup: Setup) -> Hashable:
    """Equal for setups that can be joined."""
    problem, solver, schedule, x = setup.problem, setup.solver, setup.schedule, setup.start["x"]
    scheme = type(solver.scheme)
    is_ours = scheme in (*_LINEAR_IN_THE_STEP, RedDescent) and all(map(solver.inherits, ("step", "init", "at")))
    if not is_ours or len(x) > 1 or len(setup.start) > 1 or schedule.phases or schedule.level is None:
        return id(setup)
    step = solver.step_size(problem)
    is_free = schedule.is_fixed and scheme in _LINEAR_IN_THE_STEP
    shares = (solver.damping(problem, "x"), step / (solver.step_limit(problem) or 1.0))
    return (
        (x.shape, x.dtype, problem.rough_prox, *(round(share, 9) for share in shares)),
        None if is_free else (id(problem.operator), step),
        (schedule.length, schedule.is_fixed, schedule.averaged_share),
        (schedule.is_denoising, schedule.pace and schedule.pace.relaxation),
        tuple(map(kind_of, [problem.prior, *schedule.warm_up.get("x", ())])),
    )


def as_one(setups: Sequence[Setup]) -> Setup:
    """Of one key. It serves to run them, and each image's own setup serves to finish its answer."""
    first = setups[0]
    if len(setups) == 1:
        return first
    x, steps = torch.cat([one.start["x"] for one in setups]), [one.solver.step_size(one.problem) for one in setups]
    like = x[:0].clone()
    stages = [
        joined(priors, like) for priors in zip(*(one.schedule.warm_up.get("x", ()) for one in setups), strict=True)
    ]
    schedule = replace(first.schedule, warm_up={"x": stages})
    if pace := schedule.pace:
        gains = [float((one.schedule.pace or pace).dual_gain) for one in setups]
        schedule = replace(schedule, pace=replace(pace, dual_gain=one_for_each(gains, like)))
    problem = JoinedProblem.of([one.problem for one in setups], [step / steps[0] for step in steps], like)
    solver = first.solver.with_step(steps[0])  # an automatic step would change when the first image leaves the batch
    return Setup(problem, solver, {"x": x}, None, schedule=schedule)


@dataclass(frozen=True, kw_only=True)
class JoinedProblem(Problem):
    """The prior takes all images at once. So does the data term, where they share an operator that allows it."""

    parts: Sequence[Problem]
    weights: Sequence[float]
    """Each image's step, over the solver's."""
    on_device: Tensor
    """The same, to broadcast against the images."""
    shared: LeastSquares | None

    is_joined = True

    @classmethod
    def of(cls, parts: Sequence[Problem], weights: Sequence[float], like: Tensor) -> Self:
        first, shared = parts[0].fidelity, None
        if type(first) is LeastSquares and all(
            p.operator is first.operator and p.fidelity.least is None for p in parts
        ):
            shared = first.with_data(torch.cat([part.y for part in parts]))
        priors: dict[str, Prior] = {"x": joined([part.prior for part in parts], like)}
        own = partial(cls, parts=parts, weights=weights, on_device=one_for_each(weights, like), shared=shared)
        return own(shared or first, priors, rough_prox=parts[0].rough_prox)

    def select(self, images: Tensor | slice) -> Self:
        rows = range(len(self.parts))[images] if isinstance(images, slice) else images.tolist()
        kept = self.of([self.parts[row] for row in rows], [self.weights[row] for row in rows], self.on_device)
        return replace(kept, on_prior_call=self.on_prior_call)

    def grad(self, x: Tensor | Blocks, block: str = "x") -> Tensor:
        if self.shared:
            return self.on_device * super().grad(x)
        images = (x if isinstance(x, Tensor) else x["x"]).split(1)
        return self.on_device * torch.cat([part.grad(one) for part, one in zip(self.parts, images, strict=True)])

    def prox(self, z: Tensor, gamma: float, guess: Tensor | None = None) -> Tensor:
        if self.shared:
            if set(self.weights) == {1.0}:
                return super().prox(z, gamma, guess)
            steps, longest = gamma * self.on_device, gamma * max(self.weights)
            if (x := self.shared.prox_each(guess if self.rough_prox else None, z, steps, longest)) is not None:
                return x
        guesses = [None] * len(z) if guess is None else guess.split(1)
        each = zip(self.parts, z.split(1), self.weights, guesses, strict=True)
        return torch.cat([part.prox(one, gamma * weight, near) for part, one, weight, near in each])
