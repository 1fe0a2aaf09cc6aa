"""The noise level of measurements, for any linear operator."""

import math

import torch
from torch import Tensor

from ..core.krylov import spectral_measures
from ..core.operator import Operator
from ..core.space import ImageSpace
from ..core.tensors import Entries, noise_like

STEPS, SETTLED = range(10, 61, 5), 0.02
"""The Lanczos steps at which the level is read, and the change between two readings that ends the search."""
KNEE, DECAY = 1 / 12, 1.5
SHARES = (0.15, 0.4)
"""Of the measurements' dimensions: the quietest, and those that show how the signal falls towards them."""


def shaped(image: Tensor, power: float, knee: float) -> Tensor:
    """Filtered by a power of the spectrum of pictures, which is near 1 / f^2 above the knee."""
    space = ImageSpace.of(image)
    weights = (1 + space.squared_frequencies() / knee**2) ** -power
    filtered = torch.fft.ifftn(torch.fft.fftn(image, dim=space.dims) * weights, dim=space.dims)
    return filtered if image.is_complex() else filtered.real


def estimate_noise(operator: Operator, y: Tensor, zeros_count: bool = False) -> float:
    """The standard deviation on each real number of one image's `y`.

    With C the spectrum of pictures, along an eigenvector of A C A' with a small eigenvalue t the measurements
    have about the power a t^DECAY + noise^2. That curve is fitted where t is smallest, and read at t = 0.
    """
    peak = float(y.abs().max())
    if peak == 0:
        return 0.0
    # Unless they are counts, exact zeros only pad the measurements to a grid.
    measured = Entries((operator.measured(torch.ones_like(y)) if zeros_count else y) != 0)

    def covariance(v: Tensor) -> Tensor:
        return measured.of(operator.A(shaped(operator.A_adjoint(measured.spread(v)), 1, KNEE)))

    level = math.inf
    for quadrature in spectral_measures(covariance, measured.of(torch.cat([y / peak, noise_like(y, 0)])), STEPS):
        level, before = _level(*quadrature), level
        if abs(level - before) < SETTLED * level:
            break
    return peak * level


def _level(nodes: Tensor, weights: Tensor) -> float:
    # No window is narrower than the gaps between the lowest nodes, or it would see those and not the spectrum.
    widths = nodes.max() * torch.logspace(math.log10(3.6 / nodes.shape[1] ** 2), 1, 40, dtype=torch.float64)
    windows = torch.exp(-((nodes / widths.clamp_min(1e-300)[:, None, None]) ** 2)) * weights
    power, dimensions = windows.sum(2).T
    level, position = power / dimensions, (windows[:, 1] @ nodes[1] ** DECAY) / dimensions
    first = min(int((dimensions < SHARES[0] * weights[1].sum()).sum()), len(widths) - 5)
    second = min(max(first + 4, int((dimensions < SHARES[1] * weights[1].sum()).sum())), len(widths) - 1)
    slope = ((level[second] - level[first]) / (position[second] - position[first])).nan_to_num(0, 0, 0)
    return math.sqrt(max(0.0, float(level[first] - slope.clamp_min(0) * position[first])))
