"""Whether a run has stopped getting anywhere. In doubt it goes on, since `max_iter` will end it anyway."""

import math
from itertools import accumulate

import torch
from torch import Tensor

from ..core.tensors import distance, norm, ratio

INTERVAL = 100
"""The iterations between two looks."""
LEAST_GAIN = 1.5
"""The factor by which the lowest residual must fall over the later half of a run, or over two intervals if more."""
STILL, CIRCLING = 0.01, 10
"""In one interval, an image that moves by less than this share of itself, or by fewer updates than this, stays put."""
ROUNDING = 8
"""A residual below so many times the precision's resolution is rounding, however steadily it falls."""


class StallWatch:
    """For the images of a batch, from the iteration `first` on, at which their priors became the final ones."""

    def __init__(self, point: Tensor, first: int, max_iter: int, tol: float, damping: float) -> None:
        self.earlier, self.first, self.max_iter, self.tol, self.damping = point, first, max_iter, tol, damping

    def is_due(self, count: int) -> bool:
        """After so many iterations. A tolerance of zero asks for them all."""
        return self.tol > 0 and self.first < count < self.max_iter and (count - self.first) % INTERVAL == 0

    def verdicts(self, point: Tensor, histories: Tensor) -> list[str | None]:
        """For each image why it has stalled, if it has. This waits for the device."""
        moves, self.earlier = ratio(distance(point, self.earlier), norm(point)).tolist(), point
        floor, left = ROUNDING * torch.finfo(point.dtype).eps, self.max_iter - histories.shape[1]
        return [
            stall(history, move / self.damping, self.tol, left, floor / self.damping)
            for history, move in zip(histories[:, self.first :].tolist(), moves, strict=True)
        ]


def stall(history: list[float], move: float, tol: float, left: int, floor: float) -> str | None:
    """`move` is the relative change over the last interval, and `left` the iterations that remain."""
    window = max(2 * INTERVAL, len(history) // 2)
    lows = list(accumulate(history, lambda low, residual: min(low, residual) if math.isfinite(low) else residual))
    if len(history) < window or not tol < (lowest := lows[-1]) < math.inf:
        return None
    gain, is_rounding = lows[-window] / lowest, lowest < floor
    if gain >= LEAST_GAIN + is_rounding or left * math.log(gain) >= window * math.log(lowest / tol):
        return None  # it is still falling fast, or fast enough to arrive in time
    if is_rounding:
        return f"the residual stalled at {lowest:.1e}, where rounding allows no less; raise tol, or use dtype: float64"
    is_circling = move <= CIRCLING * lowest
    # The residual of a nonexpansive map never rises, and such a map does arrive, however slowly.
    never_rises = (
        sum(now <= 1.001 * low for now, low in zip(history[-window:], lows[-window:], strict=True)) > window / 3
    )
    if (never_rises and (gain > 1.001 or not is_circling)) or not (is_circling or move <= STILL):
        return None
    return (
        f"the residual stalled at {lowest:.1e}, above tol = {tol:g}, and hardly fell in the last {window} iterations; "
        "relax the prior or raise tol, or set tol: 0 to run on to max_iter"
    )
