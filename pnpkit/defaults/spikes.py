"""Hot pixels: single values far beyond the range of all the others."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..core.operator import Operator

TAIL, REACH = 0.02, 3.0
"""The range of an image leaves out this share at each end, and a spike stands out by this many such ranges."""


def isolated_spikes(image: Tensor, seen: Tensor | None = None, spread: float = 0.0) -> Tensor:
    """How far each spike of one real image stands out from its neighbours, and zero elsewhere.

    Only pixels that are `seen` count. With a `spread`, no neighbour may have risen by that share of the spike.
    """
    values, spikes = (image.flatten() if seen is None else image[seen]), torch.zeros_like(image)
    if len(values) * TAIL < 1:
        return spikes
    low, high = (float(values.kthvalue(round(share * len(values))).values) for share in (TAIL, 1 - TAIL))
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
        is_alone &= raised < spread
    elif int((~is_alone | (raised > 0.3)).sum()) > max(4, len(excess) // 4):
        return spikes  # so many touch each other that they are thin lines or small objects
    spikes[suspects] = excess * is_alone
    return spikes


def spikes_in(operator: Operator, y: Tensor) -> tuple[Tensor, Tensor | None]:
    """The spikes of one image's measurements, and the image that gives just those, if there is one.

    There is none where the operator spreads every point: the spikes are then faults of the detector.
    """
    seen = operator.measured(torch.ones_like(y)) != 0
    if y.is_complex() or y.ndim != 4 or not (spikes := isolated_spikes(y, seen)).any():
        return torch.zeros_like(y), None
    image = operator.A_adjoint(spikes.clone())
    again = operator.A(image.clone())
    if (gain := float((again * spikes).sum() / spikes.square().sum())) <= 0:
        return torch.zeros_like(y), None
    if (again - gain * spikes).norm() <= 1e-3 * again.norm():
        return spikes, image / gain
    point = torch.zeros_like(image).flatten()
    point[image.abs().argmax()] = 1
    largest, next_largest = operator.A(point.view(image.shape)).abs().flatten().topk(2).values.tolist()
    if next_largest <= 0.05 * largest:  # a real point is so sharp that nothing tells it from a fault
        return torch.zeros_like(y), None
    return isolated_spikes(y, seen, next_largest / largest / 4), None
