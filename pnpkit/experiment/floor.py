"""The value that a stack of light lies above."""

import copy

from torch import Tensor

from ..core.fidelity import Fidelity
from ..defaults.volumes import darkest, spreads_light
from ..plugins.fidelities.least_squares import LeastSquares
from ..plugins.fidelities.poisson import Poisson
from .survey import Survey


def with_floor(fidelity: Fidelity, like: Tensor, survey: Survey) -> Fidelity:
    """For the first image of the batch. `like` is an image."""
    if not survey.may_be_light or type(fidelity) not in (LeastSquares, Poisson) or like.is_complex():
        return fidelity
    floored = copy.copy(fidelity)
    floored.least = survey.once("floor", lambda: _floor(fidelity.with_data(fidelity.y[:1]), like[:1], survey))
    return floored


def _floor(fidelity: Fidelity, like: Tensor, survey: Survey) -> float | None:
    if not spreads_light(fidelity.operator, like):
        return None
    spec = survey.spec
    least = darkest(fidelity) if spec.data.measurements and not getattr(spec.fidelity, "background", 0) else 0.0
    if least < 0 and fidelity.gaussian:
        survey.inferred.append("The stack has negative regions, so it is not taken to be light, which has none.")
        return None
    return max(least, 0.0)


def tell_of_floor(least: float, is_kept: bool, survey: Survey) -> None:
    floor, grounds = f"{least * survey.scale:.4g}", ", to judge by its darkest parts" * (least > 0)
    if is_kept:
        sentence = f"The specimen is taken to be nowhere below {floor}{grounds}; data.nonnegative: false lifts that."
    else:
        sentence = f"This prior's fixed point may fall below the floor of {floor}; learned and energy keep to it."
    survey.once("floor told", lambda: survey.inferred.append(sentence))
