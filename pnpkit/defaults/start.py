"""Where a run starts, when its prior chooses its own strength."""

import torch
from torch import Tensor

from ..core.conditioning import Conditioning
from ..core.fidelity import Fidelity
from ..core.krylov import conjugate_gradients
from ..core.pictures import shaped
from ..core.shortcuts import shortcuts_of
from ..core.space import ImageSpace
from ..core.tensors import Entries, each, norm
from .conditions import Conditions, best_offset
from .constants import FITTED, Constants

FEW_STEPS, MANY_STEPS = 8, 30
UNSEEN = 1e-10
"""The share of lambda below which the operator is taken not to see an image at all."""


def smooth_start(fidelity: Fidelity, conditions: Conditions, constants: Constants = FITTED) -> Tensor:
    """The best linear estimate for pictures' spectrum, which leaves a prior only the detail to find."""
    operator, y = fidelity.operator, fidelity.signal
    ones = torch.ones_like(operator.A_adjoint(y))
    flat = operator.A(ones.clone())
    # Of an operator that passes no constant, `flat` is only rounding, which would explain y by a huge offset.
    offset = best_offset(flat, y) * (norm(flat) ** 2 > UNSEEN * conditions.largest_eigenvalue * norm(ones) ** 2).all()
    ridge = conditions.largest_eigenvalue * max(
        1e-4, (conditions.noise / conditions.contrast) ** 2 / constants.start_peak
    )
    if conditioning := fidelity.conditioning:
        return _refined(
            fidelity, conditioning, each(offset, ones) * ones * conditioning.field.like(ones), conditions, constants
        )
    if (quick := shortcuts_of(operator).linear_estimate(y - offset * flat, ridge, constants.start_knee)) is not None:
        return quick + each(offset, quick)
    measured = Entries(operator.measured(torch.ones_like(y)) != 0)

    def picture(v: Tensor) -> Tensor:
        return shaped(operator.A_adjoint(measured.spread(v)), 1, knee=constants.start_knee)

    gap = measured.of(y - offset * flat)
    weights = conjugate_gradients(lambda v: measured.of(operator.A(picture(v))) + ridge * v, gap, steps=30)
    return each(offset, ones) * ones + picture(weights)


def _refined(
    fidelity: Fidelity, conditioning: Conditioning, mean: Tensor, conditions: Conditions, constants: Constants
) -> Tensor:
    """The same estimate, found among images. From filtered back-projection, if there is one, a few steps reach it."""
    operator, y = fidelity.operator, fidelity.signal
    spectrum = 1 / (1 + ImageSpace.of(mean).squared_frequencies().to(mean.real) / constants.start_knee**2)
    share = max(1e-2, (conditions.noise / conditions.contrast) ** 2) * float(spectrum.mean())
    ridge = conditioning.typical * share / spectrum
    direct = operator.direct_inverse(y)
    is_quick = direct is not None or operator.sample_density() is not None
    return conditioning.roughly(y, mean, ridge, FEW_STEPS if is_quick else MANY_STEPS, direct)
