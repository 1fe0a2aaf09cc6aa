"""Pairs of inputs, and how much D - shift I stretches them.

A shift of 0 gives the Lipschitz ratio of D and 1 that of R. D is theta-averaged when the ratio for a
shift of 1 - theta is at most theta.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from ...core.tensors import norm
from ..memory import Memory
from ..precision import RoundedSetup


@dataclass(frozen=True)
class Pair:
    ratio: float
    """With the largest possible rounding error taken off, so that it is a lower bound."""
    x: Tensor
    z: Tensor


def best(pairs: Iterable[Pair]) -> Pair:
    return max(pairs, key=lambda pair: -math.inf if math.isnan(pair.ratio) else pair.ratio)


@dataclass(frozen=True)
class Stretch:
    setup: RoundedSetup
    shift: float
    memory: Memory | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return (self.memory.denoised(self.setup.prior, x) if self.memory else self.setup.D(x)) - self.shift * x

    def ratios(self, x: Tensor, z: Tensor, at_x: Tensor, at_z: Tensor) -> Tensor:
        rounding = self.setup.prior_rounding * (norm(x) + norm(z) + norm(at_x) + norm(at_z))
        distance = norm(x - z)
        return torch.where(distance > 0, (norm(at_x - at_z) - rounding) / distance, 0.0).clamp_min(0)

    def pair(self, x: Tensor, z: Tensor, at_x: Tensor | None = None, at_z: Tensor | None = None) -> Pair:
        x, z = self.setup.tensor(x), self.setup.tensor(z)
        at_x, at_z = self(x) if at_x is None else at_x, self(z) if at_z is None else at_z
        return Pair(float(self.ratios(x, z, at_x, at_z)), x, z)

    def along(self, x: Tensor, direction: Tensor, lengths: Iterable[float], enough: float = math.inf) -> Pair:
        """The best pair from x to one of these multiples of `direction`, or the first whose ratio is `enough`."""
        x, direction = self.setup.tensor(x), self.setup.tensor(direction)
        at_x, pairs = self(x), []
        for length in lengths:
            pairs.append(self.pair(x, x + length * direction, at_x))
            if pairs[-1].ratio >= enough:
                break
        return best(pairs)

    def bisect(self, pair: Pair, steps: int) -> Pair:
        """One half of a pair is stretched at least as much as the whole. This homes in on a jump."""
        x, z = self.setup.tensor(pair.x), self.setup.tensor(pair.z)
        at_x, at_z = self(x), self(z)
        found = self.pair(x, z, at_x, at_z)
        for _ in range(steps):
            if norm(x - z) < 100 * self.setup.prior_rounding * norm(x):
                break
            middle = (x + z) / 2
            at_middle = self(middle)
            first, second = self.pair(x, middle, at_x, at_middle), self.pair(middle, z, at_middle, at_z)
            half = best([first, second])
            if not half.ratio > found.ratio * (1 + 1e-4):
                break
            found, x, z = half, half.x, half.z
            at_x, at_z = (at_x, at_middle) if half is first else (at_middle, at_z)
        return found
