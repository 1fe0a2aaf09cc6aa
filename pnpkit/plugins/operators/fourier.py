"""Single-coil MRI."""

import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.protocols import Operator
from ...core.structure import Spectrum
from ...core.tensors import Constant, norm

PHASE_TOLERANCE = 0.2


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

    def __init__(self, mask: Tensor, centred: bool, complex_images: bool = False) -> None:
        self.mask, self.centred, self.complex_images = Constant(mask), centred, complex_images
        # A real image has a Hermitian spectrum, so A'A filters by the mask averaged with its mirror image.
        cornered = torch.fft.ifftshift(mask) if centred else mask
        mirrored = cornered if complex_images else cornered.flip(0, 1).roll((1, 1), (0, 1))
        self._eigenvalues = Constant((cornered + mirrored) / 2)

    def A(self, x: Tensor) -> Tensor:
        return self.measured(to_kspace(x, self.centred))

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self._image(to_image(self.measured(y), self.centred))

    def measured(self, y: Tensor) -> Tensor:
        return self.mask.like(y) * y

    def prepare(self, y: Tensor) -> Tensor:
        y = self.measured(y)
        unexplained = norm(y - self.A(self.prox(torch.zeros_like(self.A_adjoint(y)), y, 1e6)))
        if (unexplained > PHASE_TOLERANCE * norm(y)).any():
            raise InputError(
                f"no real image fits this k-space ({float((unexplained / norm(y)).nan_to_num().max()):.0%} of it is "
                "phase or noise); set data.complex: true"
            )
        return y

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        pull, eigenvalues = torch.fft.fft2(self.A_adjoint(y - self.A(z))), self._eigenvalues.like(z)
        return z + self._image(torch.fft.ifft2(pull * (gamma * eigenvalues.ceil() / (1 + gamma * eigenvalues))))

    def structure(self) -> Spectrum:
        return Spectrum(float(self._eigenvalues.value.max()), float(self._eigenvalues.value.min()))

    def _image(self, x: Tensor) -> Tensor:
        return x if self.complex_images else x.real
