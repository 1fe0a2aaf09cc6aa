"""The noise levels that a learned prior is told, chosen from the conditions of the problem.

A denoiser for sigma at a step gamma stands for a likelihood with noise sigma / sqrt(gamma lambda), so the two
are chosen together. The constants were fitted on held-out training images and scikit-image's pictures.
"""

import math
from dataclasses import dataclass

import numpy as np

from .conditions import Conditions

DESCENT, HOLD, AVERAGED = 25, 65, 55
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
DITHER = 0.45


@dataclass(frozen=True)
class Strength:
    sigma: float
    gain: float
    """The step times lambda that goes with sigma."""
    earlier: list[float]
    """The level of each iteration of the schedule."""
    dither: float = 0.0
    """The noise that is added to the network's input during the schedule, as a share of the level."""
    averaged: float = 0.0
    """The share of the schedule, at its end, whose iterates are averaged."""


def choose(conditions: Conditions, is_averaged: bool) -> Strength:
    noise, contrast, lost = conditions.noise, conditions.contrast, 1 - conditions.coverage

    def misfit(share_of_noise: float, share_of_contrast: float) -> float:
        """The noise to assume. Where all is measured it is the noise itself, so denoising is one call at that level."""
        return math.hypot(noise * (1 - lost * (1 - share_of_noise)), share_of_contrast * contrast * max(lost, 0.02))

    def descent(start: float, sigma: float, count: int) -> list[float]:
        return np.geomspace(max(start * contrast * lost, sigma), sigma, count).tolist() if lost > 0.01 else []

    if is_averaged:  # its fixed point is the answer, whatever the way there
        assumed, gain = misfit(0.6, 0.05), conditions.gain or 1.0
        return Strength(math.sqrt(gain) * assumed, gain, [])
    if conditions.gain is not None:
        sigma = math.sqrt(conditions.gain) * misfit(0.35, 0.02)
        return Strength(sigma, conditions.gain, descent(0.5, sigma, 2 * DESCENT))
    # With the step free, the network can stay at the level of the artifacts, where it is at its best.
    assumed, artifacts = misfit(0.7, 0.02), contrast * min(0.35, 0.12 * lost / math.sqrt(1.001 - lost))
    sigma = math.hypot(assumed * (1 + lost), artifacts)
    levels = descent(0.7, sigma, DESCENT)
    levels += levels[-1:] * HOLD
    return Strength(sigma, (sigma / assumed) ** 2, levels, DITHER, AVERAGED / len(levels) if levels else 0.0)
