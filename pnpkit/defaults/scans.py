"""The run for projections, spokes and other ill-conditioned operators, where the schedule chooses the step."""

import math
from dataclasses import replace

import numpy as np

from ..core.schedule import Schedule
from .conditions import Conditions

DESCENT, HOLD, AVERAGED = 25, 30, 25
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
DITHER = 0.45


def plan_scan(conditions: Conditions, is_averaged: bool, fixed: Schedule) -> Schedule:
    """`fixed` has what every fixed schedule does about heavy noise and few photons."""
    noise, contrast, lost = conditions.noise, conditions.contrast, 1 - conditions.coverage

    def heaviness(threshold: float) -> float:
        return 1 - 1 / (1 + (noise / (threshold * contrast)) ** 4)

    def assumed_noise(share_of_noise: float, share_of_contrast: float, heavy: float) -> float:
        return math.hypot(
            (1 - (1 - heavy) * lost * (1 - share_of_noise)) * noise, share_of_contrast * contrast * max(lost, 0.02)
        )

    if is_averaged:
        weight = 1 + 4 * lost * (1 - heaviness(0.2))
        return Schedule(math.sqrt(weight) * assumed_noise(0.6, 0.05, heaviness(0.7)), data_weight=weight)
    heavy = heaviness(0.13)
    assumed = assumed_noise(0.7, 0.02, heavy)
    artifacts = contrast * min(0.35, 0.12 * lost / math.sqrt(1.001 - lost))
    level = math.hypot(assumed * ((1 - heavy) * (1 + lost) + heavy / math.sqrt(conditions.picture_coverage)), artifacts)
    weight = (level / assumed) ** 2
    level *= 1 + 0.15 * heavy
    levels = np.geomspace(max(0.7 * contrast * lost, level), level, DESCENT).tolist() + [level] * HOLD
    share, length = AVERAGED / len(levels), len(levels)
    return replace(
        fixed, level=level, levels=levels, dither=DITHER, data_weight=weight, averaged_share=share, length=length
    )
