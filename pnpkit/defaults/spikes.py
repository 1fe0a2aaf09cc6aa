"""Hot pixels: single values far beyond the range of all the others."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..core.operator import Operator
from ..core.tensors import middle_point

TAILS, REACH = (0.02, 0.1), 3.0
"""The range of an image leaves out one of these shares at each end, and a spike stands out by this many such ranges."""
GLARE = 10.0
"""In ranges: what a network is shown at most of a line or an object, since its error grows with what it sees."""
MOST_VALUES = 1 << 18
"""About so many of an image's values show its range."""


def _some(image: Tensor) -> Tensor:
    """Evenly spread, at a stride that shares no factor with the width."""
    strides = itertools.count(max(1, image.numel() // MOST_VALUES))
    return image.flatten()[:: next(stride for stride in strides if math.gcd(stride, image.shape[-1]) == 1)]


def _range(values: Tensor, tail: float) -> tuple[float, float]:
    ranks = [round(share * len(values)) - 1 for share in (tail, 1 - tail)]
    low, high = np.partition(values.numpy(force=True), ranks)[ranks].tolist()
    return low, high


def isolated_spikes(image: Tensor, seen: Tensor | None = None, spread: tuple[float, float] | None = None) -> Tensor:
    """How far each spike of one real image stands out from its neighbours, and zero elsewhere.

    Only pixels that are `seen` count. `spread` has the shares of a real point that its brightest and its middle
    neighbour would show; a spike's neighbours show far less.
    """
    values, spikes = (_some(image) if seen is None else _some(image)[_some(seen)]), torch.zeros_like(image)
    if len(values) * TAILS[0] < 1:
        return spikes
    (low, high), inner = (_range(values, tail) for tail in TAILS)
    if are_many := high - low > GLARE * (inner[1] - inner[0]) > 0:
        low, high = inner
    limit = REACH * (high - low)
    suspects = (image > high + limit) | (image < low - limit)
    suspects = suspects if seen is None else suspects & seen
    if limit == 0 or not suspects.any():
        return spikes
    known = image if seen is None else image.where(seen, torch.nan)
    windows = pad(known, (1, 1, 1, 1), value=torch.nan).unfold(-2, 3, 1).unfold(-2, 3, 1)
    neighbours = windows[suspects].flatten(1)[:, [0, 1, 2, 3, 5, 6, 7, 8]]
    usual = neighbours.nanmedian(1).values.nan_to_num((low + high) / 2)
    excess = image[suspects] - usual
    is_alone = excess.abs() > limit
    raised = ((neighbours - usual[:, None]) / excess[:, None]).nan_to_num(0).amax(1)
    if spread:
        lifted = (usual - (low + high) / 2).abs() + (high - low) / 2  # which a few more spikes beside it do not change
        is_alone &= (raised < spread[0] / 4) | ((spread[1] > 0.2) & (lifted < spread[1] / 4 * excess.abs()))
    elif int((~is_alone | (raised > 0.3)).sum()) > max(4, len(excess) // (2 if are_many else 4)):
        return spikes  # so many touch each other that they are thin lines or small objects
    spikes[suspects] = excess * is_alone
    return spikes


def _glare(image: Tensor) -> Tensor:
    """What lies over `GLARE` ranges beyond the rest of an image."""
    if image.numel() * TAILS[0] < 1:
        return torch.zeros_like(image)
    low, high = _range(_some(image), 2 * TAILS[0])
    return (image - image.clamp(low - GLARE * (high - low), high + GLARE * (high - low))) * (high > low)


def spikes_in(operator: Operator, y: Tensor) -> tuple[Tensor, Tensor | None]:
    """The spikes of one image's measurements, and the image that gives just those, if there is one.

    There is none where the operator spreads every point: the spikes are then faults of the detector.
    """
    seen = operator.measured(torch.ones_like(y)) != 0
    if y.ndim == 5 and not y.is_complex():
        return _spikes_of_stack(operator, y, seen), None
    if y.is_complex() or y.ndim != 4 or operator.is_ill_conditioned:  # whose y is no picture
        return torch.zeros_like(y), None
    spikes = isolated_spikes(y, seen)
    if (glare := _glare(y - spikes)).any() and seen.all() and torch.equal(operator.A_adjoint(y.clone()), y):
        spikes = spikes + glare  # only in denoising, where no other pixel is estimated from these
    if not spikes.any():
        return spikes, None
    image = operator.A_adjoint(spikes.clone())
    again = operator.A(image.clone())
    if (gain := float((again * spikes).sum() / spikes.square().sum())) <= 0:
        return torch.zeros_like(y), None
    if (again - gain * spikes).norm() <= 1e-3 * again.norm():
        return spikes, image / gain
    point = torch.zeros_like(image).flatten()
    point[image.abs().argmax()] = 1
    return _sharper_than(operator.A(point.view(image.shape)), y, seen), None


def _spikes_of_stack(operator: Operator, y: Tensor, seen: Tensor) -> Tensor:
    """A camera's hot pixel is in every slice, so only the neighbours within a slice tell it from a real point."""
    slices = operator.A(middle_point(operator.A_adjoint(y))).abs().flatten(0, 2)
    return _sharper_than(slices[slices.amax((1, 2)).argmax()], y, seen)


def _sharper_than(response: Tensor, y: Tensor, seen: Tensor) -> Tensor:
    """`response` is that to a real point."""
    largest, next_largest, *_, middle = pad(response.abs().flatten(), (0, 5)).topk(6).values.tolist()
    if next_largest <= 0.05 * largest:  # a real point is so sharp that nothing tells it from a fault
        return torch.zeros_like(y)
    return isolated_spikes(y, seen, (next_largest / largest, middle / largest))
