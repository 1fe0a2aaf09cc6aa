"""From the conditions of one image to the run that suits a denoiser of (x, sigma).

A denoiser for sigma at a step gamma stands for a likelihood with noise sigma / sqrt(gamma lambda), so the two
are chosen together.
"""

import math
from dataclasses import replace

import numpy as np

from ..core.schedule import Schedule
from .conditions import Conditions
from .constants import FITTED, Constants
from .hurry import ROUNDING, hurried, may_hurry
from .scans import plan_scan
from .stacks import plan_stack

DESCENT, HOLD, AVERAGED = 25, 65, 55
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
SETTLING = 6
"""Iterations at the final level, in a run whose answer is its last iterate."""


def plan(conditions: Conditions, is_averaged: bool, constants: Constants = FITTED) -> Schedule:
    """`is_averaged` says that the denoiser is, so that the run converges."""
    schedule = plan_unhurried(conditions, is_averaged, constants)
    return hurried(schedule, conditions, constants) if may_hurry(schedule, conditions) else schedule


def plan_unhurried(conditions: Conditions, is_averaged: bool, constants: Constants = FITTED) -> Schedule:
    if conditions.is_stack:
        return plan_stack(conditions, is_averaged)
    noise, contrast, lost, c = conditions.noise, conditions.contrast, 1 - conditions.coverage, constants
    # A few scratches lose little of the whole picture, but much of their surroundings, where the error is.
    lost_nearby = max(lost, (lost > ROUNDING) * c.hole_loss / (1 + (noise / (c.hole_noise * contrast)) ** 2))
    is_iterated = lost_nearby > 0.01 or math.isfinite(conditions.photons)
    # Single photons look like detail, not like noise. A Gaussian of this width gathers enough of them.
    smoothing = math.sqrt(max(0.0, c.enough_photons / conditions.photons - 1) / (4 * math.pi))
    start_share = 1 - 1 / (1 + (noise / (c.drowning_noise * contrast)) ** 2 / conditions.picture_coverage)
    start_share = start_share if start_share > 0.02 else 0.0
    fixed = Schedule(smoothing=smoothing, start_share=start_share, is_fixed=True, is_denoising=not is_iterated)
    if conditions.is_ill_conditioned and not conditions.data_weight:
        return plan_scan(conditions, is_averaged, fixed)

    heaviness, assumed_noise = conditions.heaviness, conditions.assumed_noise

    def descent(start: float, level: float, count: int) -> list[float]:
        return np.geomspace(max(start * contrast * lost_nearby, level), level, count).tolist() if is_iterated else []

    if is_averaged:  # its fixed point is the answer, whatever the way there
        weight = conditions.data_weight or 1.0
        return Schedule(
            math.sqrt(weight) * assumed_noise(c.averaged_noise, c.averaged_contrast, heaviness(c.averaged_heavy_noise)),
            data_weight=weight,
        )
    if (weight := conditions.data_weight or 0.0) > 0:
        heavy, in_full = heaviness(c.stepped_heavy_noise), math.sqrt(conditions.picture_coverage)
        level = math.sqrt(weight) * assumed_noise(c.stepped_noise, c.stepped_contrast, heavy, in_full)
        levels = descent(c.stepped_start, level, 2 * DESCENT)
        return replace(fixed, level=level, levels=levels, data_weight=weight, length=len(levels) + SETTLING)
    # With the step free, the network can stay at the level of the artifacts, where it is at its best.
    heavy = heaviness(c.heavy_noise)
    assumed = assumed_noise(c.free_noise, c.free_contrast, heavy)
    artifacts = contrast * min(c.most_artifacts, c.artifacts * lost_nearby / math.sqrt(1.001 - lost_nearby))
    stretch = (1 - heavy) * (1 + lost) + heavy / math.sqrt(conditions.picture_coverage)
    level = math.hypot(assumed * stretch, artifacts)
    weight = (level / assumed) ** 2
    level *= 1 + c.heavy_margin * heavy * is_iterated
    levels = descent(c.free_start, level, DESCENT)
    levels += levels[-1:] * HOLD
    return replace(
        fixed,
        level=level,
        levels=levels,
        dither=c.dither,
        tilt=c.colour_tilt / (1 + (noise / (c.colour_tilt_noise * contrast)) ** 2),
        data_weight=weight,
        averaged_share=AVERAGED / len(levels) if levels else 0.0,
        length=len(levels) or SETTLING,
    )
