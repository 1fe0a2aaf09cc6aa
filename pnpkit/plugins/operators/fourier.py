"""Single-coil MRI."""

import torch
from torch import Tensor

from ...core.protocols import Operator
from ...core.structure import Spectrum
from ...core.tensors import Constant


def to_kspace(x: Tensor, centred: bool) -> Tensor:
    if not centred:
        return torch.fft.fft2(x, norm="ortho")
    return torch.fft.fftshift(to_kspace(torch.fft.ifftshift(x, (-2, -1)), False), (-2, -1))


def to_image(y: Tensor, centred: bool) -> Tensor:
    if not centred:
        return torch.fft.ifft2(y, norm="ortho")
    return torch.fft.fftshift(to_image(torch.fft.ifftshift(y, (-2, -1)), False), (-2, -1))


class MaskedFourier(Operator):
    """y is complex and fills the k-space grid, with zeros where nothing is measured."""

    exact_spectrum = True

    def __init__(self, mask: Tensor, centred: bool) -> None:
        self.mask, self.centred = Constant(mask), centred
        # A real image has a Hermitian spectrum, so A'A filters by the mask averaged with its mirror image.
        cornered = torch.fft.ifftshift(mask) if centred else mask
        mirrored = cornered.flip(0, 1).roll((1, 1), (0, 1))
        self._eigenvalues = Constant(((cornered + mirrored) / 2)[:, : mask.shape[1] // 2 + 1])

    def A(self, x: Tensor) -> Tensor:
        return self.measured(to_kspace(x, self.centred))

    def A_adjoint(self, y: Tensor) -> Tensor:
        return to_image(self.measured(y), self.centred).real

    def measured(self, y: Tensor) -> Tensor:
        return self.mask.like(y) * y

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        pull = torch.fft.rfft2(self.A_adjoint(y - self.A(z)))
        eigenvalues = self._eigenvalues.like(z)
        return z + torch.fft.irfft2(pull * (gamma * eigenvalues.ceil() / (1 + gamma * eigenvalues)), z.shape[2:])

    def structure(self) -> Spectrum:
        return Spectrum(float(self._eigenvalues.value.max()), float(self._eigenvalues.value.min()))
