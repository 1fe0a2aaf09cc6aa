"""Interval arithmetic: what is known of all the entries of a tensor, for every image."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


class NotShown(Exception):
    """The trace cannot show the energy to be smooth. The message is a clause that says why."""


class Kink(NotShown):
    """It met an operation whose derivative jumps."""


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    kink: str | None = None
    """The name of an operation such as abs, which has just made this tensor. Only squaring it mends that."""

    @classmethod
    def of(cls, constant: Tensor | complex) -> "Range":
        values = torch.as_tensor(constant, dtype=None if isinstance(constant, Tensor) else torch.complex128)
        if values.numel() == 0 or not values.isfinite().all() or (values.is_complex() and values.imag.any()):
            return cls()
        return cls(float(values.real.min()), float(values.real.max()))

    @property
    def is_bounded_below(self) -> bool:
        return self.low > -math.inf

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), self.kink or other.kink)

    def __neg__(self) -> "Range":
        return Range(-self.high, -self.low)

    def __add__(self, other: "Range") -> "Range":
        return Range(_sum(self.low, other.low, -1), _sum(self.high, other.high, 1))

    def __mul__(self, other: "Range") -> "Range":
        ends = [a * b if a and b else 0.0 for a in (self.low, self.high) for b in (other.low, other.high)]
        return Range(min(ends), max(ends))

    def through(self, monotone: Callable[[Tensor], Tensor]) -> "Range":
        ends = monotone(torch.tensor([self.low, self.high], dtype=torch.float64))
        return Range(*sorted(ends.tolist())) if not ends.isnan().any() else Range()

    def magnitude(self) -> "Range":
        return Range(max(0.0, self.low, -self.high), self.size)

    def positive(self, use: str) -> "Range":
        if not self.low > 0:
            raise NotShown(f"it takes {use} of something that is not shown to stay above 0; add a small constant")
        return self

    def reciprocal(self) -> "Range":
        return -(-self).reciprocal() if self.high < 0 else self.positive("the reciprocal").through(torch.reciprocal)

    def power(self, exponent: float) -> "Range":
        if exponent < 0 or not float(exponent).is_integer():
            # From 2 on, a power has a Lipschitz derivative at 0 too.
            base = self if exponent > 2 and self.low >= 0 else self.positive("a root" if exponent > 0 else "a power")
        else:
            base = self if exponent % 2 else self.magnitude()
        return base.through(lambda ends: ends**exponent)


def _sum(a: float, b: float, outward: int) -> float:
    """What cancels to within float32's rounding must not pass for positive."""
    total = a + b + (outward * 1e-6 * (abs(a) + abs(b)) if a * b < 0 else 0.0)
    return outward * math.inf if math.isnan(total) else total
