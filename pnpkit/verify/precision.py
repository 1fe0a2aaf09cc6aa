"""A problem in one precision, with the rounding that its components actually show."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from ..core.energy import viewed
from ..core.operator import Operator, OperatorWrapper
from ..core.prior import Prior
from ..core.problem import apply_prior
from ..core.setup import Setup
from ..core.tensors import cast, corner, noise_like, norm
from ..registry import Registry
from .certificates.prover import Prover
from .unsupported import unless_unsupported

HALF, SINGLE, DOUBLE = 8e-3, 4e-6, 1e-12
"""The relative error allowed to one evaluation of a component, in 16, 32 and 64 bits."""


@dataclass(frozen=True, kw_only=True)
class RoundedSetup(Setup):
    """A setup, with the relative error of one call of its operator and of its prior."""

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
        """`x` on this setup's device and in its precision."""
        return cast(x, self.start["x"].dtype, self.start["x"].device)

    def D(self, x: Tensor) -> Tensor:
        return apply_prior(self.prior, x)

    def image(self, index: int, count: int = 1) -> "RoundedSetup":
        one = slice(index, index + count)
        return replace(
            self,
            problem=self.problem.select(one),
            start={name: block[one] for name, block in self.start.items()},
            truth=None if self.truth is None else self.truth[one],
        )


def in_own_precision(setup: Setup, registry: Registry) -> RoundedSetup:
    if setup.start["x"].real.dtype == torch.float64:
        return _measured(setup, registry)
    return RoundedSetup(**vars(setup), operator_rounding=SINGLE, prior_rounding=SINGLE)


def in_float64(working: RoundedSetup, build: Callable[[torch.dtype], Setup], registry: Registry) -> RoundedSetup:
    """The problem in float64, as far as each component allows."""
    if working.start["x"].real.dtype == torch.float64:
        return working
    fidelity = working.problem.fidelity.with_data(cast(working.problem.y, torch.float64))
    if len(working.start) == 1:
        fidelity.operator = _SingleOperator(working.operator)
    start = {name: cast(block, torch.float64) for name, block in working.start.items()}
    truth = None if working.truth is None else cast(working.truth, torch.float64)
    kept = {field.name: getattr(working, field.name) for field in fields(Setup)}
    setup = replace(Setup(**kept), problem=replace(working.problem, fidelity=fidelity), start=start, truth=truth)
    priors = dict(working.problem.priors)
    with unless_unsupported(Exception):  # a component that only knows float32 may fail in any way
        rebuilt = build(torch.float64)
        priors = dict(rebuilt.problem.priors)
        keeps_float64 = rebuilt.start["x"].dtype == start["x"].dtype
        if keeps_float64 and _agree(working.operator.gram, rebuilt.problem.operator.gram, start["x"][:1]):
            setup = rebuilt
    if not _is_known(priors["x"], setup, registry) and not _agree(
        working.D, lambda x: apply_prior(priors["x"], x), _small(setup)
    ):
        priors["x"] = _SinglePrior(working.prior)
    return _measured(replace(setup, problem=replace(setup.problem, priors=priors)), registry)


def _agree(single: Callable[[Tensor], Tensor], double: Callable[[Tensor], Tensor], like: Tensor) -> bool:
    """Whether a rebuilt component is the same map. One that draws random numbers in its dtype is not."""
    x = like + 0.1 * (float(like.abs().max()) or 1.0) * noise_like(like, seed=0)
    with unless_unsupported(Exception):
        expected = _in_single(single, x)
        return bool(norm(double(x.clone()) - expected) <= 1e-3 * norm(expected))
    return False


def _small(setup: Setup) -> Tensor:
    x = setup.start["x"][:1]
    return corner(x, 32) if setup.problem.priors["x"].local else x


def _is_known(component: object, setup: Setup, registry: Registry) -> bool:
    """Whether a rule vouches for its code, which then computes in float64 when it is given that."""
    return Prover(registry, tuple(setup.start["x"].shape[1:])).vouches_for(component)


def _measured(setup: Setup, registry: Registry) -> RoundedSetup:
    problem, operator = setup.problem, setup.problem.operator
    of_operator = of_prior = DOUBLE
    if not _is_known(operator, setup, registry):
        of_operator = max(_rounding(operator.A, setup.start["x"][:1]), _rounding(operator.A_adjoint, problem.y[:1]))
    if not _is_known(problem.prior, setup, registry):
        of_prior = _rounding(problem.denoise, _small(setup))
    return RoundedSetup(**vars(setup), operator_rounding=of_operator, prior_rounding=of_prior)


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
        for name in Prior.__annotations__:
            setattr(self, name, getattr(prior, name))
        self.prior, self.energy = prior, viewed(prior, [lambda x: cast(x, torch.float32)])

    def denoise(self, x: Tensor) -> Tensor:
        return _in_single(self.prior, x)


class _SingleOperator(OperatorWrapper):
    def into(self, value: Tensor) -> Tensor:
        return cast(value, torch.float32)

    def back(self, value: Tensor) -> Tensor:
        return cast(value, torch.float64)
