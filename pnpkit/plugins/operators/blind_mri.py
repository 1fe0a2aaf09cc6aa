"""Multi-coil MRI with unknown coil maps."""

import torch
from torch import Tensor

from ...core.blind import BlindOperator
from ...core.fidelity import Blocks
from . import coils
from .fourier import Sampling


class BlindFourier(BlindOperator):
    """The block "coils" is (1, coil, height, width), with a root sum of squares of 1 at each pixel."""

    complex_images = True

    def __init__(self, mask: Tensor, centred: bool, count: int) -> None:
        guess = torch.full((1, count, *mask.shape), count**-0.5, dtype=torch.complex128)
        super().__init__((1, *mask.shape), {"coils": guess})
        self.sampling, self.centred = Sampling(mask, centred), centred

    def forward(self, blocks: Blocks) -> Tensor:
        return self.sampling.forward(blocks["coils"] * blocks["x"])

    def measured(self, y: Tensor) -> Tensor:
        return self.sampling.measured(y)

    def pullback(self, blocks: Blocks, block: str, residual: Tensor) -> Tensor:
        images = self.sampling.adjoint(residual)
        if block == "x":
            return (blocks["coils"].conj() * images).sum(1, keepdim=True)
        return blocks["x"].conj() * images

    def curvature(self, blocks: Blocks, block: str) -> float:
        return float(_power(blocks["coils" if block == "x" else "x"]).max())

    def start(self, y: Tensor) -> Blocks:
        maps = coils.calibrated(y[0].cpu(), self.sampling.mask.value, self.centred)[None].to(y)
        return {"x": self.pullback({"coils": maps}, "x", y), "coils": maps}

    def normalised(self, blocks: Blocks) -> Blocks:
        size = _power(blocks["coils"]).sqrt()
        size = size.where(size > 0, 1.0)
        return {"x": blocks["x"] * size, "coils": blocks["coils"] / size}


def _power(channels: Tensor) -> Tensor:
    squares = torch.view_as_real(channels.resolve_conj()).square().sum(1, keepdim=True)
    return squares[..., 0] + squares[..., 1]
