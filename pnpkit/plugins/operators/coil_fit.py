"""Smooth coil maps and a coarse image, fitted together to the middle of k-space, as in NLINV (Uecker et al. 2008).

The maps are sums of a few cosines, so the middle holds nearly all that the data say about them. No line needs a
sampled neighbour.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .fourier import Sampling, to_image, to_kspace

FREQUENCIES = 20
"""Cosines along each axis."""
GUARD = 4
"""The outer samples of a cut k-space, which are left out. The maps mix into them what was cut off."""

FIRST_SIDE, FIRST_SPECTRUM = 48, (3.5, 4.0)
ROUNDS, HALVINGS, MOST_STEPS, BALANCE = 20, 11, 30, 0.1
"""For the first estimate: its steps of Newton's method, those after which the priors' weight halves, the most steps of
conjugate gradients in each, and the weight of the maps' prior over that of the image's."""
PHASE_COST, EDGE_COST, AREA_COST, FAINT = 300.0, 8.0, 2.0, 0.1
"""Ghosts have a phase, add edges and fill the background. Below FAINT of the RMS, the last two costs are quadratic."""

ImagePrior = tuple[Callable[[Tensor], Tensor], Tensor | float]
"""A precision matrix, as a map, and about its diagonal."""


def root_sum_of_squares(coils: Tensor) -> Tensor:
    return (coils.real.square() + coils.imag.square()).sum(-3).sqrt()


def unit_maps(coils: Tensor) -> Tensor:
    """(coil, height, width), with a root sum of squares of 1."""
    size = root_sum_of_squares(coils)
    return (coils / size).where(size > 0, len(coils) ** -0.5)


def _inner(a: Tensor, b: Tensor) -> Tensor:
    return torch.vdot(a.flatten(), b.flatten()).real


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

        def back(residual: Tensor) -> tuple[Tensor, Tensor]:
            images = self.sampling.adjoint(residual)
            return self.waves[0] @ ((lit_conj * images) @ self.waves[1].T), (maps_conj * images).sum(0)

        gap_c, gap_x = back(self.y - self.sampling.forward(maps * x))
        gap_c, gap_x = gap_c - of_maps * weights, gap_x - precision(x - z)
        ease_c = 1 / (of_maps + 0.5 * _inner(lit, lit))
        ease_x = 1 / (0.6 * root_sum_of_squares(maps) ** 2 + diagonal + 1e-3)
        along_c, along_x, before = torch.zeros_like(weights), torch.zeros_like(x), x.real.new_ones(())
        for _ in range(steps):
            eased_c, eased_x = ease_c * gap_c, ease_x * gap_x
            size = (_inner(gap_c, eased_c) + _inner(gap_x, eased_x)).clamp_min(1e-20)
            along_c, along_x, before = eased_c + size / before * along_c, eased_x + size / before * along_x, size
            bent_c, bent_x = back(self.sampling.forward(maps * along_x + lit * self.maps(along_c)))
            bent_c, bent_x = bent_c + of_maps * along_c, bent_x + precision(along_x)
            length = size / (_inner(along_c, bent_c) + _inner(along_x, bent_x)).clamp_min(1e-20)
            weights, x = weights + length * along_c, x + length * along_x
            gap_c, gap_x = gap_c - length * bent_c, gap_x - length * bent_x
        return weights, x


def first_maps(y: Tensor, mask: Tensor, centred: bool) -> Tensor:
    """From nothing but (coil, height, width) k-space. The image's phase goes to the maps."""
    middle = CentralKSpace(y, mask, centred, FIRST_SIDE, FREQUENCIES)
    roughness = BALANCE * middle.pixels * middle.roughness(*FIRST_SPECTRUM)
    weights, x = y.new_zeros(len(y), *roughness.shape), y.new_ones(middle.size)
    black, gain = torch.zeros_like(x), x.real.new_ones(())
    for k in range(ROUNDS if middle.unit else 0):
        cost, steps = 0.5 ** min(k, HALVINGS), min(MOST_STEPS, 4 + 3 * k)
        weights, x = middle.newton(weights, x, black, _against_ghosts(x, cost), cost * roughness, gain, steps)
    return unit_maps(middle.full_maps(weights))


def _against_ghosts(x: Tensor, cost: float) -> ImagePrior:
    """The quadratic that touches those costs at x, as in iteratively reweighted least squares."""
    rms = x.abs().square().mean().sqrt().clamp_min(1e-12)
    of_area = cost * (1 + AREA_COST / (x.abs() / rms + FAINT))
    of_edges = cost * EDGE_COST / ((x - x.roll(1, 0)).abs().hypot((x - x.roll(1, 1)).abs()) / rms + FAINT)

    def precision(v: Tensor) -> Tensor:
        down, across = (of_edges * (v - v.roll(1, axis)) for axis in (0, 1))
        return of_area * v + 1j * cost * PHASE_COST * v.imag + down + across - down.roll(-1, 0) - across.roll(-1, 1)

    return precision, of_area + 4 * of_edges + cost * PHASE_COST / 2
