"""Priors made from another prior. Each derives its bounds from those of the one inside."""

import copy
from collections.abc import Sequence
from functools import cached_property

from torch import Tensor

from ...core.protocols import Prior
from ...core.structure import Wrapped


class Wrapper(Prior):
    planes = False

    def __init__(self, inner: Prior, weight: float = 1.0, residual_factor: float = 1.0) -> None:
        self.inner, self.weight, self._residual_factor = inner, weight, residual_factor
        self.bounds = inner.bounds.relaxed(weight).with_residual_scaled(residual_factor)
        self.local, self.per_image = inner.local, inner.per_image
        self.iterations, self.gain = inner.iterations, inner.gain

    @cached_property
    def warm_up(self) -> Sequence[Prior]:  # type: ignore[override]
        """The inner prior's, each wrapped as it is."""
        stages = [copy.copy(self) for _ in self.inner.warm_up]
        for stage, inner in zip(stages, self.inner.warm_up, strict=True):
            stage.inner, stage.per_image = inner, inner.per_image
        return stages

    def structure(self) -> Wrapped:
        return Wrapped(self.inner, self.weight, self._residual_factor, self.planes)


class Relaxed(Wrapper):
    def denoise(self, x: Tensor) -> Tensor:
        return x.lerp(self.inner(x.clone()).to(x.dtype), self.weight)


class Scaled(Wrapper):
    def __init__(self, inner: Prior, scale: float) -> None:
        super().__init__(inner, residual_factor=1 / scale)
        self.scale = scale

    def denoise(self, x: Tensor) -> Tensor:
        return self.inner(self.scale * x) / self.scale
