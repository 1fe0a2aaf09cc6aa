"""Real components on complex images: they act on the real and the imaginary part in turn."""

import math

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.operator import Operator
from ..core.prior import Prior
from ..core.problem import apply_prior
from ..core.structure import Spectrum, spectrum_of
from .priors.wrappers import Transported, Wrapper


def _parts(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag])


def _joined(parts: Tensor) -> Tensor:
    if parts.is_complex():
        raise InputError("this operator takes real images only; give real data, or remove data.complex")
    return torch.complex(*parts.chunk(2))


class ComplexPrior(Wrapper):
    planes = True

    def __init__(self, inner: Prior) -> None:
        super().__init__(inner, residual_factor=math.sqrt(2))
        self.regulariser = inner.regulariser and Transported(inner.regulariser, _parts, _joined)

    def denoise(self, x: Tensor) -> Tensor:
        return _joined(apply_prior(self.inner, _parts(x)))


class ComplexOperator(Operator):
    complex_images = True

    def __init__(self, real: Operator) -> None:
        self.real, self.sqnorm, self.exact_spectrum = real, real.sqnorm, real.exact_spectrum
        self.beyond_border = real.beyond_border

    def A(self, x: Tensor) -> Tensor:
        return _joined(self.real.A(_parts(x)))

    def A_adjoint(self, y: Tensor) -> Tensor:
        return _joined(self.real.A_adjoint(_parts(y)))

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor | None:
        parts = self.real.prox(_parts(z), _parts(y), gamma)
        return None if parts is None else _joined(parts)

    def measured(self, y: Tensor) -> Tensor:
        return _joined(self.real.measured(_parts(y)))

    def structure(self) -> Spectrum | None:
        return spectrum_of(self.real)
