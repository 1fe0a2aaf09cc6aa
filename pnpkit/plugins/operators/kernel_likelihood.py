"""How likely a picture is under a blur kernel, given a denoised guess z at the scene.

Fitting the kernel to z alone favours no blur, because z has lost detail. With v for the variance of that detail and
nu for the noise, y is N(k * z, C), where C = nu^2 + v |K|^2 at each frequency. So the misfit of a kernel is

    (y - k * z)' C^-1 (y - k * z) + log det C.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2
from torch.nn.functional import avg_pool2d, pad

from ...core.krylov import Map, conjugate_gradients
from .periodic import Transfer

LEAST_NOISE = 0.02
"""A share of the contrast. No kernel of ours explains a picture more closely."""


def busiest(y: Tensor, side: int) -> Tensor:
    """The part of a (height, width) picture with the most edges. Pairs of pixels are pooled to look past noise."""
    height, width = (min(side, length) for length in y.shape)
    if (height, width) == y.shape or min(y.shape) < 4:
        return y[:height, :width]
    small = avg_pool2d(y[None, None], 2, ceil_mode=True)
    slopes = pad(small.diff(dim=2)[..., 1:].hypot(small.diff(dim=3)[:, :, 1:]), (0, 1, 0, 1))
    energy = avg_pool2d(slopes, ((height + 1) // 2, (width + 1) // 2), 16)
    row, column = divmod(int(energy.argmax()), energy.shape[3])
    return y[32 * row : 32 * row + height, 32 * column : 32 * column + width]


def periodic(y: Tensor, margin: int) -> tuple[Tensor, Tensor]:
    """With a ramp from each border round to the opposite one, and the mask of the picture itself."""
    picture = y
    for axis, n in enumerate(y.shape):
        shares = torch.linspace(0, 1, next_fast_len(n + margin, real=True) - n + 2).to(y)[1:-1].unsqueeze(1 - axis)
        picture = torch.cat([picture, picture.narrow(axis, n - 1, 1).lerp(picture.narrow(axis, 0, 1), shares)], axis)
    return picture, pad(torch.ones_like(y), (0, picture.shape[1] - y.shape[1], 0, len(picture) - len(y))) > 0


def transfer_of(kernel: Tensor, size: torch.Size) -> Tensor:
    """Of a square kernel whose middle entry stands for no shift."""
    return Transfer(kernel, size, [len(kernel) // 2] * 2).like(kernel)


@dataclass(frozen=True)
class Quadratic:
    """The misfit near the kernel `around`, as 2 <gradient, d> + <d, H d> for a change d. H is a convolution."""

    around: Tensor
    gradient: Tensor
    lags: Tensor
    """The taps of H, on a torus of at least twice the kernel's side."""

    @classmethod
    def of_spectra(cls, around: Tensor, gradient: Tensor, curvature: Tensor, size: torch.Size) -> "Quadratic":
        """From each frequency's share in both, on a torus of this size."""
        gradient, lags = irfft2(torch.stack([gradient, curvature]), size, norm="forward")
        side, torus = len(around), next_fast_len(2 * len(around), real=True)
        offsets = (torch.arange(torus, device=around.device) + torus // 2) % torus - torus // 2
        gradient = gradient.roll((side // 2,) * 2, (0, 1))[:side, :side]
        return cls(around, gradient, lags[offsets % size[0]][:, offsets % size[1]])

    @cached_property
    def eigenvalues(self) -> Tensor:
        return rfft2(self.lags).real

    def curved(self, changes: Tensor) -> Tensor:
        side, size = len(self.around), self.lags.shape
        return irfft2(rfft2(changes, size) * self.eigenvalues, size)[..., :side, :side]

    def at(self, kernels: Tensor) -> Tensor:
        changes = kernels - self.around
        return (changes * (2 * self.gradient + self.curved(changes))).sum((-2, -1))


class BlurredWindow:
    """A grey picture of unit variance, on a torus. The seam is unobserved, so nothing is assumed beyond the border."""

    def __init__(self, y: Tensor, beyond: int, noise: float, filling_steps: int = 6) -> None:
        """The seam is at least `beyond` pixels wide, and a circular blur needs none.

        So few steps fill it only if z is near the scene.
        """
        self.y, self.seen = periodic(y, beyond) if beyond else (y, torch.ones_like(y, dtype=torch.bool))
        self.shape, self._filling_steps = y.shape, filling_steps if beyond else 0
        self.noise = max(noise, LEAST_NOISE)
        self.size, self.share = self.y.shape, y.numel() / self.y.numel()

    def spectrum(self, x: Tensor) -> Tensor:
        return rfft2(x, norm="ortho")

    def picture(self, spectrum: Tensor) -> Tensor:
        return irfft2(spectrum, self.size, norm="ortho")

    def posterior(self, kernel: Tensor, z: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The scene's mean, and its variance at each frequency, for the prior N(z, variance)."""
        transfer, covariance, residual = self._residual(transfer_of(kernel, self.size), z, variance)
        mean = z + self.picture(variance * transfer.conj() * residual / covariance)
        return mean, variance * self.noise**2 / covariance

    def quadratic(self, kernel: Tensor, z: Tensor, variance: Tensor) -> Quadratic:
        """With Fisher's information for the curvature."""
        transfer, covariance, residual = self._residual(transfer_of(kernel, self.size), z, variance)
        scene, weighted, lost = self.spectrum(z), residual / covariance, variance * transfer
        gradient = lost * (self.share / covariance - weighted.abs().square()) - scene.conj() * weighted
        information = self.share * (scene.abs().square() / covariance + 2 * (lost / covariance).abs().square())
        return Quadratic.of_spectra(kernel, gradient, information, self.size)

    def _residual(self, transfer: Tensor, z: Tensor, variance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """K, C, and y - k * z. Conjugate gradients fill the seam with its likeliest values, so that it adds nothing."""
        covariance = self.noise**2 + variance * transfer.abs().square()

        def on_seam(weights: Tensor) -> Map:
            return lambda x: self.picture(self.spectrum(x) * weights).masked_fill_(self.seen, 0)

        residual = ((self.y - self.picture(transfer * self.spectrum(z))) * self.seen)[None]
        precision = on_seam(1 / covariance)
        seam = conjugate_gradients(precision, -precision(residual), self._filling_steps, 0.0, on_seam(covariance))
        return transfer, covariance, self.spectrum(residual + seam)[0]
