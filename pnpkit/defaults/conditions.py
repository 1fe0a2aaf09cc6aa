"""What one image's measurements tell about the strength that a prior needs. The truth plays no part."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.blind import BlindOperator
from ..core.fidelity import Fidelity
from ..core.krylov import conjugate_gradients
from ..core.operator_tools import largest_eigenvalue
from ..core.tensors import Entries, dot, each, noise_like, norm, ratio
from .noise import estimate_noise, shaped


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
    start: Tensor | None = None
    """For a block of the operator: its first estimate."""


def measure(fidelity: Fidelity, noise: float | None, data_weight: float | None) -> Conditions:
    """`noise` is estimated if it is None."""
    operator, y = fidelity.operator, fidelity.y
    like = operator.A_adjoint(y)
    lam = fidelity.smoothness("x") if fidelity.gaussian else largest_eigenvalue(operator, like)
    # What the first estimate of an operator cannot explain acts as noise, however clean the data are.
    if noise is None or isinstance(operator, BlindOperator):
        noise = max(noise or 0.0, estimate_noise(operator, y))
    # Signs in place of normal draws give the trace of a diagonal A'A exactly.
    white = noise_like(like, seed=0).sgn()
    coverage = float(norm(operator.A(white.clone())) ** 2 / norm(white) ** 2) / lam
    if not fidelity.gaussian:
        # Photon noise is well above its mean where the image is bright; fitted, like the strengths.
        noise *= 2.4 - coverage
    flat = operator.A(torch.ones_like(like))

    def variation(v: Tensor) -> float:
        return float(norm(v - _offset(flat, v) * flat))

    picture = shaped(white, 0.5, knee=1 / 64)
    picture = picture - picture.mean()
    seen = variation(operator.A(picture.clone()))
    rms = float(norm(picture)) / math.sqrt(picture.numel() * (1 + picture.is_complex()))
    contrast = variation(y) * rms / seen if seen > 1e-6 * math.sqrt(lam) * float(norm(picture)) else 0.0
    # A blank image has no scale of its own, and any strength leaves it as it is.
    least = 1e-4 * float(like.abs().max()) / lam or 1e-12
    return Conditions(noise / math.sqrt(lam), max(contrast, least), min(1.0, coverage), data_weight)


def measure_block(fidelity: Fidelity, block: str, of_image: Conditions) -> Conditions:
    """The conditions of a further block, in its own units."""
    noise = of_image.noise * math.sqrt(fidelity.smoothness("x") / fidelity.smoothness(block))
    start = fidelity.start()[block]
    return Conditions(
        noise, float(norm(start)) / math.sqrt(start.numel()) or 1.0, 1.0, of_image.data_weight or 1.0, start
    )


def smooth_start(fidelity: Fidelity, conditions: Conditions) -> Tensor:
    """The best linear estimate for pictures' spectrum, which leaves a prior only the detail to find."""
    operator, y = fidelity.operator, fidelity.y
    ones = torch.ones_like(operator.A_adjoint(y))
    flat = operator.A(ones.clone())
    offset = _offset(flat, y)
    # With this knee, the spectrum at frequency zero is about 50 times the variance.
    ridge = fidelity.smoothness("x") * max(1e-4, (conditions.noise / conditions.contrast) ** 2 / 50)
    measured = Entries(operator.measured(torch.ones_like(y)) != 0)

    def picture(v: Tensor) -> Tensor:
        return shaped(operator.A_adjoint(measured.spread(v)), 1, knee=1 / 32)

    gap = measured.of(y - offset * flat)
    weights = conjugate_gradients(lambda v: measured.of(operator.A(picture(v))) + ridge * v, gap, steps=30)
    return offset.view(-1, 1, 1, 1) * ones + picture(weights)


def _offset(flat: Tensor, y: Tensor) -> Tensor:
    """The constant image that explains most of y, where `flat` holds the measurements of ones."""
    return each(ratio(dot(flat, y), dot(flat, flat)), y)
