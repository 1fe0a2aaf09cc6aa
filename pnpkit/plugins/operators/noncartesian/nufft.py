"""The Fourier transform at any points of k-space: A and its adjoint by FINUFFT (Barnett et al. 2019), A'A by FFTs.

At the points of the grid it is the orthonormal transform of `mri`, with the origin at (height // 2, width // 2).
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from ....accel.linear_map import LinearMap
from ....core.limits import require_memory
from ....core.tensors import Constant
from .toeplitz import Toeplitz

PRODUCT_ENTRIES = 1 << 26
"""The most numbers in one product of the direct sums."""


class Nufft:
    def __init__(self, points: Tensor, size: tuple[int, int]) -> None:
        """`points` are (sample, 2), in cycles per pixel."""
        self.size, self.points, self.scale = size, Constant(points), 1 / math.sqrt(math.prod(size))
        self._radians = np.ascontiguousarray(2 * math.pi * ((points.double().numpy().T + 0.5) % 1 - 0.5))
        self.padded = tuple(2 * next_fast_len(side, real=True) for side in size)
        require_memory(self.padded, 64, "the operator")

    def forward(self, images: Tensor) -> Tensor:
        """(image, height, width) to (image, sample)."""
        if images.device.type != "cpu":
            return self.summed(images)
        return LinearMap.apply(images, self._to_samples, self._to_images)

    def adjoint(self, samples: Tensor) -> Tensor:
        if samples.device.type != "cpu":
            return self.summed_back(samples)
        return LinearMap.apply(samples, self._to_images, self._to_samples)

    def toeplitz(self, weights: Tensor) -> Toeplitz:
        """A'WA, for a weight on each sample."""
        kernel = self._to_images(weights.to(torch.complex128)[None], self.padded)[0]
        return Toeplitz(torch.fft.ifftshift(kernel) * self.scale, self.size)

    @cached_property
    def gram(self) -> Toeplitz:
        return self.toeplitz(torch.ones(len(self.points.value)))

    @cached_property
    def density(self) -> Tensor:
        """At each sample, the sum of the squares of its row of AA'. Ong, Uecker and Lustig 2020."""
        down, across = (
            (1 - torch.fft.fftfreq(padded).abs() * padded / side).clamp_min(0)
            for padded, side in zip(self.padded, self.size, strict=True)
        )
        overlaps = torch.fft.fftshift(self.gram.kernel * torch.outer(down, across)).to(torch.complex64)
        return self._to_samples(overlaps[None])[0].real.double() / self.scale

    def summed(self, images: Tensor) -> Tensor:
        """`forward` by its definition. FINUFFT runs on the host, and these products run on any device."""
        parts = [((images @ across.T) * down.T).sum(1) for down, across in self._waves(images)]
        return torch.cat(parts, dim=1) * self.scale

    def summed_back(self, samples: Tensor) -> Tensor:
        images, pieces = samples.new_zeros(len(samples), *self.size), samples.split(self._chunk(samples), dim=1)
        for piece, (down, across) in zip(pieces, self._waves(samples), strict=True):
            images = images + (piece[:, None] * down.mH) @ across.conj()
        return images * self.scale

    def _chunk(self, like: Tensor) -> int:
        return max(1, PRODUCT_ENTRIES // (len(like) * max(self.size)))

    def _waves(self, like: Tensor) -> Iterator[list[Tensor]]:
        """For some samples at a time: each one's wave down the rows, and across the columns."""
        places = [torch.arange(side, device=like.device, dtype=torch.float64) - side // 2 for side in self.size]
        for points in self.points.like(places[0]).split(self._chunk(like)):
            yield [
                torch.exp(-2j * math.pi * torch.outer(k, at)).to(like) for k, at in zip(points.T, places, strict=True)
            ]

    def _to_samples(self, images: Tensor) -> Tensor:
        import finufft

        samples = finufft.nufft2d2(*self._radians, _doubles(images), isign=-1, **_options(images, images.shape[1:]))
        return torch.from_numpy(samples * self.scale).to(images.dtype)

    def _to_images(self, samples: Tensor, size: tuple[int, ...] | None = None) -> Tensor:
        import finufft

        size = size or self.size
        images = finufft.nufft2d1(*self._radians, _doubles(samples), size, isign=1, **_options(samples, size))
        return torch.from_numpy(images).to(samples.dtype).mul_(self.scale)


def _doubles(values: Tensor) -> np.ndarray:
    return values.detach().resolve_conj().to(torch.complex128).contiguous().numpy()


def _options(like: Tensor, size: tuple[int, ...]) -> dict[str, float]:
    """As exact as the type can show. Threads would add their parts in an order that changes from run to run."""
    if like.dtype == torch.complex64:
        return {"eps": 2e-7, "upsampfac": 1.25, "nthreads": 1}
    return {"eps": max(3e-14, 3e-16 * max(size)), "upsampfac": 2.0, "nthreads": 1}
