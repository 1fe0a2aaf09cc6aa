"""Projection onto the sparse images."""

import torch
from torch import Tensor

from ...core.prior import Prior
from ...core.structure import Sparse


class HardThreshold(Prior):
    per_image = jumps = True

    def __init__(self, k: int) -> None:
        self.k = k

    def denoise(self, x: Tensor) -> Tensor:
        rows = x.flatten(1)
        # A stable sort breaks ties alike on every device.
        kept = rows.abs().argsort(dim=1, descending=True, stable=True)[:, : self.k]
        return torch.zeros_like(rows).scatter(1, kept, rows.gather(1, kept)).view(x.shape)

    def structure(self) -> Sparse:
        return Sparse(self.k)
