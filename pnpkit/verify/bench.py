"""A problem in one precision, with the rounding that its components actually show."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..core.operator import Operator
from ..core.prior import Prior
from ..core.problem import apply_prior
from ..core.setup import Setup
from ..core.structure import innermost, spectrum_of
from ..core.tensors import cast, noise_like, norm

HALF, SINGLE, DOUBLE = 8e-3, 4e-6, 1e-12
"""The relative error allowed to one evaluation of a component, in 16, 32 and 64 bits."""


@dataclass(frozen=True, kw_only=True)
class Bench(Setup):
    operator_rounding: float
    prior_rounding: float

    @property
    def operator(self) -> Operator:
        return self.problem.operator

    @property
    def prior(self) -> Prior:
        return self.problem.prior

    @property
    def rounding(self) -> float:
        return max(self.operator_rounding, self.prior_rounding)

    def tensor(self, x: Tensor) -> Tensor:
        """`x` on this bench's device and in its precision."""
        return cast(x, self.start["x"].dtype, self.start["x"].device)

    def D(self, x: Tensor) -> Tensor:
        return apply_prior(self.prior, x)

    def image(self, index: int) -> "Bench":
        one = slice(index, index + 1)
        return replace(
            self,
            problem=self.problem.select(one),
            start={name: block[one] for name, block in self.start.items()},
            truth=None if self.truth is None else self.truth[one],
        )


def working_bench(setup: Setup) -> Bench:
    if setup.start["x"].real.dtype == torch.float64:
        return _measured(setup)
    return Bench(**vars(setup), operator_rounding=SINGLE, prior_rounding=SINGLE)


def precise_bench(working: Bench, build: Callable[[torch.dtype], Setup]) -> Bench:
    """The problem in float64, as far as each component allows."""
    if working.start["x"].real.dtype == torch.float64:
        return working
    fidelity = working.problem.fidelity.with_data(cast(working.problem.y, torch.float64))
    if len(working.start) == 1:
        fidelity.operator = _SingleOperator(working.operator)
    start = {name: cast(block, torch.float64) for name, block in working.start.items()}
    truth = None if working.truth is None else cast(working.truth, torch.float64)
    setup = Setup(replace(working.problem, fidelity=fidelity), working.solver, start, truth, schedule=working.schedule)
    priors = dict(working.problem.priors)
    with contextlib.suppress(Exception):  # a component that only knows float32 may fail in any way
        rebuilt = build(torch.float64)
        priors = dict(rebuilt.problem.priors)
        if _agree(working.operator.gram, rebuilt.problem.operator.gram, start["x"][:1]):
            setup = rebuilt
    if not innermost(priors["x"]) and not _agree(working.D, lambda x: apply_prior(priors["x"], x), _small(setup)):
        priors["x"] = _SinglePrior(working.prior)
    return _measured(replace(setup, problem=replace(setup.problem, priors=priors)))


def _agree(single: Callable[[Tensor], Tensor], double: Callable[[Tensor], Tensor], like: Tensor) -> bool:
    """Whether a rebuilt component is the same map. One that draws random numbers in its dtype is not."""
    x = like + 0.1 * (float(like.abs().max()) or 1.0) * noise_like(like, seed=0)
    try:
        expected = _in_single(single, x)
        return bool(norm(double(x.clone()) - expected) <= 1e-3 * norm(expected))
    except Exception:
        return False


def _small(setup: Setup) -> Tensor:
    x = setup.start["x"][:1]
    return x[..., :32, :32] if setup.problem.priors["x"].local else x


def _measured(setup: Setup) -> Bench:
    problem, operator = setup.problem, setup.problem.operator
    of_operator = of_prior = DOUBLE
    if spectrum_of(operator) is None:
        of_operator = max(_rounding(operator.A, setup.start["x"][:1]), _rounding(operator.A_adjoint, problem.y[:1]))
    if innermost(problem.prior) is None:
        of_prior = _rounding(problem.denoise, _small(setup))
    return Bench(**vars(setup), operator_rounding=of_operator, prior_rounding=of_prior)


def _rounding(function: Callable[[Tensor], Tensor], like: Tensor) -> float:
    """The precision that a float64 result was computed in.

    Over a step at the resolution of a coarser type, a second difference shows nothing but that type's
    rounding (More and Wild 2011).
    """
    size = float(like.abs().max()) or 1.0

    def is_smooth(seed: int, length: float, rounding: float) -> bool:
        x, step = like + 0.1 * size * noise_like(like, seed), length * size * noise_like(like, seed + 3)
        below, at, above = (function(x + sign * step) for sign in (-1, 0, 1))
        return bool(norm(below - 2 * at + above) <= rounding * norm(at))

    for length, rounding in ((1e-7, DOUBLE), (3e-5, SINGLE)):
        if sum(is_smooth(seed, length, rounding) for seed in range(3)) >= 2:
            return rounding
    return HALF


def _in_single(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return cast(function(cast(x, torch.float32)), torch.float64)


class _SinglePrior(Prior):
    def __init__(self, prior: Prior) -> None:
        self.prior, self.bounds, self.local, self.per_image = prior, prior.bounds, prior.local, prior.per_image

    def denoise(self, x: Tensor) -> Tensor:
        return _in_single(self.prior, x)


class _SingleOperator(Operator):
    def __init__(self, operator: Operator) -> None:
        self.operator, self.sqnorm = operator, operator.sqnorm

    def A(self, x: Tensor) -> Tensor:
        return _in_single(self.operator.A, x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return _in_single(self.operator.A_adjoint, y)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        x = self.operator.prox(cast(z, torch.float32), cast(y, torch.float32), gamma)
        return None if x is None else cast(x, torch.float64)
