"""Sampled k-space, and single-coil MRI."""

import math

import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.operator import Operator
from ...core.shortcuts import Shortcuts
from ...core.structure import Spectrum
from ...core.tensors import Constant, norm, ratio

MOST_UNEXPLAINED, ROUNDING = 0.2, 1e-3
"""As shares of the k-space: what no real image may leave of it as noise, and what never counts as phase."""


def to_kspace(x: Tensor, centred: bool) -> Tensor:
    if not centred:
        return torch.fft.fft2(x, norm="ortho")
    return torch.fft.fftshift(to_kspace(torch.fft.ifftshift(x, (-2, -1)), False), (-2, -1))


def to_image(y: Tensor, centred: bool) -> Tensor:
    if not centred:
        return torch.fft.ifft2(y, norm="ortho")
    return torch.fft.fftshift(to_image(torch.fft.ifftshift(y, (-2, -1)), False), (-2, -1))


class Sampling:
    """mask * to_kspace(x), and its adjoint. Where most lines are empty, the second FFT skips them."""

    def __init__(self, mask: Tensor, centred: bool) -> None:
        self.mask, self.size = Constant(mask), mask.shape
        self._shifts = [side // 2 * centred for side in mask.shape]
        # Centring the image turns each coefficient by a phase, which costs nothing beside the mask.
        frequencies = [(torch.arange(n) - shift) % n for n, shift in zip(mask.shape, self._shifts, strict=True)]
        down, across = (
            (f * shift % len(f)).double() / len(f) for f, shift in zip(frequencies, self._shifts, strict=True)
        )
        weights = mask * torch.exp(2j * math.pi * (down[:, None] + across))
        lines = [mask.any(1 - axis).nonzero()[:, 0] for axis in (0, 1)]
        self._axis = min((-1, -2), key=lambda axis: len(lines[axis]) / mask.shape[axis])
        self._sparse = 2 * len(lines[self._axis]) <= mask.shape[self._axis]
        self._lines, self._frequencies = (
            Constant(lines[self._axis]),
            Constant(frequencies[self._axis][lines[self._axis]]),
        )
        self._weights = Constant(weights.index_select(self._axis, self._lines.value) if self._sparse else weights)
        self._folded = [axis for axis in (-2, -1) if (mask != mask.narrow(axis, 0, 1)).any()] or [-1]
        self._passed = Constant((mask.double() ** 2).roll([-shift for shift in self._shifts], (0, 1)))

    def measured(self, y: Tensor) -> Tensor:
        return self.mask.like(y) * y

    def forward(self, x: Tensor) -> Tensor:
        if not self._sparse:
            return torch.fft.fft2(x, norm="ortho").roll(self._shifts, (-2, -1)) * self._weights.like(x)
        axis, other = self._axis, -3 - self._axis
        lines = torch.fft.fft(x, dim=axis, norm="ortho").index_select(axis, self._frequencies.like(x))
        lines = torch.fft.fft(lines, dim=other, norm="ortho").roll(self._shifts[other], other)
        return self._spread(lines * self._weights.like(x), self._lines)

    def adjoint(self, y: Tensor) -> Tensor:
        back, weights = [-shift for shift in self._shifts], self._weights.like(y).conj()
        if not self._sparse:
            return torch.fft.ifft2((y * weights).roll(back, (-2, -1)), norm="ortho")
        axis, other = self._axis, -3 - self._axis
        lines = (y.index_select(axis, self._lines.like(y)) * weights).roll(back[other], other)
        lines = torch.fft.ifft(lines, dim=other, norm="ortho")
        return torch.fft.ifft(self._spread(lines, self._frequencies), dim=axis, norm="ortho")

    def aliased(self, x: Tensor) -> Tensor:
        """adjoint(forward(x)). That is a convolution, which needs no centring, and no FFT along whole lines."""
        spectrum = torch.fft.fftn(x, dim=self._folded).mul_(self._passed.like(x))
        return torch.fft.ifftn(spectrum, dim=self._folded)

    def _spread(self, lines: Tensor, places: Constant) -> Tensor:
        return lines.new_zeros(*lines.shape[:-2], *self.size).index_copy_(self._axis, places.like(lines), lines)


class MaskedFourier(Operator, Shortcuts):
    """y is complex and fills the k-space grid, with zeros where nothing is measured."""

    exact_spectrum = takes_steps = True

    def __init__(self, mask: Tensor, centred: bool, complex_images: bool = False) -> None:
        self.sampling, self.complex_images = Sampling(mask, centred), complex_images
        # A real image has a Hermitian spectrum, so A'A filters by the mask averaged with its mirror image.
        cornered = torch.fft.ifftshift(mask) if centred else mask
        mirrored = cornered if complex_images else cornered.flip(0, 1).roll((1, 1), (0, 1))
        self._eigenvalues = Constant((cornered + mirrored) / 2)

    def A(self, x: Tensor) -> Tensor:
        return self.sampling.forward(x)

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self._image(self.sampling.adjoint(y))

    def measured(self, y: Tensor) -> Tensor:
        return self.sampling.measured(y)

    def prepare(self, y: Tensor) -> Tensor:
        y = self.measured(y)
        rest = y - self.A(self.prox(torch.zeros_like(self.A_adjoint(y)), y, 1e6))
        share = float(ratio(norm(rest), norm(y)).max())
        if share > MOST_UNEXPLAINED or (share > ROUNDING and _follows_the_signal(rest, y)):
            raise InputError(
                f"no real image fits this k-space ({share:.1%} of it is phase or noise); set data.complex: true for "
                "one coil's k-space, use parallel_mri for several coils, or give a picture as data.images"
            )
        return y

    def prox(self, z: Tensor, y: Tensor, gamma: float) -> Tensor:
        pull, eigenvalues = torch.fft.fft2(self.A_adjoint(y - self.A(z))), self._eigenvalues.like(z)
        return z + self._image(torch.fft.ifft2(pull * (gamma * eigenvalues.ceil() / (1 + gamma * eigenvalues))))

    def structure(self) -> Spectrum:
        return Spectrum(float(self._eigenvalues.value.max()), float(self._eigenvalues.value.min()))

    def _image(self, x: Tensor) -> Tensor:
        return x if self.complex_images else x.real


def _follows_the_signal(rest: Tensor, y: Tensor) -> bool:
    """Noise is as strong at every frequency, whereas a phase shows most where the k-space is strongest."""
    paired = rest.abs() > 1e-5 * y.abs()  # a sample whose mirror image is missing fits any phase
    power = rest[paired].abs().square()[y[paired].abs().argsort(descending=True)]
    return len(power) < 8 or bool(power[: max(4, len(power) // 50)].mean() > 8 * power.median())
