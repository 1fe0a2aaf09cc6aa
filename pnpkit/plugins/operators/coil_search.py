"""A first estimate of coil maps, from nothing but k-space.

Few central lines leave the fit many false optima, in which the maps mix the image with its aliases. The true one is
the lowest, but it is reached only from about the object's outline. So several outlines are tried.
"""

import torch
from torch import Tensor

from .coil_fit import FREQUENCIES, CentralKSpace, ImagePrior, root_sum_of_squares, unit_maps
from .fourier import to_image

SIDE, SPECTRUM = 48, (7.0, 8.0)
ROUNDS, HALVINGS, MOST_STEPS, BALANCE = 15, 11, 20, 1.0
"""The steps of Newton's method, those after which the priors' weight halves, the most steps of conjugate gradients in
each, and the weight of the maps' prior over that of the image's."""
PHASE_COST, EDGE_COST, AREA_COST, POWER_COST, FAINT = 30.0, 8.0, 0.5, 0.3, 0.1
"""Ghosts have a phase, add edges and fill the background. Below FAINT of the RMS, the last two costs are quadratic.
A head has a phase of its own, and a higher cost would bend the maps to take it up."""
WIDTHS, USUAL_WIDTH, OUTLINED_ROUNDS = (1.05, 0.97, 0.91, 0.85, 0.78, 0.7, 0.6, 0.5), 0.88, 8
"""The outlines are ellipses of these shares of the field of view. The image is drawn to one for so many rounds."""
EMPTY, RIM = 0.08, 0.05
"""The share of the mean power under which a line of the image is empty, and the share of an outline that is soft."""
LEAST_BLOCK = 4


def has_a_bare_centre(mask: Tensor, centred: bool) -> bool:
    """Whether the fully sampled middle is too narrow to tell the image from its aliases by itself.

    It must be wider than the usual step from one sampled line to the next.
    """
    mask = (mask if centred else torch.fft.fftshift(mask)) != 0
    for axis, side in enumerate(mask.shape):
        through_centre, lines = mask.select(1 - axis, mask.shape[1 - axis] // 2), mask.any(1 - axis).nonzero()[:, 0]
        block = sum(
            int(half.cumprod(0).sum()) for half in (through_centre[side // 2 :], through_centre[: side // 2].flip(0))
        )
        steps = lines.diff()[lines.diff() > 1]
        if block < min(LEAST_BLOCK, side) or (len(steps) and block <= steps.median()):
            return True
    return False


def first_maps(y: Tensor, mask: Tensor, centred: bool) -> Tensor:
    """For (coil, height, width) k-space. The image's phase goes to the maps."""
    middle = CentralKSpace(y, mask, centred, SIDE, FREQUENCIES)
    if not middle.unit:
        return unit_maps(y)
    widths = WIDTHS if has_a_bare_centre(mask, centred) else [USUAL_WIDTH]
    is_whole = [_has_no_gaps(mask, axis, centred) for axis in (0, 1)]
    fits = (_fitted(middle, _outline(middle, width, is_whole)) for width in widths)
    return unit_maps(middle.full_maps(min(fits, key=lambda fit: fit[1])[0]))


def _has_no_gaps(mask: Tensor, axis: int, centred: bool) -> bool:
    """Whether the samples form lines along this axis, which may stop short of its ends."""
    mask = (mask if centred else torch.fft.fftshift(mask)) != 0
    return bool((mask.int().diff(dim=axis).abs().sum(axis) <= 2).all())


def _outline(middle: CentralKSpace, width: float, is_whole: list[bool]) -> Tensor:
    """An ellipse. Along an axis that has no aliases, the data show where it ends."""
    power, places = root_sum_of_squares(to_image(middle.y, centred=True)).square(), []
    for axis, side in enumerate(middle.size):
        place, profile = torch.linspace(-1, 1, side).to(power), power.mean(1 - axis)
        filled = place[profile > EMPTY * profile.mean() + profile.min()]
        first, last = (filled[0], filled[-1]) if is_whole[axis] and len(filled) > 2 else (-width, width)
        places.append((2 * place - first - last) / (last - first))
    inside = ((1 - places[0][:, None].hypot(places[1])) / RIM).sigmoid()
    return (inside / inside.square().mean().sqrt()).to(middle.y)


def _fitted(middle: CentralKSpace, outline: Tensor) -> tuple[Tensor, float]:
    """The maps' weights, and the objective that they reach."""
    roughness, gain = BALANCE * middle.pixels * middle.roughness(*SPECTRUM), outline.real.new_ones(())
    weights, x = outline.new_zeros(len(middle.y), *roughness.shape), outline
    for k in range(ROUNDS):
        cost, steps, mean = 0.5 ** min(k, HALVINGS), min(MOST_STEPS, 4 + 3 * k), outline * (k < OUTLINED_ROUNDS)
        weights, x = middle.newton(weights, x, mean, _against_ghosts(x, cost), cost * roughness, gain, steps)
    misfit = (middle.sampling.forward(middle.maps(weights) * x) - middle.y).norm() ** 2
    of_image = (x.conj() * _against_ghosts(x, cost)[0](x)).real.sum()
    return weights, float(misfit + of_image + cost * (roughness * weights.abs().square()).sum())


def _against_ghosts(x: Tensor, cost: float) -> ImagePrior:
    """The quadratic that touches those costs at x, as in iteratively reweighted least squares."""
    rms = x.abs().square().mean().sqrt().clamp_min(1e-12)
    of_area = cost * (POWER_COST + AREA_COST / (x.abs() / rms + FAINT))
    of_edges = cost * EDGE_COST / ((x - x.roll(1, 0)).abs().hypot((x - x.roll(1, 1)).abs()) / rms + FAINT)

    def precision(v: Tensor) -> Tensor:
        down, across = (of_edges * (v - v.roll(1, axis)) for axis in (0, 1))
        return of_area * v + 1j * cost * PHASE_COST * v.imag + down + across - down.roll(-1, 0) - across.roll(-1, 1)

    return precision, of_area + 4 * of_edges + cost * PHASE_COST / 2
