"""The value that a stack of light lies above."""

import copy
from dataclasses import replace

from torch import Tensor

from ..core.descent import Minimiser
from ..core.fidelity import Fidelity
from ..core.operator_tools import largest_eigenvalue
from ..core.positivity import Floored
from ..core.problem import Problem
from ..core.schedule import Schedule
from ..core.solver import Solver
from ..defaults.volumes import darkest, negative_lobes
from ..plugins.fidelities.least_squares import LeastSquares
from ..plugins.fidelities.poisson import Poisson
from .survey import Survey

STIFFNESS = 0.25
"""The curvature of the penalty below the floor, as a share of the data's. It shortens the safe step by as much."""
DESCENT_STIFFNESS = 3.0
"""The same in the objective of a descent, in which that of an energy is about 1."""
MOST_LOBES, ROUNDING_LOBES = 0.2, 2e-3
"""The negative share of an operator's response above which it spreads no light, and that which is only rounding."""


def with_floor(fidelity: Fidelity, like: Tensor, survey: Survey) -> Fidelity:
    """For the first image of the batch. `like` is an image."""
    if not survey.may_be_light or type(fidelity) not in (LeastSquares, Poisson) or like.is_complex():
        return fidelity
    lobes = survey.once("lobes", lambda: negative_lobes(fidelity.operator, like[:1]))
    inner = copy.copy(fidelity)
    if lobes < MOST_LOBES:
        inner.least = survey.once("floor", lambda: _floor(fidelity.with_data(fidelity.y[:1]), survey))
    if inner.least is None:
        return fidelity
    lam = largest_eigenvalue(fidelity.operator, like[:1]) if lobes > ROUNDING_LOBES else None
    return Floored(inner, STIFFNESS * inner.curvature("x"), lam)


def floored_for(problem: Problem, solver: Solver, schedule: Schedule, survey: Survey) -> Problem:
    """With the floor as this run keeps to it."""
    if not isinstance(fidelity := problem.fidelity, Floored):
        return problem
    grounds = ", to judge by its darkest parts" * (fidelity.least > 0)
    sentence = f"The specimen is taken to be nowhere below {fidelity.least * survey.scale:.4g}{grounds}; "
    sentence += "data.nonnegative: false lifts that." + " This run may cross that floor a little." * (
        not schedule.is_fixed
    )
    survey.once("floor told", lambda: survey.inferred.append(sentence))
    floored, is_descent = copy.copy(fidelity), isinstance(solver, Minimiser)
    if sparsity := schedule.sparsity:
        floored.sparsity = replace(sparsity, strength=sparsity.strength * fidelity.mean_curvature())
    if is_descent:
        floored.weight = DESCENT_STIFFNESS / solver.step_size(problem)
    return replace(problem, fidelity=floored, rough_prox=survey.spec.solver.leaves_step_to_schedule and not is_descent)


def _floor(fidelity: Fidelity, survey: Survey) -> float | None:
    spec = survey.spec
    least = darkest(fidelity) if spec.data.measurements and not getattr(spec.fidelity, "background", 0) else 0.0
    if least < 0 and fidelity.gaussian:
        survey.inferred.append("The stack has negative regions, so it is not taken to be light, which has none.")
        return None
    return max(least, 0.0)
