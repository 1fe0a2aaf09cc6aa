"""Multi-coil MRI with unknown coil maps."""

import math

import torch
from torch import Tensor

from ...core.blind import BlindOperator
from ...core.errors import InputError
from ...core.fidelity import Blocks
from ...core.operator import Operator
from ...registry import ArraySource, BuildContext
from . import guesses
from .coil_search import first_maps, has_a_bare_centre
from .fourier import Sampling
from .options import CoilsConfig
from .parallel import ParallelFourier, grey_mask, known_maps, maps_from_file

OUTERMOST = 0.2
"""The share of the samples, farthest from DC, in which the noise is read."""


def blind_mri(config: CoilsConfig, guess: ArraySource | None, ctx: BuildContext) -> Operator:
    mask, truth = grey_mask(config, ctx), known_maps(config, ctx)
    if ctx.measurements is not None and truth is not None:
        raise InputError("maps are for simulation; with real k-space give them as guess, or use parallel_mri")
    count = len(truth if ctx.measurements is None else ctx.measurements)  # type: ignore[arg-type]
    if guess is None:
        _mention_a_bare_centre(mask if config.dc == "centre" else torch.fft.fftshift(mask), ctx)
    maps = None if guess is None else guesses.usable_maps(maps_from_file(ctx, guess, count), ctx, guess)
    return BlindFourier(mask, config.dc == "centre", count, maps)


def _mention_a_bare_centre(mask: Tensor, ctx: BuildContext) -> None:
    lines = (mask.any(axis).nonzero()[:, 0] for axis in (0, 1))
    if any(len(sampled) and math.gcd(*sampled.diff().tolist()) > 1 for sampled in lines):
        ctx.warn(
            "The sampled lines are evenly spaced, with none between them, so only its looks tell the image from its "
            "aliases. The object is taken to lie in the middle. Look for ghosts, and if there are any, give guess."
        )
    elif has_a_bare_centre(mask, centred=True):
        ctx.warn(
            "So few central lines hardly tell the image from its aliases. Look for ghosts and uneven brightness, and "
            "if there are any, give guess or sample more central lines."
        )


class BlindFourier(BlindOperator):
    """The block "coils" is (1, coil, height, width), with a root sum of squares of 1 at each pixel."""

    complex_images = True

    def __init__(self, mask: Tensor, centred: bool, count: int, maps: Tensor | None = None) -> None:
        """`maps` is the first estimate, where the user has one."""
        guess = torch.full((1, count, *mask.shape), count**-0.5, dtype=torch.complex128)
        super().__init__((1, *mask.shape), {"coils": guess})
        self.sampling, self.centred, self.given = Sampling(mask, centred), centred, maps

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
        given, mask = self.given, self.sampling.mask.value
        maps = (first_maps(y[0].cpu(), mask, self.centred) if given is None else given)[None].to(y)
        return {"x": self.pullback({"coils": maps}, "x", y), "coils": maps}

    def known(self, blocks: Blocks) -> Operator:
        return ParallelFourier(blocks["coils"][0], self.sampling.mask.value, self.centred, None)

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
