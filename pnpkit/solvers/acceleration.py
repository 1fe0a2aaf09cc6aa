"""Ways to choose the next point of a fixed-point iteration. Each image has its own state, on the device."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..core.tensors import dot, each, norm, ratio


class Plain:
    keeps_best = False
    """Whether a run that does not converge ends at its lowest residual, and not at its last point."""
    steady = True
    """Whether every step after the first does the same arithmetic, so that a GPU can replay it."""

    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        """From a point, its image and their distance: whether the point counts, and the next point."""
        return torch.ones_like(update, dtype=torch.bool), image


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
    keeps it from settling on a fixed point that plain iteration is repelled by.

    Proposal k departs from the plain step by at most REACH times the first update, over k^1.1. Those departures
    have a finite sum, so an averaged iteration that has a fixed point still converges (Combettes 2001).
    """

    keeps_best = True
    MEMORY, LEEWAY, RIDGE, REACH = 10, 1.5, 1e-6, 1e4

    def __init__(self, start: Tensor, momentum: bool) -> None:
        self.momentum, self.started = momentum, False
        # The last point that counted: where it is, its image, the image before that, and its residual.
        self.point = self.image = self.earlier = self.residual = start
        self.residual_changes = start.new_zeros(len(start), self.MEMORY, start.shape[1])
        self.image_changes = torch.zeros_like(self.residual_changes)
        self.gram = start.new_zeros(len(start), self.MEMORY, self.MEMORY, dtype=torch.float64)
        self.size = self.lowest = torch.full_like(self.gram[:, 0, 0], torch.inf)
        self.run = self.refusals = self.pause = self.count = self.first_update = torch.zeros_like(self.size)
        self.slot = torch.zeros_like(self.size, dtype=torch.long)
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
        rows = kept[:, None]
        self.earlier, self.image = self.image.where(rows, self.earlier), image.where(rows, self.image)
        self.point, self.residual = point.where(rows, self.point), residual.where(rows, self.residual)
        self.size, self.lowest = update.where(kept, self.size), torch.fmin(self.lowest, update)
        return kept, self._propose()

    def _remember(self, residual_change: Tensor, image_change: Tensor) -> None:
        """Scaled to unit length, so that the ridge is relative and the data's units do not matter."""
        self.slot = (self.slot + 1) % self.MEMORY
        slot, scale = self.slot[:1], each(1 / norm(residual_change), residual_change)
        residual_change, image_change = ((scale * c).nan_to_num_(0, 0, 0) for c in (residual_change, image_change))
        self.residual_changes.index_copy_(1, slot, residual_change[:, None])
        self.image_changes.index_copy_(1, slot, image_change[:, None])
        overlaps = self._against_memory(residual_change)
        self.gram.index_copy_(1, slot, overlaps[:, None]).index_copy_(2, slot, overlaps[..., None])

    def _against_memory(self, row: Tensor) -> Tensor:
        return (row[:, None] @ self.residual_changes.mT)[:, 0].double()

    def _propose(self) -> Tensor:
        overlaps = self._against_memory(self.residual)
        ridge = self.RIDGE * torch.eye(self.MEMORY, dtype=self.gram.dtype, device=self.gram.device)
        weights = torch.linalg.solve_ex(self.gram + ridge, overlaps).result
        mixture = self.image - (weights[:, None].to(self.image) @ self.image_changes)[:, 0]
        promising = (weights * overlaps).sum(1) > 0.1 * self.size**2
        self.mixed = promising & (self.pause <= 0) & (dot(mixture - self.point, self.residual) > 0)
        self.pushed = ~self.mixed & (self.run > 0) & self.momentum
        push = each(self.pushed * self.run / (self.run + 3), self.image)
        departure = (mixture - self.image).where(self.mixed[:, None], push * (self.image - self.earlier))
        share = ratio(self.REACH * self.first_update / self.count**1.1, norm(departure)).clamp_max(1)
        return self.image.addcmul(each(share, departure), departure)


def accelerator(name: str, start: Tensor) -> Plain:
    if name in ("auto", "anderson"):
        return Safeguarded(start, momentum=name == "auto")
    return Nesterov(start) if name == "nesterov" else Plain()
