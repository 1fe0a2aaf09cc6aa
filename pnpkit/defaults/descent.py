"""From the conditions of one image to the objective that `descent` lowers, and the warm-up that finds its start.

The bundled energy is trained on the stationary points of these very objectives, so a change here calls for training.
"""

import math
from dataclasses import replace

from ..core.schedule import Schedule
from .conditions import Conditions
from .schedule import DESCENT, plan_unhurried

LEVEL_SHARE = 0.33
"""The energy's level, as a share of the noise and the artifacts. At their full size it would smooth too much."""
DATA_GAIN = 1.5
"""The weight of the data, over that which Bayes' rule would give them. It doubles as the coverage falls to zero."""
ARTIFACTS, MOST_ARTIFACTS, LEAST_NOISE = 0.12, 0.35, 0.025
"""Shares of the contrast. The last is the noise that is assumed in exact data."""
LEAST_LEVEL = 0.015
"""A share of the contrast. The network has seen no lower level, and would smooth too much there."""
MOST_WEIGHT = 100
"""Of the data. It multiplies their rounding, which must leave the gradient below the default tolerance."""
HOLD, AVERAGED = 15, 10
"""Iterations of the warm-up after its level has fallen, and of those the last whose mean is the start."""
MAX_ITER = 2000
"""Most runs take under 200 iterations. Fine texture that is barely measured can take several times as many."""


def plan_descent(conditions: Conditions) -> Schedule:
    contrast, lost = conditions.contrast, 1 - conditions.coverage
    noise = math.hypot(conditions.noise, LEAST_NOISE * contrast * max(lost, 0.02))
    artifacts = contrast * min(MOST_ARTIFACTS, ARTIFACTS * lost / math.sqrt(1.001 - lost))
    level, gain = LEVEL_SHARE * math.hypot(noise * (1 + 0.4 * lost), artifacts), DATA_GAIN * (1 + lost)
    level = max(level, LEAST_LEVEL * contrast)
    if conditions.data_weight:
        level = noise * math.sqrt(conditions.data_weight / gain)
    denoising = plan_unhurried(replace(conditions, data_weight=None), is_averaged=False)
    assert denoising.level is not None
    levels = denoising.levels[: DESCENT + HOLD] or [denoising.level]
    return Schedule(
        level,
        levels,
        dither=denoising.dither if denoising.levels else 0.0,
        smoothing=denoising.smoothing,
        tilt=denoising.tilt,
        data_weight=conditions.data_weight or min(MOST_WEIGHT, gain * (level / noise) ** 2),
        length=MAX_ITER,
        opening=Schedule(data_weight=denoising.data_weight, averaged_share=AVERAGED / (DESCENT + HOLD)),
    )
