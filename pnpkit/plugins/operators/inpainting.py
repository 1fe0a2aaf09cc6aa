"""Missing pixels."""

from torch import Tensor
from torch.fft import irfft2, rfft2

from ...core.operator import Operator
from ...core.pictures import picture_spectrum
from ...core.shortcuts import Shortcuts, scattered_parts
from ...core.structure import Spectrum
from ...core.tensors import Constant, by_channel


class Inpainting(Operator, Shortcuts):
    exact_spectrum = takes_steps = True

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

    def linear_estimate(self, y: Tensor, ridge: float, knee: float) -> Tensor | None:
        if not self.mask.value.all():
            return None
        gain = 1 / (1 + ridge / picture_spectrum(y.shape[2:], knee, 1, y))
        return by_channel(lambda part: irfft2(rfft2(part) * gain, y.shape[2:]), y)

    def excerpt(self, y: Tensor) -> tuple[Operator, Tensor] | None:
        parts, masks = scattered_parts(y), scattered_parts(self.mask.like(y).expand_as(y))
        return None if parts is None or masks is None or not masks.any() else (Inpainting(masks[0]), parts)

    def structure(self) -> Spectrum:
        return Spectrum(1.0, float(self.mask.value.min()))
