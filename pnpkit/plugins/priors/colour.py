"""Grey priors on colour pictures, in an orthonormal basis of luminance and chroma.

The change of basis keeps every distance, so it keeps every bound and every proof. Nearly all of a photograph's detail
lands in the luminance, while white noise stays spread over the three channels.
"""

import math
from typing import Self

import torch
from torch import Tensor

from ...core.energy import viewed
from ...core.prior import Prior
from ...core.problem import apply_prior
from ...core.schedule import Schedule
from ...core.space import ImageSpace
from ...core.tensors import Constant, noise_like, norm
from .chroma import guided_chroma
from .wrappers import Transported, Wrapper

OPPONENTS = torch.nn.functional.normalize(torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]], dtype=torch.float64))
"""Luminance, red against blue, and magenta against green."""
LUMINANCE_GAIN = math.sqrt(3)
"""The contrast of the luminance over that of one channel."""
MID_GREY = 0.5
"""The basis turns around this point, which keeps the channels near the range that networks are trained on."""
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
PROBE_SIDE = 32


class InColourBasis(Wrapper):
    planes = True
    guided_level: float | None = None
    """In an iteration whose chroma does without the prior: the noise level."""

    def __init__(self, inner: Prior) -> None:
        super().__init__(inner)
        self.grey, self.basis = False, Constant(OPPONENTS)
        self.regulariser = inner.regulariser and Transported(inner.regulariser, self._forth, self._turned_back)
        self.energy = viewed(inner, [self._forth])

    def denoise(self, x: Tensor) -> Tensor:
        turned = self._forth(x)
        if self.guided_level is None:
            return self._turned_back(self.inner(turned).to(x.dtype) - MID_GREY) + MID_GREY
        turned[:, :1] = self.inner(turned[:, :1])
        turned[:, 1:] = guided_chroma(turned[:, :1], turned[:, 1:], self.guided_level)
        return self._turned_back(turned.sub_(MID_GREY)).add_(MID_GREY)

    def staged(self, schedule: Schedule, number: int) -> Self:
        """Each iteration has a basis of its own, a little off the luminance, so that all channels share its edges."""
        other, angle = super().staged(schedule, number), GOLDEN_ANGLE * number
        spin = torch.tensor([[0, 0, 0], [0, 0, angle], [0, 0, 0]], dtype=torch.float64)
        tilt = schedule.tilt * noise_like(spin, number)
        other.basis = Constant(torch.matrix_exp(tilt - tilt.T) @ torch.matrix_exp(spin - spin.T) @ OPPONENTS)
        if schedule.guides_chroma:
            other.guided_level = schedule.levels[number]
        return other

    def _forth(self, x: Tensor) -> Tensor:
        return _mixed(self.basis.like(x), x - MID_GREY) + MID_GREY

    def _turned_back(self, x: Tensor) -> Tensor:
        return _mixed(self.basis.like(x).mT, x)


def _mixed(matrix: Tensor, x: Tensor) -> Tensor:
    """A plugin may hand the prior that it wraps a single channel, which has nothing to be mixed with."""
    return (matrix @ x.flatten(2)).view(x.shape) if x.shape[1] == matrix.shape[-1] else x


@torch.no_grad()
def takes_luminance(prior: Prior, space: ImageSpace) -> bool:
    """Whether the prior serves beyond [0, 1], where the luminance reaches. A network may clip its output there."""
    like = space.zeros()[..., :PROBE_SIDE, :PROBE_SIDE] if prior.local else space.zeros()
    ramp = torch.linspace(-MID_GREY, MID_GREY, like.shape[-1]).to(like)
    noise = 0.02 * noise_like(like, seed=0)
    usual, wide = (MID_GREY + gain * ramp + noise for gain in (1, LUMINANCE_GAIN))
    removed = [float(norm(x - apply_prior(prior, x))) for x in (usual, wide)]
    return removed[1] <= 1.25 * removed[0] + 0.1 * float(norm(noise))
