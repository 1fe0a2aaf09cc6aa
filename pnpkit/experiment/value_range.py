"""The values that an image reaches in the prior's units, as far as a first estimate shows them."""

import math

from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

CELL, SLACK = 8, 0.15
"""Means over cells of this side are nearly free of noise, and may pass a whole number by this much."""


def usual_range(estimate: Tensor) -> tuple[float, float]:
    return (-1.0 if estimate.is_complex() else 0.0), 1.0


def value_range(estimate: Tensor) -> tuple[float, float]:
    """Whole numbers, so that noise seldom changes them. For a complex image they bound both parts."""
    planes = (estimate.abs() if estimate.is_complex() else estimate).reshape(-1, *estimate.shape[-2:])
    means = adaptive_avg_pool2d(planes, (math.ceil(planes.shape[1] / CELL), math.ceil(planes.shape[2] / CELL)))
    means = means.nan_to_num(0.0, 0.0, 0.0)
    high = float(max(1, math.ceil(float(means.max()) - SLACK)))
    if estimate.is_complex():
        return -high, high
    # A'y from few measurements is far too faint, and still has the image's signs.
    coarse = adaptive_avg_pool2d(means, (4, 4)).reshape(len(estimate), -1)
    is_signed = bool((coarse.amin(1) < -0.5 * coarse.abs().amax(1)).any())
    return float(min(-is_signed, math.floor(float(means.min()) + SLACK))), high
