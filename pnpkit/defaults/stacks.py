"""The run for a stack of light. Its constants were chosen on simulated beads and filaments."""

import math

import numpy as np

from ..core.schedule import Schedule
from .conditions import Conditions

DESCENT, HOLD, AVERAGED = 18, 42, 30
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
LEVEL = 0.35
"""The denoiser's level, as a share of the contrast."""
DATA_GAIN = 3.0
"""The weight of the data, over that which Bayes' rule would give them."""
LEAST_NOISE = 0.002
"""The share of the contrast that is assumed as noise in exact data."""
DITHER = 0.45


def plan_stack(conditions: Conditions, is_averaged: bool) -> Schedule:
    """A microscope passes the detail at a hundredth of lambda and less, so the step is far longer than for pictures."""
    assumed = math.hypot(conditions.noise, LEAST_NOISE * conditions.contrast) / math.sqrt(DATA_GAIN)
    weight = conditions.data_weight or 1.0
    if is_averaged:
        return Schedule(math.sqrt(weight) * assumed, data_weight=weight)
    level = math.hypot(conditions.noise, LEVEL * conditions.contrast)
    level = math.sqrt(weight) * assumed if conditions.data_weight else level
    levels = np.geomspace(2 * level, level, DESCENT).tolist() + [level] * HOLD
    return Schedule(
        level,
        levels,
        dither=DITHER,
        data_weight=(level / assumed) ** 2,
        averaged_share=AVERAGED / len(levels),
        length=len(levels),
        is_fixed=True,
    )
