"""Ways to choose the next point of a fixed-point iteration. Each image has its own state, on the device."""

import torch
from torch import Tensor


class Plain:
    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        """From a point, its image and their distance: whether the point counts, and the next point."""
        return torch.ones_like(update, dtype=torch.bool), image

    def select(self, rows: Tensor) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, value[rows])


class Nesterov(Plain):
    """Liu et al. 2021, eqs. 11-12, with no safeguard."""

    def __init__(self, start: Tensor) -> None:
        self.previous, self.q = start, 1.0

    def advance(self, point: Tensor, image: Tensor, update: Tensor) -> tuple[Tensor, Tensor]:
        q = (1 + (1 + 4 * self.q**2) ** 0.5) / 2
        following = image + (self.q - 1) / q * (image - self.previous)
        self.previous, self.q = image, q
        return super().advance(point, following, update)


def accelerator(name: str, start: Tensor) -> Plain:
    return Nesterov(start) if name == "nesterov" else Plain()
