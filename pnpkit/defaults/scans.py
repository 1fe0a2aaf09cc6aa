"""The run for projections, spokes and other ill-conditioned operators, where the schedule chooses the step.

Its constants were chosen on phantoms that were projected on a finer grid, with counting noise and uneven gains, and on
simulated spokes whose coil maps were estimated.
"""

import math
from dataclasses import replace

import numpy as np

from ..core.fidelity import Fidelity
from ..core.schedule import Schedule
from ..core.shortcuts import shortcuts_of
from .conditions import Conditions

DESCENT, HOLD, AVERAGED = 15, 9, 9
"""Iterations in which the level falls, in which it then holds, and of those the last that are averaged."""
FIRST_LEVEL = 1.5
"""A share of the contrast. Streaks are long, and only a high level takes them away in few iterations."""
ARTIFACTS, LEAST_ARTIFACTS, MOST_ARTIFACTS = 0.1, 0.15, 0.25
"""Shares of the contrast. The first is their size over lost / sqrt(coverage)."""
MODEL_ERROR, LEAST_NOISE = 0.05, 0.02
"""Shares of the contrast: the noise that is added for a real instrument, and that which is assumed in exact data."""
FAINT_SHARE, HEAVY_NOISE, HEAVY_MARGIN = 0.75, 0.3, 0.15
"""The share of faint noise that is assumed, that of the contrast from which all is, and the level's margin then."""
DITHER = 0.3
FITTING_STEPS, FITTING_RIDGE = 10, 1e-3
"""Of the fit that shows what no image explains. The ridge is a share of the typical eigenvalue."""
AVERAGED_NOISE, AVERAGED_CONTRAST, AVERAGED_EXTRA_WEIGHT = 0.6, 0.05, 4.0
"""For an averaged denoiser: the shares that are assumed as noise, and how much longer its step is under faint noise."""


def quick_noise(fidelity: Fidelity) -> tuple[float, float] | None:
    """For an operator that can tell its noise: the error that the run has to allow for, and what no image explains.

    Most of the latter lies in the crowded samples near the centre of k-space, which count for little in the run.
    """
    operator, y, conditioning = fidelity.operator, fidelity.signal, fidelity.conditioning
    if not (conditioning and conditioning.compensated) or (noise := shortcuts_of(operator).noise_in(y)) is None:
        return None
    x = conditioning.roughly(y, 0 * operator.A_adjoint(y), FITTING_RIDGE * conditioning.typical, FITTING_STEPS)
    squares, weights = (operator.A(x) - y).abs().square() / 2, conditioning.compensated.root.like(y) ** 2
    return max(noise, math.sqrt((weights * squares).mean() / weights.mean())), math.sqrt(squares.mean())


def with_model_error(conditions: Conditions) -> Conditions:
    """A real scan departs from the model by aliasing, uneven gains or gradient delays, which no estimate of noise sees.

    Taken at their word, such data make the picture worse with every further view.
    """
    if not conditions.is_ill_conditioned:
        return conditions
    error = MODEL_ERROR * conditions.contrast * min(1.0, 3 * (1 - conditions.coverage))
    return replace(conditions, noise=math.hypot(conditions.noise, error))


def plan_scan(conditions: Conditions, is_averaged: bool, fixed: Schedule) -> Schedule:
    """`fixed` has what every fixed schedule does about heavy noise and few photons."""
    noise, contrast, lost = conditions.noise, conditions.contrast, 1 - conditions.coverage
    heaviness, assumed_noise = conditions.heaviness, conditions.assumed_noise
    if is_averaged:
        weight = 1 + AVERAGED_EXTRA_WEIGHT * lost * (1 - heaviness(0.2))
        level = math.sqrt(weight) * assumed_noise(AVERAGED_NOISE, AVERAGED_CONTRAST, heaviness(0.7))
        return Schedule(level, data_weight=weight)
    heavy = heaviness(HEAVY_NOISE)
    artifacts = max(LEAST_ARTIFACTS * lost, min(MOST_ARTIFACTS, ARTIFACTS * lost / math.sqrt(1.001 - lost)))
    assumed = assumed_noise(FAINT_SHARE, LEAST_NOISE, heavy)
    level = max(math.hypot(noise, artifacts * contrast), assumed)  # a full, exact scan has neither of the two
    weight = (level / assumed) ** 2
    level *= 1 + HEAVY_MARGIN * heavy
    levels = np.geomspace(max(FIRST_LEVEL * contrast * lost, level), level, DESCENT).tolist() + [level] * HOLD
    return replace(
        fixed,
        level=level,
        levels=levels,
        dither=DITHER,
        data_weight=weight,
        averaged_share=AVERAGED / len(levels),
        length=len(levels),
    )
