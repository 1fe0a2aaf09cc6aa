"""Smooth coil maps and a coarse image, fitted together to the middle of k-space, as in NLINV (Uecker et al. 2008).

The maps are sums of a few cosines, so the middle holds nearly all that the data say about them. No line needs a
sampled neighbour.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ...core.krylov import conjugate_gradients
from .fourier import Sampling, to_image, to_kspace

FREQUENCIES = 20
"""Cosines along each axis."""
GUARD = 4
"""The outer samples of a cut k-space, which are left out. The maps mix into them what was cut off."""

ImagePrior = tuple[Callable[[Tensor], Tensor], Tensor | float]
"""A precision matrix, as a map, and about its diagonal."""


def root_sum_of_squares(coils: Tensor) -> Tensor:
    return (coils.real.square() + coils.imag.square()).sum(-3).sqrt()


def unit_maps(coils: Tensor) -> Tensor:
    """(coil, height, width), with a root sum of squares of 1."""
    size = root_sum_of_squares(coils)
    return (coils / size).where(size > 0, len(coils) ** -0.5)


def _cosines(count: int, side: int, full_side: int, like: Tensor) -> Tensor:
    """Rows that are orthogonal on the full grid, with a mean square of 1, on a grid of `side` points."""
    places = (torch.arange(side).double() - side // 2) / side + (full_side // 2 + 0.5) / full_side
    waves = torch.cos(math.pi * torch.arange(count)[:, None] * places)
    waves[1:] *= math.sqrt(2)
    return waves.to(like)


class CentralKSpace:
    """The middle of one slice's (coil, height, width) k-space, scaled so that its zero-filled image has an RMS of 1."""

    def __init__(self, y: Tensor, mask: Tensor, centred: bool, side: int, frequencies: int) -> None:
        if not centred:
            y, mask = to_kspace(to_image(y, centred=False), centred=True), torch.fft.fftshift(mask)
        self.full_size, self.size = mask.shape, [min(side, n) for n in mask.shape]
        pairs = list(zip(self.size, self.full_size, strict=True))
        self.rows, self.columns = [slice(n // 2 - m // 2, n // 2 - m // 2 + m) for m, n in pairs]
        guards = [GUARD * (m < n) for m, n in pairs]
        inside = [slice(guard, m - guard) for guard, m in zip(guards, self.size, strict=True)]
        kept = torch.zeros_like(mask[..., self.rows, self.columns])
        kept[*inside] = mask[..., self.rows, self.columns][*inside]
        self.sampling, self.pixels = Sampling(kept, centred=True), kept.numel()
        y = self.sampling.measured(y[..., self.rows, self.columns])
        self.unit = float(y.norm()) / math.sqrt(self.pixels)
        """What 1 stands for in k-space. It is 0 for an empty slice."""
        self.y = y / (self.unit or 1.0)
        self._zero_filled = self.sampling.adjoint(self.y)
        self.waves = [_cosines(min(frequencies, m), m, n, y) for m, n in pairs]
        self.full_waves = [_cosines(min(frequencies, m), n, n, y) for m, n in pairs]

    def maps(self, weights: Tensor) -> Tensor:
        return self.waves[0].T @ weights @ self.waves[1]

    def full_maps(self, weights: Tensor) -> Tensor:
        return self.full_waves[0].T @ weights @ self.full_waves[1]

    def weights_of(self, full_maps: Tensor) -> Tensor:
        return self.full_waves[0] @ full_maps @ self.full_waves[1].T / self.full_size.numel()

    def coarse(self, full_image: Tensor) -> Tensor:
        return to_image(to_kspace(full_image, centred=True)[..., self.rows, self.columns], centred=True) / self.unit

    def fine(self, image: Tensor) -> Tensor:
        spectrum = image.new_zeros(self.full_size)
        spectrum[..., self.rows, self.columns] = to_kspace(image, centred=True)
        return self.unit * to_image(spectrum, centred=True)

    def roughness(self, knee: float, power: float) -> Tensor:
        """The cost of each cosine: a Sobolev norm."""
        down, across = (torch.arange(len(waves)).to(self.y.real) for waves in self.waves)
        return (1 + (down[:, None] ** 2 + across**2) / knee**2) ** power

    def newton(
        self, weights: Tensor, x: Tensor, z: Tensor, of_image: ImagePrior, of_maps: Tensor, gain: Tensor, steps: int
    ) -> tuple[Tensor, Tensor]:
        """One Gauss-Newton step in the weights c and the image x together, by preconditioned conjugate gradients, on

        |y - F(gain maps(c) x)|^2 + <x - z, of_image (x - z)> + <c, of_maps c>.
        """
        (precision, diagonal), maps, lit = of_image, gain * self.maps(weights), gain * x
        maps_conj, lit_conj = maps.conj().resolve_conj(), lit.conj().resolve_conj()

        sizes = [weights.numel(), x.numel()]

        def joined(of_weights: Tensor, of_x: Tensor) -> Tensor:
            return torch.cat([of_weights.flatten(), of_x.flatten()])[None]

        def apart(both: Tensor) -> tuple[Tensor, Tensor]:
            of_weights, of_x = both[0].split(sizes)
            return of_weights.view(weights.shape), of_x.view(x.shape)

        def back(images: Tensor, of_weights: Tensor, of_x: Tensor) -> Tensor:
            """J' images, plus the priors' precision times the other two."""
            in_weights = self.waves[0] @ ((lit_conj * images) @ self.waves[1].T)
            return joined(in_weights + of_maps * of_weights, (maps_conj * images).sum(0) + precision(of_x))

        def curved(both: Tensor) -> Tensor:
            of_weights, of_x = apart(both)
            return back(self.sampling.aliased(maps * of_x + lit * self.maps(of_weights)), of_weights, of_x)

        ease = 1 / joined(
            (of_maps + 0.5 * lit.norm() ** 2).expand(weights.shape),
            0.6 * root_sum_of_squares(maps) ** 2 + diagonal + 1e-3,
        )
        gradient = back(self.sampling.aliased(maps * x) - self._zero_filled, weights, x - z)
        of_weights, of_x = apart(conjugate_gradients(curved, gradient, steps, 0.0, ease.mul))
        return weights - of_weights, x - of_x
