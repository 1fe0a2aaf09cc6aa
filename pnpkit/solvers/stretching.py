"""A preconditioner for proximal gradient, which costs a data prox and saves about half of a network's calls.

Where the denoiser takes off a share rho of any change, I - T has the Jacobian rho I + (1 - rho) step A'A. What the
operator does not see then settles 1 / rho times slower than the rest. The inverse of that Jacobian evens them out.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..core.problem import Problem
from ..core.schemes import ProximalGradient
from ..core.solver import Solver
from ..core.tensors import flat, unflat

USUAL_SHARE, LEAST_SHARE = 0.4, 0.05
"""rho for a denoiser that is not relaxed, and the least that is assumed for one that is."""

Stretch = Callable[[Tensor], Tensor]


def stretch_for(problem: Problem, solver: Solver, like: Tensor) -> Stretch | None:
    """From rows of residuals to the moves that would cancel them. None where that is unknown or would not pay."""
    fidelity = problem.fidelity
    is_known = type(solver.scheme) is ProximalGradient and solver.inherits("step") and len(problem.priors) == 1
    if not (is_known and fidelity.least_squares and problem.prior.costly) or fidelity.conditioning:
        return None
    rho = max(LEAST_SHARE, USUAL_SHARE * problem.prior.relaxation)
    gamma, nothing = solver.step_size(problem) * (1 / rho - 1), torch.zeros_like(problem.y[:1])

    def stretch(rows: Tensor) -> Tensor:
        residual = unflat(rows, like)
        blank = fidelity.with_data(nothing.expand(len(rows), *nothing.shape[1:]))
        return flat(blank.prox_from(torch.zeros_like(residual), residual, gamma)) / rho

    return stretch
