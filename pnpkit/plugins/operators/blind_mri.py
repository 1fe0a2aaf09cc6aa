"""Multi-coil MRI with unknown coil maps."""

import torch
from torch import Tensor

from ...core.blind import BlindOperator
from ...core.fidelity import Blocks
from .coil_fit import first_maps
from .fourier import Sampling

OUTERMOST = 0.2
"""The share of the samples, farthest from DC, in which the noise is read."""


class BlindFourier(BlindOperator):
    """The block "coils" is (1, coil, height, width), with a root sum of squares of 1 at each pixel."""

    complex_images = True

    def __init__(self, mask: Tensor, centred: bool, count: int, maps: Tensor | None = None) -> None:
        """`maps` is the first estimate, where the user has one."""
        guess = torch.full((1, count, *mask.shape), count**-0.5, dtype=torch.complex128)
        super().__init__((1, *mask.shape), {"coils": guess})
        self.sampling, self.centred, self._maps = Sampling(mask, centred), centred, maps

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
        given, mask = self._maps, self.sampling.mask.value
        maps = (first_maps(y[0].cpu(), mask, self.centred) if given is None else given)[None].to(y)
        return {"x": self.pullback({"coils": maps}, "x", y), "coils": maps}

    def noise_in(self, y: Tensor) -> float | None:
        """Far from DC, the weaker half of the coils' principal components holds little else."""
        mask = self.sampling.mask.like(y)
        distance = torch.fft.fftfreq(mask.shape[0])[:, None].hypot(torch.fft.fftfreq(mask.shape[1])).to(mask)
        order = (torch.fft.fftshift(distance) if self.centred else distance)[mask != 0].argsort(descending=True)
        samples = y[0][:, mask != 0][:, order[: int(OUTERMOST * len(order)) + 1]].to(torch.complex128)
        powers = torch.linalg.eigvalsh(samples @ samples.mH / samples.shape[1])
        return float(powers[: (len(powers) + 1) // 2].mean().clamp_min(0) / 2) ** 0.5

    def normalised(self, blocks: Blocks) -> Blocks:
        size = _power(blocks["coils"]).sqrt()
        size = size.where(size > 0, 1.0)
        return {"x": blocks["x"] * size, "coils": blocks["coils"] / size}


def _power(channels: Tensor) -> Tensor:
    squares = torch.view_as_real(channels.resolve_conj()).square().sum(1, keepdim=True)
    return squares[..., 0] + squares[..., 1]
