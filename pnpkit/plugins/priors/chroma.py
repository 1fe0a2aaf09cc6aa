"""A cheap denoiser of chroma, which takes its edges from the denoised luminance.

Within a small window a photograph's colours lie near a line, so the chroma is near an affine function of the luminance.
That is the guided filter of He et al. 2010, here at three scales.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...accel.tiles import in_tiles

SPACINGS = (1, 2, 4)
RIDGES = (0.55, 1.0, 0.85)
"""For each scale, in noise levels: the contrast of the luminance below which the next coarser slope is kept."""
THRESHOLDS = (24.0, 1.8, 0.25)
"""For each scale, in noise levels: the size at which half is kept of the finer detail that its fit leaves out."""
REACH = 2 * sum(SPACINGS) + 4


def guided_chroma(luminance: Tensor, chroma: Tensor, level: Tensor | float) -> Tensor:
    both = torch.cat([luminance, chroma], 1)
    offset = both.mean((2, 3), keepdim=True)  # which would swamp the variances in float32
    filtered = in_tiles(_filtered, both.sub_(offset).div_(level), chroma.shape[1], (REACH, REACH))
    return filtered.mul_(level).add_(offset[:, 1:])


def _filtered(both: Tensor) -> Tensor:
    guide, chroma = both[:, :1], both[:, 1:]
    moments = [torch.cat([both, guide * both], 1)]
    for spacing in SPACINGS:
        moments.append(_smoothed(moments[-1], spacing))
    slope, fits = torch.zeros_like(chroma), []
    for spacing, ridge, local in zip(SPACINGS[::-1], RIDGES[::-1], moments[:0:-1], strict=True):
        means, products = local.chunk(2, 1)
        spreads = products.addcmul(means[:, :1], means, value=-1)
        slope = spreads[:, 1:].add(slope, alpha=ridge**2) / (spreads[:, :1].clamp_min(0) + ridge**2)
        slope, offset = map(partial(_smoothed, spacing=spacing), (slope, means[:, 1:] - slope * means[:, :1]))
        fits.append(offset.addcmul(slope, guide))
    result = fits[0]
    for finer, threshold, spacing in zip([*fits[1:], chroma], THRESHOLDS[::-1], (2, 1, 1), strict=True):
        detail = finer - result
        power = _smoothed(detail.square().mean(1, keepdim=True), spacing)
        result = result.addcmul(detail, power / (power + threshold**2))
    return result


def _smoothed(x: Tensor, spacing: int) -> Tensor:
    """By (1, 2, 1) / 4 along both axes, with the taps this far apart."""
    smoothed = pad(x, (spacing,) * 4, mode="replicate")
    for axis in (2, 3):
        before, middle, after = (smoothed.narrow(axis, tap * spacing, x.shape[axis]) for tap in range(3))
        smoothed = (before + after).add_(middle, alpha=2)
    return smoothed.mul_(1 / 16)
