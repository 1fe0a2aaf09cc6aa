"""Where a run starts, when its prior chooses its own strength."""

import torch
from torch import Tensor

from ..core.fidelity import Fidelity
from ..core.krylov import conjugate_gradients
from ..core.tensors import Entries, each
from .conditions import Conditions, best_offset
from .constants import FITTED, Constants
from .noise import shaped


def smooth_start(fidelity: Fidelity, conditions: Conditions, constants: Constants = FITTED) -> Tensor:
    """The best linear estimate for pictures' spectrum, which leaves a prior only the detail to find."""
    operator, y = fidelity.operator, fidelity.signal
    ones = torch.ones_like(operator.A_adjoint(y))
    flat = operator.A(ones.clone())
    offset = best_offset(flat, y)
    ridge = conditions.largest_eigenvalue * max(
        1e-4, (conditions.noise / conditions.contrast) ** 2 / constants.start_peak
    )
    measured = Entries(operator.measured(torch.ones_like(y)) != 0)

    def picture(v: Tensor) -> Tensor:
        return shaped(operator.A_adjoint(measured.spread(v)), 1, knee=constants.start_knee)

    gap = measured.of(y - offset * flat)
    weights = conjugate_gradients(lambda v: measured.of(operator.A(picture(v))) + ridge * v, gap, steps=30)
    return each(offset, ones) * ones + picture(weights)
