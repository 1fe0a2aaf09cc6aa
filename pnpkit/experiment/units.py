"""Which of an input's values counts as white: for the prior, and for scores and pictures."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ..core import formats
from ..defaults.spikes import isolated_spikes
from ..registry.components import TYPICAL_AMPLITUDE
from ..spec.model import Spec
from .inputs import Input

ORDER_ONE = (0.1, 4.0)
"""Ground truth that is no picture file, and whose peak lies between these, is in the prior's units already."""


@dataclass(frozen=True)
class Units:
    scale: float
    """The value, in the user's units, that the prior sees as 1."""
    white: float
    """The top of the range that PSNR, SSIM and pictures refer to."""
    inferred: tuple[str, ...] = ()


def units_of(spec: Spec, entry: Input, peak_of_start: Callable[[], float]) -> Units:
    """`peak_of_start` gives the brightest value of a first estimate from real measurements."""
    values = entry.measured if entry.truth is None else entry.truth
    assert values is not None
    peak, stated = float(values.abs().max()), spec.data.scale
    white = entry.white or _white_for(peak)
    if stated != "auto":
        is_white = entry.levels == 65535 or (not entry.levels and peak <= stated <= 1)
        return Units(stated, stated if is_white else white)
    is_picture = entry.truth is not None or (entry.levels and spec.fidelity.type.endswith("least_squares"))
    if peak == 0 or (is_picture and entry.white):
        return Units(white, white)
    if not is_picture:
        scale, what = peak_of_start() or 1.0, "the peak of a first estimate"
    elif entry.levels:
        scale, what = _white_for(brightest(values)), "chosen from the peak, since the file states no bit depth"
    else:
        scale, what = brightest(values), "the image's peak"
        if entry.extension not in formats.MEDICAL and ORDER_ONE[0] <= scale <= ORDER_ONE[1]:
            scale = 1.0
        elif _is_in_own_units(spec.priors["x"].amplitude, scale):
            return Units(1.0, white, ("The prior's strength is taken to be in the image's own units.",))
    sentence = f"The prior sees {scale:.4g} as white, which is {what}; data.scale states another."
    return Units(scale, white, (sentence,) * (scale != 1))


def brightest(images: Tensor) -> float:
    """The largest magnitude, hot pixels aside."""
    magnitudes = images.abs().reshape(-1, 1, *(1, 1, *images.shape)[-2:])
    return max(float((plane - isolated_spikes(plane)).max()) for plane in magnitudes.split(1))


def _white_for(peak: float) -> float:
    """1 from a peak of a half up, and the peak itself below a quarter. In between it rises with no jump."""
    return min(1.0, max(peak, 4 * peak**2)) or 1.0


def _is_in_own_units(amplitude: float | None, peak: float) -> bool:
    """Whether a stated strength makes more sense against this peak than against 1."""
    if amplitude is None:
        return False
    return abs(math.log(amplitude / peak / TYPICAL_AMPLITUDE)) < abs(math.log(amplitude / TYPICAL_AMPLITUDE))
