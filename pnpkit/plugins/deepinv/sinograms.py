"""Whether a real sinogram has the geometry of deepinv's `Tomography`, which has no option for the axis."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ..operators.tomography.axis import Views, estimate_axis

_REMEDY = "use the operator tomography, which finds the axis and reads either layout"


def require_its_geometry(y: Tensor, project: Callable[[Tensor], Tensor], black: Tensor, degrees: Tensor) -> None:
    """`y` is (batch, channel, bin, angle). The physics shows its own axis in its views of a small blob."""
    rows, columns = (torch.arange(side).to(black.real) - side / 2 for side in black.shape[-2:])
    blob = black + torch.exp(-(rows[:, None] ** 2 + columns**2) / (len(rows) / 8) ** 2)
    angles = np.radians(degrees.double().cpu().numpy())
    (found, doubt), (own, _) = (
        estimate_axis(Views(views.real.sum((0, 1)).T.double().cpu().numpy(), np.ones(len(angles), bool)), angles)
        for views in (y, project(blob))
    )
    if doubt:
        raise InputError(f"the sinogram does not fit Tomography's angles as (bin, angle), since {doubt}; {_REMEDY}")
    if found and own and abs(found.centre - own.centre) > max(0.2, 3 * found.error):
        raise InputError(
            f"the sinogram's axis is at bin {found.centre:.1f}, and Tomography has its own at {own.centre:.1f}, "
            f"so the picture would be wrong; {_REMEDY}"
        )
