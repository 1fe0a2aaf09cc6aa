"""The noise level of measurements, for any linear operator.

Noise shows where the picture does not: in the directions that the operator passes least, or in the flattest places.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..core.krylov import Map, conjugate_gradients, spectral_measures
from ..core.operator import Operator
from ..core.pictures import picture_spectrum, shaped
from ..core.shortcuts import shortcuts_of
from ..core.tensors import Entries, dot, each, noise_like, norm, ratio
from .constants import FITTED, Constants

STEPS, SETTLED = range(10, 61, 5), 0.02
"""The Lanczos steps at which the level is read, and the change between two readings that ends the search."""
WINDOW = 8
"""The side of a place that may be flat."""


def estimate_noise(operator: Operator, y: Tensor, zeros_count: bool = False, constants: Constants = FITTED) -> float:
    """The standard deviation on each real number of one image's `y`."""
    operator, y = shortcuts_of(operator).excerpt(y) or (operator, y)
    peak = float(y.abs().max())
    if peak == 0:
        return 0.0
    # Unless they are counts, exact zeros only pad the measurements to a grid, or have been clipped.
    seen = (operator.measured(torch.ones_like(y)) if zeros_count else y) != 0
    level, at_most = _in_quiet_directions(
        operator, _without_pedestal(operator, y / peak, seen), Entries(seen), constants
    )
    sharpness = _sharpness(operator, y) if level < 0.9 * at_most else 0.0
    if sharpness > 0.9 or level < math.sqrt(sharpness) * at_most:  # else the flat places could change nothing
        unclipped = seen if zeros_count else seen & (y.abs() < peak)
        if (flat := _in_flat_places(operator, y / peak, Entries(unclipped), constants)) < at_most:
            # Mixing pixels also mixes detail into flat places, and an estimate had better be too low.
            level = flat if sharpness > 0.9 else max(level, math.sqrt(sharpness) * flat)
    return peak * level


def _without_pedestal(operator: Operator, y: Tensor, seen: Tensor) -> Tensor:
    """A constant image that is far brighter than the picture on it would leak into the quiet directions."""
    of_ones = operator.A(torch.ones_like(operator.A_adjoint(y))) * seen
    rest = y - each(ratio(dot(of_ones, y), dot(of_ones, of_ones)), y) * of_ones
    return rest if 0 < 10 * norm(rest) < norm(y) else y


def _sharpness(operator: Operator, y: Tensor) -> float:
    """The share of a point's energy that A'A leaves in its pixel; 0 if some goes so far that no place stays flat."""
    response = operator.A_adjoint(noise_like(y, 0)).abs()
    point = torch.zeros_like(operator.A_adjoint(y)).flatten()
    point[response.argmax()] = 1
    energies = operator.gram(point.view(response.shape)).abs().square().flatten()
    is_local = energies.topk(len(energies) // 4).values.sum() >= 0.999 * energies.sum() > 0
    return float(energies.max() / energies.sum()) if is_local else 0.0


def _covariance(operator: Operator, y: Tensor, measured: Entries, power: float, knee: float) -> Map:
    """A C A' on the measured entries, where C is a power of the spectrum of pictures."""
    if quick := shortcuts_of(operator).covariance(y, power, knee):
        return lambda v: measured.of(quick(measured.spread(v)))
    return lambda v: measured.of(operator.A(shaped(operator.A_adjoint(measured.spread(v)), power, knee)))


def _in_flat_places(operator: Operator, y: Tensor, measured: Entries, c: Constants) -> float:
    """From the finest detail of y that a smooth picture cannot explain, against that of white noise."""
    covariance = _covariance(operator, y, measured, 2, 1 / 8)
    of_ones = measured.of(operator.A(torch.ones_like(operator.A_adjoint(y))))
    if of_ones.shape[1] < WINDOW**2:
        return 0.0
    rows, noise = measured.of(y), measured.of(noise_like(y, 0))
    rows = rows - each(ratio(dot(of_ones, rows), dot(of_ones, of_ones)), rows) * of_ones
    ridge = 1e-3 * float(norm(covariance(noise)) / norm(noise))
    both = torch.cat([rows, noise])
    if measured.index is None and y.ndim == 4 and not y.is_complex() and torch.equal(operator.A_adjoint(y.clone()), y):
        gain = 1 / (picture_spectrum(y.shape[2:], 1 / 8, 2, y) + ridge)  # in denoising the covariance is a filter
        detail = measured.of(torch.fft.irfft2(torch.fft.rfft2(measured.spread(both)) * gain, y.shape[2:]))
    else:
        detail = conjugate_gradients(lambda v: covariance(v) + ridge * v, both, steps=60)
    energies = operator.A_adjoint(measured.spread(detail)).abs().square()
    window = [min(WINDOW, side) for side in energies.shape[-2:]]
    of_data, of_noise = avg_pool2d(energies.flatten(1, -3), window, WINDOW // 2).flatten(1).double()
    informed = of_noise > 0.3 * of_noise.mean()  # which leaves out the holes of a mask
    flat, usual = (_quantile(of_data[informed], q) / _quantile(of_noise[informed], q) for q in (c.flat_share, 0.5))
    return math.sqrt(max(0.0, flat - c.flat_detail * max(flat, usual)) / (1 - c.flat_detail))


def _quantile(values: Tensor, share: float) -> float:
    return float(values.kthvalue(math.ceil(share * len(values))).values)


def _in_quiet_directions(operator: Operator, y: Tensor, measured: Entries, c: Constants) -> tuple[float, float]:
    """An estimate, and the level that it was extrapolated from.

    With C the spectrum of pictures, along an eigenvector of A C A' with a small eigenvalue t the measurements
    have about the power a t^quiet_decay + noise^2. That curve is fitted where t is smallest, and read at t = 0.
    """
    covariance, level = _covariance(operator, y, measured, 1, c.quiet_knee), math.inf
    at_most = math.inf
    for quadrature in spectral_measures(covariance, measured.of(torch.cat([y, noise_like(y, 0)])), STEPS):
        before, was_at_most, (level, at_most) = level, at_most, _level(*quadrature, c)
        # Two readings can agree by chance while the level that they are extrapolated from still falls fast.
        if abs(level - before) < SETTLED * level and was_at_most - at_most < 5 * SETTLED * at_most:
            break
    return level, at_most


def _level(nodes: Tensor, weights: Tensor, c: Constants) -> tuple[float, float]:
    # No window is narrower than the gaps between the lowest nodes, or it would see those and not the spectrum.
    widths = nodes.max() * torch.logspace(math.log10(3.6 / nodes.shape[1] ** 2), 1, 40, dtype=torch.float64)
    windows = torch.exp(-((nodes / widths.clamp_min(1e-300)[:, None, None]) ** 2)) * weights
    power, dimensions = windows.sum(2).T
    level, position = power / dimensions, (windows[:, 1] @ nodes[1] ** c.quiet_decay) / dimensions
    first = min(int((dimensions < c.quiet_share * weights[1].sum()).sum()), len(widths) - 5)
    second = min(max(first + 4, int((dimensions < c.quiet_slope_share * weights[1].sum()).sum())), len(widths) - 1)
    slope = ((level[second] - level[first]) / (position[second] - position[first])).nan_to_num(0, 0, 0)
    return math.sqrt(max(0.0, float(level[first] - slope.clamp_min(0) * position[first]))), math.sqrt(level[first])
