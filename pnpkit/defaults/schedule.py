"""From the conditions of one image to the run that suits a denoiser of (x, sigma).

A denoiser for sigma at a step gamma stands for a likelihood with noise sigma / sqrt(gamma lambda), so the two
are chosen together.
"""

import math

import numpy as np

from ..core.schedule import Schedule
from .conditions import Conditions
from .constants import FITTED, Constants

DESCENT, HOLD, AVERAGED = 25, 65, 55
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
SETTLING = 6
"""Iterations at the final level, in a run whose answer is its last iterate."""


def plan(conditions: Conditions, is_averaged: bool, constants: Constants = FITTED) -> Schedule:
    """`is_averaged` says that the denoiser is, so that the run converges."""
    noise, contrast, lost, c = conditions.noise, conditions.contrast, 1 - conditions.coverage, constants

    def assumed_noise(share_of_noise: float, share_of_contrast: float) -> float:
        """Where all is measured it is the noise itself, so denoising is one call at that level."""
        return math.hypot(noise * (1 - lost * (1 - share_of_noise)), share_of_contrast * contrast * max(lost, 0.02))

    def descent(start: float, level: float, count: int) -> list[float]:
        return np.geomspace(max(start * contrast * lost, level), level, count).tolist() if lost > 0.01 else []

    if is_averaged:  # its fixed point is the answer, whatever the way there
        weight = conditions.data_weight or 1.0
        return Schedule(math.sqrt(weight) * assumed_noise(c.averaged_noise, c.averaged_contrast), data_weight=weight)
    if (weight := conditions.data_weight or 0.0) > 0:
        level = math.sqrt(weight) * assumed_noise(c.stepped_noise, c.stepped_contrast)
        levels = descent(c.stepped_start, level, 2 * DESCENT)
        return Schedule(level, levels, data_weight=weight, length=len(levels) + SETTLING, is_fixed=True)
    # With the step free, the network can stay at the level of the artifacts, where it is at its best.
    assumed = assumed_noise(c.free_noise, c.free_contrast)
    artifacts = contrast * min(c.most_artifacts, c.artifacts * lost / math.sqrt(1.001 - lost))
    level = math.hypot(assumed * (1 + lost), artifacts)
    levels = descent(c.free_start, level, DESCENT)
    levels += levels[-1:] * HOLD
    return Schedule(
        level,
        levels,
        c.dither,
        data_weight=(level / assumed) ** 2,
        averaged_share=AVERAGED / len(levels) if levels else 0.0,
        length=len(levels) or SETTLING,
        is_fixed=True,
    )
