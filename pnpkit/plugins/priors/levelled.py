"""Denoisers of (x, sigma): at one noise level, and as the stages of a schedule."""

import copy
import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...core.prior import Prior
from ...core.schedule import Schedule
from ...core.space import ImageSpace
from ...core.tensors import flat, noise_like, unflat
from .wrappers import core_of, with_core

DITHER_SEED = 1 << 20
"""Apart from the seeds of simulated noise and probes."""
POOL, POOL_STRIDE = 1_048_573, 648_055
"""All dither is read from one ring of so many numbers, a prime. Each iteration starts the golden share further on."""


class AtLevel(Prior):
    costly = True
    rough: Callable[[Tensor, float], Tensor] | None = None
    """The denoiser in bfloat16, for stages whose dither is far larger than its rounding."""
    paced: "AtLevel | None" = None
    """The network that was trained to take its place in the stages of the default run."""

    def __init__(self, denoiser: Callable[[Tensor, float], Tensor], sigma: float, period: int = 1) -> None:
        """`period` is the least shift that the denoiser commutes with."""
        self.denoiser, self.sigma, self.period = denoiser, sigma, period

    def denoise(self, x: Tensor) -> Tensor:
        return self.denoiser(x, self.sigma)

    def roughened(self, like: Tensor) -> Prior | None:
        if self.rough is None or self.energy is not None:  # an energy's rough form is another network's
            return None
        other = copy.copy(self)
        other.denoiser, other.is_rough = self.rough, True
        return other


class Stage(Prior):
    """One iteration of a schedule. The denoiser sees the image turned, shifted and dithered in a way of its own.

    It then cannot build on its own artifacts, and its input stays like the noisy images that it was trained on.
    """

    def __init__(self, final: AtLevel, sigma: float, number: int, schedule: Schedule) -> None:
        final = final.paced if schedule.pace and final.paced else final
        self.final, self.sigma, self.number = final, sigma, number
        self.dither, self.smoothing = schedule.dither, schedule.smoothing
        self.per_image = final.per_image
        self.denoiser = ((schedule.dither or schedule.pace) and final.rough) or final.denoiser
        self.is_rough = self.denoiser is final.rough

    def denoise(self, x: Tensor) -> Tensor:
        if self.smoothing:
            x = _detail_swapped(x, self.sigma * noise_like(x, 2 * DITHER_SEED + self.number), self.smoothing)
        if self.dither:
            x = self._dithered(x)
        turns, mirrored = self.number % 4, self.number // 4 % 2
        turned, period = (x.mT if mirrored else x).rot90(turns, (-2, -1)), self.final.period
        (height, width), (top, left) = turned.shape[-2:], (self.number * a // b % period for a, b in ((3, 2), (5, 3)))
        # The network would round the size up anyway, and a GPU has fewer shapes to record if it comes that way.
        margins = (left, -(left + width) % period, top, -(top + height) % period, *(0, 0) * (x.ndim - 4))
        seen = pad(turned, margins, mode="replicate")
        back = self.denoiser(seen, self.sigma)[..., top : top + height, left : left + width].rot90(-turns, (-2, -1))
        return back.mT if mirrored else back

    def _dithered(self, x: Tensor) -> Tensor:
        if not isinstance(self.sigma, Tensor):
            return x.add(_dither(x, self.number), alpha=self.dither * self.sigma)
        # Each image of a joined batch gets the noise that it would get alone. Complex ones come as two batches.
        parts = x.unflatten(0, (-1, len(self.sigma)))
        return parts.addcmul(_dither(parts[:, 0], self.number)[:, None], self.sigma, value=self.dither).flatten(0, 1)


def _dither(like: Tensor, number: int) -> Tensor:
    """Standard normal noise. Drawing it afresh would cost a tenth of a network call, and on a GPU a copy too."""
    pool, rows, first = _pool(like.real.dtype, like.device), flat(like), number * POOL_STRIDE % POOL
    ring = pool[first : first + POOL]
    noise = ring.repeat(math.ceil(rows.numel() / POOL)) if rows.numel() > POOL else ring
    return unflat(noise[: rows.numel()].view(rows.shape), like)


@functools.cache
def _pool(dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return noise_like(torch.empty(1, POOL, dtype=dtype, device=device), DITHER_SEED)[0].repeat(2)


def _detail_swapped(x: Tensor, noise: Tensor, width: float) -> Tensor:
    """`x` under a Gaussian blur, with as much of `noise` as keeps white noise of that size white."""
    both = torch.cat([x, noise])
    for axis in (2, 3):  # mirrored, so that opposite borders do not mix
        both = torch.cat([both, both.flip(axis)], axis)
    passed = torch.exp(-2 * (math.pi * width) ** 2 * ImageSpace.of(both).squared_frequencies())
    of_x, of_noise = torch.fft.fft2(both).chunk(2)
    swapped = torch.fft.ifft2(passed * of_x + (1 - passed**2).sqrt() * of_noise).real
    return swapped[..., : x.shape[2], : x.shape[3]]


def stages(prior: Prior, schedule: Schedule) -> list[Prior] | None:
    """`prior` at each level of the warm-up. None if someone else's wrapper hides the denoiser."""
    if not isinstance(final := core_of(prior), AtLevel):
        return None
    return [with_core(prior, Stage(final, level, k, schedule), schedule, k) for k, level in enumerate(schedule.levels)]
