"""A quick look at the operator before solving, since a wrong adjoint gives a plausible, wrong picture."""

import torch

from ..accel.precision import full_precision
from ..core.errors import InputError
from ..core.operator_tools import adjoint_gap
from ..core.setup import Setup
from ..core.tensors import LARGE, noise_like, norm

TOLERANCE = 1e-4


@full_precision()
@torch.no_grad()
def require_true_adjoint(setup: Setup) -> None:
    """For white x and y, <Ax, y> - <x, A'y> has the size of the adjoint's error, and |Ax| that of A."""
    operator, errors = setup.problem.operator, []
    for seed in range(1 if setup.start["x"][:1].numel() > LARGE else 3):
        x, y = noise_like(setup.start["x"][:1], seed), noise_like(setup.problem.y[:1], seed + 3)
        gap, forward, _ = adjoint_gap(operator, x, y)
        errors.append(float(gap / norm(forward)))
    if not all(error <= TOLERANCE for error in errors):
        raise InputError(
            f"A_adjoint is not the adjoint of A (off by about {max(errors):.0e}), so the picture would be wrong. "
            "Mend it, or for a deepinv physics try adjoint: autograd; pnpkit verify gives a witness"
        )
