"""What a prior's author claims about it. `verify` tests each claim and never takes one as proof."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Bounds:
    """Upper bounds for a prior D and its residual R = I - D, on all inputs."""

    lipschitz: float | None = None
    """A bound on the Lipschitz constant of D."""
    alpha: float | None = None
    """A bound on the Lipschitz constant of R."""
    averaged: float | None = None
    """theta, where D = (1 - theta) I + theta N for a nonexpansive N. One half is firmly nonexpansive."""
    delta: float | None = None
    """A bound on |R(x)|, at the image size that the prior was built for."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"Bounds.{name} is {value}; give a finite number >= 0, or None")
        if self.averaged is not None and not 0 < self.averaged <= 1:
            raise ValueError(f"Bounds.averaged is {self.averaged}; give a theta in (0, 1]")

    def relaxed(self, weight: float) -> "Bounds":
        """The bounds of (1 - weight) I + weight D."""
        averaged = self.averaged or (1.0 if self.lipschitz is not None and self.lipschitz <= 1 else None)
        return Bounds(
            lipschitz=None if self.lipschitz is None else 1 + weight * (self.lipschitz - 1),
            alpha=_scaled(self.alpha, weight),
            averaged=_scaled(averaged, weight),
            delta=_scaled(self.delta, weight),
        )

    def with_residual_scaled(self, factor: float) -> "Bounds":
        """The bounds after a change of units, which leaves Lipschitz constants alone."""
        return replace(self, delta=_scaled(self.delta, factor))


def _scaled(bound: float | None, factor: float) -> float | None:
    return None if bound is None else bound * factor
