"""A'A of a Fourier transform at any points, as a circular convolution on twice the grid. Wajer and Pruessmann 2001."""

import torch
from torch import Tensor, fft

from ....core.tensors import Constant
from ..convolution import perron_bound

KERNEL_MARGIN = 1e-6
"""On a bound that is read from the kernel: far above what FINUFFT's tolerance can change it by."""
CACHED_POINTS = 1 << 17
"""How many a CPU transforms at once."""


class Toeplitz:
    def __init__(self, kernel: Tensor, size: tuple[int, int]) -> None:
        """`kernel` is the response to a point, with its origin at the corner."""
        (height, width), (tall, wide) = size, kernel.shape
        kernel[height : tall - height + 1], kernel[:, width : wide - width + 1] = 0, 0  # no two pixels are so far apart
        self.kernel, self.size = kernel, size
        self.spectrum = Constant(fft.fft2(kernel, norm="forward").real.T.contiguous())

    def __call__(self, images: Tensor) -> Tensor:
        (height, width), (tall, wide) = self.size, self.kernel.shape

        def convolved(part: Tensor) -> Tensor:
            # One axis at a time, so that no transform is spent on zeros or on what is cut off.
            spectrum = fft.fft(fft.fft(part, wide).mT, tall).mul_(self.spectrum.like(part))
            return fft.ifft(fft.ifft(spectrum, norm="forward")[..., :height].mT, norm="forward")[..., :width]

        at_once = max(1, CACHED_POINTS // (tall * wide)) if images.device.type == "cpu" else len(images)
        return torch.cat([convolved(part) for part in images.split(at_once)])

    def norm_bound(self, gains: Tensor) -> float:
        """A bound on lambda, for any coils whose root sum of squares is at most `gains`.

        A'A is part of a circulant, whose eigenvalues bound its own. Also, each of its entries is at most that of
        gains |kernel| gains, whose largest eigenvalue any positive vector bounds (Collatz and Wielandt).
        """
        of_circulant = self.kernel.numel() * float(self.spectrum.value.max() * gains.max() ** 2)
        gains, magnitudes = gains.clamp_min(1e-2 * gains.max()), fft.rfft2(self.kernel.abs())

        def magnitude(v: Tensor) -> Tensor:
            spread = fft.irfft2(fft.rfft2(gains * v, self.kernel.shape) * magnitudes)
            return gains * spread[: self.size[0], : self.size[1]]

        return min(of_circulant, perron_bound(magnitude, gains, steps=6)) * (1 + KERNEL_MARGIN)
