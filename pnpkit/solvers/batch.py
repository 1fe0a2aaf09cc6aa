"""The images that are still running: their residuals, their answers so far, and their next points."""

import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..accel.cuda_graphs import CudaGraphed
from ..core.tensors import chosen, distance, norm
from .acceleration import Plain

BLOW_UP = 100
"""A run has diverged once one update is this many times larger than both the start and the first update."""


@dataclass(frozen=True)
class End:
    image: int
    answer: Tensor
    residual: float
    history: list[float]
    stopped: bool
    diverged: bool
    objective: list[float] | None = None
    failure: str | None = None
    """Why it could not go on, if it stalled or if a descent failed."""


class Batch:
    """Each image is a row. Its answer freezes on the device when it stops, so the host need not watch."""

    def __init__(self, point: Tensor, method: Plain, sizes: Sequence[int], damping: Sequence[float]) -> None:
        """`sizes` splits a row into its parts. `damping` has an entry for each if they are blocks, else just one."""
        self.images, self.method, self.tol = list(range(len(point))), method, -1.0
        self.sizes, self.damping, self.count = list(sizes), damping, 0
        self.answer, self.scale = point, norm(point)
        self.residual = self.latest = torch.full_like(self.scale, math.inf)
        self.lived = torch.zeros_like(self.scale, dtype=torch.long)
        self.stopped = self.diverged = torch.zeros_like(self.scale, dtype=torch.bool)
        self.sound = ~self.stopped
        """Whether the latest update was finite, and of a sane size."""
        self.history = self.scale.new_empty(len(point), 64)
        self.fallback: Tensor | None = None
        """Where a warm-up that blows up starts again. Without one, that is divergence."""
        self._is_first = True
        self._graphed: CudaGraphed | None = None

    def follow(self, method: Plain) -> None:
        self.method, self._graphed = method, None

    def settle(self, method: Plain, tol: float) -> None:
        """From here on the priors are the final ones, and residuals under earlier ones no longer count."""
        self.follow(method)
        self.tol, self.residual = tol, self.residual.where(self.diverged, math.inf)
        method.trust_next()
        self._is_first, self.fallback = self._is_first or self.fallback is not None, None

    def advance(self, point: Tensor, image: Tensor) -> Tensor:
        """Take note of one step, from `point` to `image`, and give the next point."""
        if self._graphed is None:
            weak = weakref.proxy(self)  # a cycle would keep the whole batch in memory after its run
            self._graphed = CudaGraphed(functools.partial(Batch._advance, weak), weak, self.method)
        following = (self._graphed if self.method.steady else self._advance)(point, image)
        if self.count == self.history.shape[1]:
            self.history = self.history.repeat(1, 2)
        self.history[:, self.count] = self.latest
        self.count += 1
        following = self.method.finished(following)
        return following if self.fallback is None else chosen(self.sound, following, self.fallback)

    def _advance(self, point: Tensor, image: Tensor) -> Tensor:
        update = distance(image, point)
        if self._is_first:
            self.scale, self._is_first = torch.fmax(self.scale, update), False
        answer, self.latest = self._judged(point, image, update)
        kept, following = self.method.advance(point, image, update)
        counts = kept & ~self.stopped
        self.sound = sound = update.isfinite() & (update <= BLOW_UP * self.scale)
        if self.fallback is not None:
            counts = counts & sound
        replaces = counts & ~(self.latest > self.residual) if self.method.keeps_best else counts
        self.answer = chosen(replaces & sound, answer, self.answer)
        self.residual = torch.where(replaces | (counts & ~sound), self.latest, self.residual)
        self.diverged = self.diverged | (counts & ~sound)
        self.lived = self.lived + ~self.stopped
        self.stopped = self.stopped | self.diverged | (counts & (self.latest <= self.tol))
        return following

    def _judged(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        """The answer that this step would give, and its residual."""
        answer, shares = point, [_share(update, point)]
        if len(self.damping) > 1:
            # Each block against its own size, or a small one could stop the run while it still moves.
            before, after = (rows.split(self.sizes, dim=1) for rows in (point, image))
            shares = [_share(norm(b - a), a) for a, b in zip(before, after, strict=True)]
            # An extrapolated kernel or map need not keep its prior's constraints.
            answer = torch.cat([before[0], *after[1:]], dim=1)
        # A step so small that it is lost in rounding must not look like a fixed point.
        resolution = torch.finfo(point.dtype).eps / 4
        shares = [s if d == 1 else s.clamp_min(resolution) / d for s, d in zip(shares, self.damping, strict=True)]
        return answer, functools.reduce(torch.maximum, shares)

    def ended(self, all_of_them: bool, stalls: Sequence[str | None] | None = None) -> Iterator[End]:
        """The images that have stopped, or that have a reason among `stalls`. This waits for the device."""
        stopped = self.stopped.tolist()
        stalls = stalls or [None] * len(stopped)
        if rows := [row for row, has_stopped in enumerate(stopped) if has_stopped or all_of_them or stalls[row]]:
            residuals, lived, diverged = (part.tolist() for part in (self.residual, self.lived, self.diverged))
            for row, history in zip(rows, self.history[rows, : self.count].tolist(), strict=True):
                answer = self.answer[row : row + 1]
                end = End(self.images[row], answer, residuals[row], history[: lived[row]], stopped[row], diverged[row])
                yield end if end.stopped else replace(end, failure=stalls[row])

    def select(self, rows: Tensor) -> None:
        self.images, self._graphed = [self.images[row] for row in rows.tolist()], None
        for attributes in (vars(self), vars(self.method)):
            attributes.update({name: value[rows] for name, value in attributes.items() if isinstance(value, Tensor)})


def _share(update: Tensor, point: Tensor) -> Tensor:
    return torch.where(update == 0, 0.0, update / norm(point))
