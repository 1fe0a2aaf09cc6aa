"""Quicker ways to what the defaults compute for any operator, for the built-in operators that know one."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .operator import Operator

EXCERPT_ENTRIES, EXCERPT_SIDE = 1 << 20, 128
"""About how many measurements stand for a large picture, and the least side of each part."""


class Shortcuts:
    """Each gives None where the general way has to serve."""

    takes_steps = False
    """Whether `prox` and `near_prox` take a step for each image, as a tensor that broadcasts against the batch."""

    def near_prox(self, guess: Tensor, z: Tensor, y: Tensor, gamma: float | Tensor) -> Tensor | None:
        """One long step from `guess` towards the prox, for a run that seeks no fixed point."""
        return None

    def linear_estimate(self, y: Tensor, ridge: float, knee: float) -> Tensor | None:
        """C A'(A C A' + ridge)^-1 y, where C is `picture_spectrum` with this knee."""
        return None

    def noise_in(self, y: Tensor) -> float | None:
        """The standard deviation of the noise on each real number of one image's `y`."""
        return None

    def covariance(self, y: Tensor, power: float, knee: float) -> Callable[[Tensor], Tensor] | None:
        """A C A' for measurements like y, where C is this power of that spectrum."""
        return None

    def excerpt(self, y: Tensor) -> "tuple[Operator, Tensor] | None":
        """For one large picture: parts of its measurements as channels, and their operator."""
        return None

    def top_eigenvalue(self, like: Tensor, by_lanczos: Callable[[Operator, Tensor], float]) -> float | None:
        """lambda, from below, by `by_lanczos` on something smaller."""
        return None


def shortcuts_of(operator: Operator) -> Shortcuts:
    return operator if isinstance(operator, Shortcuts) else Shortcuts()


def scattered_parts(y: Tensor, side: int = EXCERPT_SIDE) -> Tensor | None:
    """Squares from all over a picture, as channels. None if they would be most of it."""
    if y.ndim != 4 or y[0].numel() <= 2 * EXCERPT_ENTRIES:
        return None
    height, width = (min(side, length) for length in y.shape[2:])
    count = math.ceil(EXCERPT_ENTRIES / (y.shape[1] * height * width))
    down = min(count, y.shape[2] // height, max(1, round(math.sqrt(count * y.shape[2] / y.shape[3]))))
    across = min(y.shape[3] // width, math.ceil(count / down))
    tops = [(y.shape[2] - height) * (2 * k + 1) // (2 * down) for k in range(down)]
    lefts = [(y.shape[3] - width) * (2 * k + 1) // (2 * across) for k in range(across)]
    return torch.cat([y[..., top : top + height, left : left + width] for top in tops for left in lefts], dim=1)
