"""The run for a stack of light. Its constants were chosen on simulated beads, filaments and cells."""

import math

import numpy as np

from ..core.positivity import Sparsity
from ..core.schedule import Schedule
from .conditions import Conditions

DESCENT, HOLD, AVERAGED = 6, 15, 9
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
LEVEL, FIRST_LEVEL = 0.5, 0.75
"""The denoiser's level, as a share of the contrast."""
NOISE_IN_A_STEP = 1.4
"""The noise that the data step hands to the denoiser, as a share of the level. It sets the step."""
LEAST_NOISE = 0.003
"""The share of the contrast that is assumed as noise in exact data."""
DITHER = 0.45
SPARSITY, KNEE = 1.0, 0.3
"""The strength of the penalty on haze, over the squared level, and the share of the contrast that counts as haze."""
AVERAGED_LEVEL = 0.04
"""The level of an averaged denoiser, over the noise in the data step."""
AVERAGED_WEIGHT = 50.0
"""The weight of the data for such a denoiser, where the solver leaves its step open."""


def plan_stack(conditions: Conditions, is_averaged: bool) -> Schedule:
    """A microscope passes the detail at a hundredth of lambda and less, so the step is far longer than for pictures."""
    contrast, weight = conditions.contrast, conditions.data_weight
    # That of A'y / lambda. The wider the PSF, the more of the noise it averages away.
    noise = math.hypot(conditions.noise, LEAST_NOISE * contrast) * math.sqrt(conditions.coverage)
    if is_averaged:
        weight = weight or AVERAGED_WEIGHT
        return Schedule(AVERAGED_LEVEL * weight * noise, data_weight=weight)
    level = weight * noise / NOISE_IN_A_STEP if weight else math.hypot(conditions.noise, LEVEL * contrast)
    levels = np.geomspace(FIRST_LEVEL / LEVEL * level, level, DESCENT).tolist() + [level] * HOLD
    weight = weight or NOISE_IN_A_STEP * level / noise
    return Schedule(
        level,
        levels,
        dither=DITHER,
        data_weight=weight,
        sparsity=Sparsity(SPARSITY * level**2 / weight, KNEE * contrast),
        averaged_share=AVERAGED / len(levels),
        length=len(levels),
        is_fixed=True,
    )
