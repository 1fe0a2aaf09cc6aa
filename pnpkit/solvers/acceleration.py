"""Ways to choose the next point of a fixed-point iteration. Each image has its own state, on the device."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..core.tensors import chosen, dot, each, norm, ratio
from .stretching import Stretch


class Plain:
    keeps_best = False
    """Whether a run that does not converge ends at its lowest residual, and not at its last point."""
    steady = True
    """Whether every step after the first does the same arithmetic, so that a GPU can replay it."""

    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        """From a point, its image and their distance: whether the point counts, and the next point."""
        return torch.ones_like(update, dtype=torch.bool), image

    def finished(self, following: Tensor) -> Tensor:
        """What is left to do to the result of `advance`. It may call the operator, which a GPU never replays."""
        return following

    def trust_next(self) -> None:
        """The map has changed a little, so the next point is not to be held against earlier residuals."""


def nesterov_weights() -> Iterator[float]:
    """Liu et al. 2021, eq. 11."""
    q = 1.0
    while True:
        q, before = (1 + (1 + 4 * q**2) ** 0.5) / 2, q
        yield (before - 1) / q


class Nesterov(Plain):
    """Liu et al. 2021, eq. 12, with no safeguard."""

    steady = False

    def __init__(self, start: Tensor) -> None:
        self.previous, self.weights = start, nesterov_weights()

    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        following, self.previous = image + next(self.weights) * (image - self.previous), image
        return super().advance(point, following, update)


class WarmUpMomentum(Nesterov):
    """Nesterov's momentum, below the weight at which it would make a safe step unstable.

    On a quadratic, a weight b is stable only while step * lambda < (2 + 2b) / (1 + 2b). A prior can lower that
    limit, so an image whose updates grow gets no more momentum.
    """

    MOST = 0.85

    def __init__(self, start: Tensor, share_of_limit: float) -> None:
        super().__init__(start)
        stable = (1 - share_of_limit) / (2 * share_of_limit - 1) if share_of_limit > 0.5 else math.inf
        self.most, self.started = min(self.MOST, max(0.0, stable / 2)), False
        self.allowed = norm(start) / 4
        self.calm = torch.ones_like(self.allowed, dtype=torch.bool)

    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        if not self.started:
            self.allowed, self.started = torch.maximum(self.allowed, 2 * update), True
        self.calm = self.calm & (update <= self.allowed)
        pushed, self.previous = image + min(self.most, next(self.weights)) * (image - self.previous), image
        return Plain.advance(self, point, pushed.where(self.calm[:, None], image), update)


class Safeguarded(Plain):
    """Anderson mixing (Walker and Ni 2011) where it predicts a gain, else momentum, else the plain step.

    Mixing is fast near a fixed point, and momentum where the iterates drift at a steady residual. A
    proposal counts only if its residual stays near the lowest so far; each refusal doubles the pause
    before mixing is tried again. Mixing must also move with the iteration, never against it, which
    keeps it from settling on a fixed point that plain iteration is repelled by. A `stretch` lengthens
    the residual that mixing leaves.

    Proposal k departs from the plain step by at most REACH times the first update, over k^1.1. Those departures
    have a finite sum, so an averaged iteration that has a fixed point still converges (Combettes 2001).
    """

    keeps_best = True
    MEMORY, LEEWAY, RIDGE, REACH = 10, 1.5, 1e-6, 1e4
    EAGER = 3
    """The first steps, which are stretched although the memory is too short to promise a gain."""

    def __init__(self, start: Tensor, momentum: bool, stretch: Stretch | None = None) -> None:
        self.momentum, self.stretch, self.started = momentum, stretch, False
        # The last point that counted: where it is, its image, the image before that, and its residual.
        self.point = self.image = self.earlier = self.residual = start
        # A CPU looks only at the slots that are filled, so that a short run never touches the others' memory.
        self.filled, blank = (0, start.new_empty) if start.is_cpu else (self.MEMORY, start.new_zeros)
        self.residual_changes, self.image_changes = (blank(len(start), self.MEMORY, start.shape[1]) for _ in range(2))
        self.gram = start.new_zeros(len(start), self.MEMORY, self.MEMORY, dtype=torch.float64)
        self.size = self.lowest = torch.full_like(self.gram[:, 0, 0], torch.inf)
        self.run = self.refusals = self.pause = self.count = self.first_update = torch.zeros_like(self.size)
        self.slot = torch.full_like(self.size, -1, dtype=torch.long)
        self.mixed = self.pushed = torch.zeros_like(self.size, dtype=torch.bool)

    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        residual = image - point
        kept = ~(self.mixed | self.pushed) | (update <= self.LEEWAY * self.lowest)
        if self.started:
            moved = image - self.image
            self._remember(residual - self.residual, moved)
            # Momentum restarts when the residual turns against it (O'Donoghue and Candes 2015).
            onward = torch.where(dot(residual, moved) < 0, 0, self.run + 1)
            self.run = torch.where(kept, onward, torch.where(self.pushed, -2, self.run))
        else:
            self.first_update = update
        self.started, self.count = True, self.count + 1
        self.refusals = (self.refusals + self.mixed * torch.where(kept, -1, 1)).clamp(0, 5)
        self.pause = torch.where(self.mixed & ~kept, 2**self.refusals, self.pause - 1)
        self.earlier, self.image = chosen(kept, self.image, self.earlier), chosen(kept, image, self.image)
        self.point, self.residual = chosen(kept, point, self.point), chosen(kept, residual, self.residual)
        self.size, self.lowest = update.where(kept, self.size), torch.fmin(self.lowest, update)
        departure = self._propose()
        return kept, departure if self.stretch else self._within_reach(departure)

    def finished(self, following: Tensor) -> Tensor:
        if self.stretch is None:
            return following
        return self._within_reach(chosen(self.mixed, following + (self.stretch(self.left) - self.left), following))

    def trust_next(self) -> None:
        self.lowest = torch.full_like(self.lowest, torch.inf)

    def _remember(self, residual_change: Tensor, image_change: Tensor) -> None:
        """Scaled to unit length, so that the ridge is relative and the data's units do not matter."""
        self.slot, self.filled = (self.slot + 1) % self.MEMORY, min(self.MEMORY, self.filled + 1)
        slot, scale = self.slot[:1], each(1 / norm(residual_change), residual_change)
        residual_change, image_change = ((scale * c).nan_to_num_(0, 0, 0) for c in (residual_change, image_change))
        self.residual_changes.index_copy_(1, slot, residual_change[:, None])
        self.image_changes.index_copy_(1, slot, image_change[:, None])
        overlaps, gram = self._against_memory(residual_change), self.gram[:, : self.filled, : self.filled]
        gram.index_copy_(1, slot, overlaps[:, None]).index_copy_(2, slot, overlaps[..., None])

    def _against_memory(self, row: Tensor) -> Tensor:
        return (row[:, None] @ self.residual_changes[:, : self.filled].mT)[:, 0].double()

    def _propose(self) -> Tensor:
        """How far the next point is to be from the plain step."""
        overlaps, used = self._against_memory(self.residual), slice(self.filled)
        ridge = self.RIDGE * torch.eye(self.filled, dtype=self.gram.dtype, device=self.gram.device)
        weights = torch.linalg.solve_ex(self.gram[:, used, used] + ridge, overlaps).result
        against = -weights[:, None].to(self.image)
        mixing = (against @ self.image_changes[:, used])[:, 0]
        is_onward = dot(mixing, self.residual) > -(self.size**2)
        promising = (weights * overlaps).sum(1) > 0.1 * self.size**2
        if self.stretch:
            self.left = self.residual + (against @ self.residual_changes[:, used])[:, 0]
            promising = promising | (self.count <= self.EAGER)
        self.mixed = promising & (self.pause <= 0) & is_onward
        self.pushed = ~self.mixed & (self.run > 0) & self.momentum
        if self.mixed.is_cpu and self.mixed.all():
            return mixing
        push = each(self.pushed * self.run / (self.run + 3), self.image)
        return chosen(self.mixed, mixing, push * (self.image - self.earlier))

    def _within_reach(self, departure: Tensor) -> Tensor:
        share = ratio(self.REACH * self.first_update / self.count**1.1, norm(departure)).clamp_max(1)
        return self.image.addcmul(each(share, departure), departure)


def accelerator(name: str, start: Tensor, stretch: Stretch | None = None) -> Plain:
    if name in ("auto", "anderson"):
        return Safeguarded(start, name == "auto", stretch)
    return Nesterov(start) if name == "nesterov" else Plain()
