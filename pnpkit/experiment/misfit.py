"""Whether a result explains its measurements."""

import math

import torch
from torch import Tensor

from ..accel.precision import full_precision
from ..core.fidelity import Blocks, Fidelity
from ..core.tensors import flat
from ..defaults.conditions import variation
from .survey import Survey

PRIOR_SHARE, LEAST_ESTIMATE = 0.03, 0.01
"""As shares of the variation of y: what any prior may leave unexplained, and the least noise that an estimate shows."""
TOO_LARGE = 2.0
MEDIAN_TO_RMS = 1.4826


@full_precision()
@torch.no_grad()
def misfit(fidelity: Fidelity, blocks: Blocks, survey: Survey) -> tuple[float, str | None]:
    """The RMS of Ax - y over the noise level, for one image; and a warning if that is too large."""
    operator, y = fidelity.operator, fidelity.signal
    seen = _real_numbers(operator.measured(torch.full_like(y, 1 + 1j if y.is_complex() else 1))) != 0
    residual = _real_numbers(fidelity.expected(blocks) - y)[seen].abs().double()
    rms, count = float(residual.square().mean().sqrt()), math.sqrt(len(residual))
    spread = max(variation(operator, y), 0.1 * float(y.abs().square().mean().sqrt()) * count * (rms > 0)) / count
    noise = survey.known_noise(fidelity)
    if noise is None:
        # The estimate takes for noise whatever a wrong operator cannot explain, but that is not spread evenly.
        even = 2 * MEDIAN_TO_RMS * float(residual.median()) if fidelity.gaussian else math.inf
        noise = max(min(survey.noise(fidelity), even), LEAST_ESTIMATE * spread)
    level = noise or PRIOR_SHARE * spread
    if rms <= TOO_LARGE * max(level, PRIOR_SHARE * spread):
        return (rms / level if rms else 0.0), None
    return (rms / level if level else math.inf), (
        f"The result does not explain the measurements: it is off by {rms * survey.scale:.3g}, where the noise is "
        f"{noise * survey.scale:.3g}. Check the operator, data.noise and the prior's strength."
    )


def _real_numbers(y: Tensor) -> Tensor:
    return flat(y)[0]
