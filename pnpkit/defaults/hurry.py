"""The default run: a long, dithered schedule made short.

The bundled network `unrolled` is trained through this very run, so a change here calls for training.
"""

from dataclasses import replace

import numpy as np

from ..core.problem import Pace
from ..core.schedule import Schedule
from .conditions import Conditions
from .constants import Constants

LENGTH = 24
AVERAGED_SHARE = 0.65
ROUNDING = 1e-5
"""Of the coverage."""
MOST_NOISE = 0.8
"""A share of the contrast."""
DETAIL_SHARE = 0.6
"""An operator loses mostly detail if it treats a picture's power better than that of white noise, by this ratio."""
MOST_CHROMA_EDGES = 1.5
"""Edges between a pure colour and black give 1. Far above that, as in red text on green, the luminance is no guide."""


def may_hurry(slow: Schedule, conditions: Conditions) -> bool:
    """Whether the run is an average, and the problem of a kind that `unrolled` has met."""
    is_picture = not (conditions.is_stack or conditions.is_ill_conditioned)
    is_clear = not slow.smoothing and conditions.noise < MOST_NOISE * conditions.contrast
    return bool(slow.averaged_share) and is_picture and is_clear and conditions.coverage < 1 - ROUNDING


def hurried(slow: Schedule, conditions: Conditions, c: Constants) -> Schedule:
    """The level falls all the way, and ADMM overshoots. Its own unrest then does the work of the dither."""
    assert slow.level and slow.data_weight
    exactness = 1 / (1 + (conditions.noise / (c.hurry_noise * conditions.contrast)) ** 2)
    left = np.linspace(1, 0, LENGTH) ** (1 + c.hurry_bend * exactness)
    # Behind a blur the chroma is known but for its finest detail, which follows that of the luminance.
    of_noise, of_picture = conditions.coverage, conditions.picture_coverage
    loses_detail = 1 - of_picture < DETAIL_SHARE * (1 - of_noise) or of_noise < DETAIL_SHARE * of_picture
    guides_chroma = loses_detail and conditions.chroma_edges < MOST_CHROMA_EDGES
    return replace(
        slow,
        levels=(slow.level * (c.hurry_start * slow.levels[0] / slow.level) ** left).tolist(),
        dither=0.0,
        tilt=0.0 if guides_chroma else slow.tilt,
        guides_chroma=guides_chroma,
        pace=Pace(1 + c.hurry_overshoot, 1 - c.hurry_leak * (1 - exactness)),
        data_weight=c.hurry_weight * slow.data_weight,
        averaged_share=AVERAGED_SHARE,
        ends_on_data=exactness > 0.9,
        length=LENGTH,
    )
