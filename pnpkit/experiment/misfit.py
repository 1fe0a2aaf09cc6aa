"""Whether a result explains its measurements."""

import math

import numpy as np
import torch
from torch import Tensor

from ..accel.precision import full_precision
from ..core.blind import BlindOperator
from ..core.fidelity import Blocks, Fidelity
from ..core.tensors import Entries, flat, norm
from ..defaults.conditions import variation
from .survey import Survey

PRIOR_SHARE, LEAST_ESTIMATE = 0.03, 0.01
"""As shares of the variation of y: what any prior may leave unexplained, and the least noise that an estimate shows."""
TOO_LARGE, DIMMING, NEGATIVE, BLACKED_OUT = 2.0, 0.05, 0.1, 0.25
MEDIAN_TO_RMS = 1.4826


@full_precision()
@torch.no_grad()
def misfit(fidelity: Fidelity, blocks: Blocks, survey: Survey) -> tuple[float, str | None]:
    """The RMS of Ax - y over the noise level, for one image; and a warning if that is too large."""
    operator, y, expected = fidelity.operator, fidelity.signal, fidelity.expected(blocks)
    seen = _real_numbers(operator.measured(torch.full_like(y, 1 + 1j if y.is_complex() else 1))) != 0
    residual = Entries(seen[None]).of(flat(expected - y)).abs_()
    count = math.sqrt(residual.numel())
    rms = float(norm(residual)) / count
    spread = max(variation(operator, y), 0.1 * float(norm(y)), 1e-9 * count) / count  # a blank image has no variation
    noise = survey.known_noise(fidelity)
    if noise is None:
        # The estimate takes for noise whatever a wrong operator cannot explain, but that is not spread evenly.
        even = 2 * MEDIAN_TO_RMS * _median(residual) if fidelity.gaussian else math.inf
        noise = max(min(max(survey.noise(fidelity), survey.unexplained), even), LEAST_ESTIMATE * spread)
    level = noise or PRIOR_SHARE * spread
    figure, warning = rms / level, None
    if rms > TOO_LARGE * max(level, PRIOR_SHARE * spread):
        warning = (
            f"The result does not explain the measurements: it is off by {rms * survey.scale:.3g}, where the noise "
            f"is {noise * survey.scale:.3g}. Check the operator, data.noise and the prior's strength."
        )
    elif not fidelity.gaussian:
        lost, light, x = float((y - expected).sum().real), float(y.sum().abs()) or 1.0, blocks["x"].real
        if abs(lost) > max(DIMMING * light, 3 * noise * count):
            warning = (
                f"The result has {abs(lost) / light:.0%} {'less' if lost > 0 else 'more'} light than was measured. "
                + ("Use a weaker prior, or the default one." if y.sum() > 0 else "Check fidelity.background.")
            )
        elif (dark := -float(x.clamp_max(0).sum())) > NEGATIVE * float(x.sum()) > 0:
            warning = (
                f"The result's negative values add up to {dark / float(x.sum()):.0%} of its light, so the noise has "
                "been amplified. Use a stronger prior, or the default one."
            )
        elif not survey.spec.priors["x"].wants_long_steps and (holes := _blacked_out(fidelity, x)) > BLACKED_OUT:
            warning = (
                f"The result is black where {holes:.0%} of the light was measured. Unless the scene is made of points, "
                "the noise has been amplified: use a stronger prior, or the default one."
            )
    return figure, warning or (operator.doubt(blocks) if isinstance(operator, BlindOperator) else None)


def _blacked_out(fidelity: Fidelity, x: Tensor) -> float:
    """Where it may not go negative, amplified noise shows as black pixels between bright ones. A stack is like that."""
    if fidelity.least is not None:
        return 0.0
    light = fidelity.operator.A_adjoint(fidelity.signal).real.clamp_min(0)
    return float(light[x <= 0.01 * x.mean()].sum()) / (float(light.sum()) or 1.0)


def _median(values: Tensor) -> float:
    """torch's own would sort an index of twice their size along with them."""
    middle = (values.numel() - 1) // 2
    return float(np.partition(values.numpy(force=True).ravel(), middle)[middle])


def _real_numbers(y: Tensor) -> Tensor:
    return flat(y)[0]
