"""Priors made from another prior. Each derives its bounds from those of the one inside."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torch import Tensor

from ...core.prior import Prior, Regulariser
from ...core.structure import Wrapped


class Wrapper(Prior):
    planes = False

    def __init__(self, inner: Prior, weight: float = 1.0, residual_factor: float = 1.0) -> None:
        self.inner, self.weight, self._residual_factor = inner, weight, residual_factor
        self.bounds = inner.bounds.relaxed(weight).with_residual_scaled(residual_factor)
        self.local, self.per_image = inner.local, inner.per_image
        self.iterations, self.averaged_share = inner.iterations, inner.averaged_share
        self.gain, self.takes_complex = inner.gain, inner.takes_complex

    @cached_property
    def warm_up(self) -> Sequence[Prior]:  # type: ignore[override]
        """The inner prior's, each wrapped as it is."""
        stages = [copy.copy(self) for _ in self.inner.warm_up]
        for stage, inner in zip(stages, self.inner.warm_up, strict=True):
            stage.inner, stage.per_image = inner, inner.per_image
        return stages

    def structure(self) -> Wrapped:
        return Wrapped(self.inner, self.weight, self._residual_factor, self.planes)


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

    def denoise(self, x: Tensor) -> Tensor:
        return x.lerp(self.inner(x.clone()).to(x.dtype), self.weight)


class Scaled(Wrapper):
    def __init__(self, inner: Prior, scale: float) -> None:
        super().__init__(inner, residual_factor=1 / scale)
        self.scale = scale
        self.regulariser = inner.regulariser and Transported(
            inner.regulariser, lambda x: scale * x, lambda x: x / scale, scale**-2
        )

    def denoise(self, x: Tensor) -> Tensor:
        return self.inner(self.scale * x) / self.scale
