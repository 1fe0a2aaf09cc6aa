"""Priors made from another prior. Each derives its bounds from those of the one inside."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from ...core.bounds import Bounds
from ...core.energy import viewed
from ...core.prior import Prior, Regulariser
from ...core.schedule import Schedule
from ...core.structure import Wrapped


class Wrapper(Prior):
    planes = False

    def __init__(self, inner: Prior, weight: float = 1.0, residual_factor: float = 1.0) -> None:
        # Every attribute of the protocol, so that one which is added to it cannot be lost here.
        for name in Prior.__annotations__:
            setattr(self, name, getattr(inner, name))
        self.inner, self.weight, self._residual_factor = inner, weight, residual_factor
        self.bounds, self.regulariser = inner.bounds.relaxed(weight).with_residual_scaled(residual_factor), None
        self.energy, self.relaxation = None, weight * inner.relaxation

    def roughened(self, like: Tensor) -> Self | None:
        if (inner := self.inner.roughened(like)) is None:
            return None
        other = copy.copy(self)
        other.inner, other.is_rough = inner, True
        return other

    def structure(self) -> Wrapped:
        return Wrapped(self.inner, self.weight, self._residual_factor, self.planes)

    def staged(self, schedule: Schedule, number: int) -> Self:
        """A copy for one iteration of the warm-up."""
        return copy.copy(self)


def core_of(prior: Prior) -> Prior:
    """The prior beneath all wrappers."""
    return core_of(prior.inner) if isinstance(prior, Wrapper) else prior


def with_core(prior: Prior, core: Prior, schedule: Schedule, number: int) -> Prior:
    """The same wrappers around the map of one iteration, of which they claim nothing."""
    if not isinstance(prior, Wrapper):
        return core
    other = prior.staged(schedule, number)
    other.inner, other.bounds, other.regulariser = with_core(prior.inner, core, schedule, number), Bounds(), None
    other.energy, other.is_rough = None, core.is_rough
    return other


@dataclass(frozen=True)
class Transported(Regulariser):
    """The regulariser of back(D(forth(x))), where `forth` multiplies every squared length by 1 / `factor`."""

    inner: Regulariser
    forth: Callable[[Tensor], Tensor]
    back: Callable[[Tensor], Tensor]
    factor: float = 1.0

    @property
    def smoothness(self) -> float:
        return self.inner.smoothness

    def value(self, x: Tensor) -> Tensor:
        return self.factor * self.inner.value(self.forth(x)).view(-1, len(x)).sum(0)

    def gradient(self, x: Tensor) -> Tensor:
        return self.back(self.inner.gradient(self.forth(x)))

    def relaxed(self, weight: float) -> Regulariser | None:
        inner = self.inner.relaxed(weight)
        return inner and replace(self, inner=inner)


class Relaxed(Wrapper):
    def __init__(self, inner: Prior, weight: float) -> None:
        super().__init__(inner, weight)
        self.regulariser = inner.regulariser if weight == 1 else inner.regulariser and inner.regulariser.relaxed(weight)
        self.energy = viewed(inner, factor=weight)

    def denoise(self, x: Tensor) -> Tensor:
        return x.lerp(self.inner(x.clone()).to(x.dtype), self.weight)


class Scaled(Wrapper):
    def __init__(self, inner: Prior, scale: float) -> None:
        super().__init__(inner, residual_factor=1 / scale)
        self.scale = scale
        self.regulariser = inner.regulariser and Transported(
            inner.regulariser, lambda x: scale * x, lambda x: x / scale, scale**-2
        )
        self.energy = viewed(inner, [lambda x: scale * x], scale**-2)

    def denoise(self, x: Tensor) -> Tensor:
        return self.inner(self.scale * x) / self.scale
