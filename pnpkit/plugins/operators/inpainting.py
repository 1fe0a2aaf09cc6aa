"""Missing pixels."""

from torch import Tensor

from ...core.operator import Operator
from ...core.structure import Spectrum
from ...core.tensors import Constant


class Inpainting(Operator):
    exact_spectrum = True

    def __init__(self, mask: Tensor) -> None:
        self.mask = Constant(mask)

    def A(self, x: Tensor) -> Tensor:
        return self.mask.like(x) * x

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.A(y)

    def measured(self, y: Tensor) -> Tensor:
        return self.A(y)

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        return z + gamma / (1 + gamma) * self.A(y - z)

    def structure(self) -> Spectrum:
        return Spectrum(1.0, float(self.mask.value.min()))
