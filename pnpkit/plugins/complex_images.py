"""Real components on complex images: they act on the real and the imaginary part in turn."""

import math

import torch
from torch import Tensor

from ..core.energy import viewed
from ..core.errors import InputError
from ..core.operator import Operator, OperatorWrapper
from ..core.prior import Prior
from ..core.problem import apply_prior
from ..core.structure import SameSpectrum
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
        self.energy = viewed(inner, [_parts])

    def denoise(self, x: Tensor) -> Tensor:
        return _joined(apply_prior(self.inner, _parts(x)))


class ComplexOperator(OperatorWrapper):
    def __init__(self, real: Operator) -> None:
        super().__init__(real)
        self.complex_images = True

    def into(self, value: Tensor) -> Tensor:
        return _parts(value)

    def back(self, value: Tensor) -> Tensor:
        return _joined(value)

    def structure(self) -> SameSpectrum:
        return SameSpectrum(self.inner)
