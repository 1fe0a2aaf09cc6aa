"""A small U-Net for which D(a x + b, a sigma) = a D(x, sigma) + b, for any a > 0 and b.

It sees only patches less their own mean, in units of sigma, and its output is the noise in those units.
"""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import fold, linear

from ...accel.convolution import Convolution
from .network import Denoiser, Network, random_weight, replicated

Map = Callable[[Tensor], Tensor]
SEEN, WRITTEN = 6, 4
"""The side of the patches that are read and written, both at every second pixel."""


def gated(h: Tensor) -> Tensor:
    """The gate of Chen et al. 2022, normalised so that it grows only linearly."""
    value, gate = h.chunk(2, -1)
    return value * gate / (torch.linalg.vector_norm(h, dim=-1, keepdim=True) * h.shape[-1] ** -0.5 + 1e-6)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = random_weight(width, width, 3, 3)
        self.second = random_weight(width, width // 2, 3, 3, gain=0.1)

    def prepared(self, gate: Map) -> Map:
        first, second = Convolution(self.first), Convolution(self.second)
        return lambda x: second(gate(first(x))) + x


class Scale(nn.Module):
    """The blocks at one resolution, around those of all coarser ones."""

    def __init__(self, widths: Sequence[int], blocks: int) -> None:
        super().__init__()
        width, *coarser = widths
        self.count, self.inner = blocks, Scale(coarser, blocks) if coarser else None
        self.chain = [Block(width) for _ in range(2 * blocks if coarser else blocks + 1)]
        self.blocks = nn.ModuleList(self.chain)
        if coarser:
            self.down, self.up = random_weight(coarser[0], 4 * width), random_weight(4 * width, coarser[0], gain=0.3)

    def prepared(self, gate: Map) -> list[Map]:
        steps = [block.prepared(gate) for block in self.chain]
        if self.inner is None:
            return steps
        inner = self.inner.prepared(gate)

        def detour(x: Tensor) -> Tensor:
            cells = x.unflatten(1, (-1, 2)).unflatten(0, (-1, 2)).permute(0, 2, 4, 1, 3, 5)
            coarse = linear(_through(inner, linear(cells.flatten(3), self.down)), self.up)
            return x + coarse.view(cells.shape).permute(0, 3, 1, 4, 2, 5).reshape(x.shape)

        return [*steps[: self.count], detour, *steps[self.count :]]


def _through(steps: Sequence[Map], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x


class Unet(Network):
    def __init__(self, widths: Sequence[int], blocks: int) -> None:
        super().__init__()
        self.period = 2 ** len(widths)
        convolutions = [*itertools.repeat(4 * blocks, len(widths) - 1), 2 * blocks + 2]
        self.reach = SEEN + sum((count + 1) * 2**level for level, count in enumerate(convolutions, start=1))
        self.read = random_weight(widths[0], SEEN**2)
        self.level = nn.Parameter(0.5 * torch.randn(widths[0]))
        self.scales = Scale(widths, blocks)
        self.write = random_weight(WRITTEN**2, widths[0], gain=0.5)

    def denoiser(self) -> Denoiser:
        analysed = self.analysis(gated)
        return lambda x, sigma: x - sigma.view(-1, 1, 1, 1) * self.noise(analysed(x, sigma)[1], x)

    def analysis(self, gate: Map) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """The map from images and their levels to the patches that are read, and to the last features."""
        steps = self.scales.prepared(gate)

        def analysed(x: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
            below, right, margin = -x.shape[2] % self.period, -x.shape[3] % self.period, SEEN // 2 - 1
            padded = replicated(x, (margin, margin + below), (margin, margin + right))[:, 0]
            patches = padded.unfold(1, SEEN, 2).unfold(2, SEEN, 2).permute(1, 2, 0, 3, 4).flatten(3)
            patches = (patches - patches.mean(-1, keepdim=True)) / sigma[:, None]
            return patches, _through(steps, linear(patches, self.read, self.level))

        return analysed

    def noise(self, features: Tensor, x: Tensor) -> Tensor:
        """That of x, in units of sigma."""
        written, size = linear(features, 0.1 * self.write), (2 * features.shape[0], 2 * features.shape[1])
        noise = fold(written.permute(2, 3, 0, 1).flatten(2), size, WRITTEN, padding=1, stride=2)
        return noise[..., : x.shape[2], : x.shape[3]]
