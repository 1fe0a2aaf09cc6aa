"""What one image's measurements tell about the strength that a prior needs. The truth plays no part."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.fidelity import Fidelity
from ..core.operator import Operator
from ..core.operator_tools import largest_eigenvalue
from ..core.space import ImageSpace
from ..core.tensors import dot, each, noise_like, norm, ratio
from .noise import shaped


@dataclass(frozen=True)
class Conditions:
    """Amplitudes are in the image's units, for each real number."""

    noise: float
    """The standard deviation of the noise, divided by sqrt(lambda)."""
    contrast: float
    """The standard deviation of the image."""
    coverage: float
    """The mean eigenvalue of A'A / lambda: 1 for denoising, and the sampling ratio for orthonormal rows."""
    data_weight: float | None
    """The solver's step times lambda, or lambda / tau; None where the solver leaves its step to the schedule."""
    largest_eigenvalue: float = 1.0
    """lambda."""
    start: Tensor | None = None
    """For a block of the operator: its first estimate."""


def measure(fidelity: Fidelity, noise: float, data_weight: float | None) -> Conditions:
    """`noise` is its RMS on each real number of y."""
    operator, y = fidelity.operator, fidelity.signal
    like = operator.A_adjoint(y)
    lam = fidelity.smoothness("x") if fidelity.gaussian else largest_eigenvalue(operator, like)
    # Signs in place of normal draws give the trace of a diagonal A'A exactly.
    white = noise_like(like, seed=0).sgn()
    coverage = float(norm(operator.A(white.clone())) ** 2 / norm(white) ** 2) / lam
    picture = shaped(white, 0.5, knee=1 / 64)
    picture = picture - picture.mean()
    seen = variation(operator, operator.A(picture.clone()))
    rms = float(norm(picture)) / math.sqrt(ImageSpace.of(picture).dimension)
    contrast = variation(operator, y) * rms / seen if seen > 1e-6 * math.sqrt(lam) * float(norm(picture)) else 0.0
    # A blank image has no scale of its own, and any strength leaves it as it is.
    least = 1e-4 * float(like.abs().max()) / lam or 1e-12
    return Conditions(noise / math.sqrt(lam), max(contrast, least), min(1.0, coverage), data_weight, lam)


def measure_block(fidelity: Fidelity, block: str, of_image: Conditions) -> Conditions:
    """The conditions of a further block, in its own units."""
    lam, start = fidelity.smoothness(block), fidelity.start()[block]
    noise = of_image.noise * math.sqrt(of_image.largest_eigenvalue / lam)
    contrast = float(norm(start)) / math.sqrt(start.numel()) or 1.0
    return Conditions(noise, contrast, 1.0, of_image.data_weight or 1.0, lam, start)


def variation(operator: Operator, y: Tensor) -> float:
    """The size of the part of y that no constant image explains."""
    flat = operator.A(torch.ones_like(operator.A_adjoint(y)))
    return float(norm(y - best_offset(flat, y) * flat))


def best_offset(flat: Tensor, y: Tensor) -> Tensor:
    """The constant image that explains most of y, where `flat` holds the measurements of ones."""
    return each(ratio(dot(flat, y), dot(flat, flat)), y)
