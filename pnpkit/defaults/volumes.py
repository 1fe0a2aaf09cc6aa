"""The noise, the floor, the start and the conditions of a stack of light that is solved as one image.

A specimen is mostly dark and has no spectrum like that of pictures, so a first deconvolution takes the place of that.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d

from ..core.composition import Stack, Weighted
from ..core.fidelity import Fidelity, working_eigenvalue
from ..core.operator import Operator
from ..core.positivity import bounded_step
from ..core.tensors import middle_point, noise_like, norm, ratio
from .conditions import Conditions, mean_eigenvalue

ROUNDS = (5, 10, 20, 40, 40)
"""The steps of the start. After each round they are fitted to the brightness so far."""
FREE_WEIGHT = 1e6
"""Of the data in those rounds, which is so large that only their number holds the noise back."""
CELL = 5
"""The side of the cells whose means show the background."""
CONTRAST = 0.4
"""The share of the objects' amplitude that stands for a picture's standard deviation."""


def finest_noise(fidelity: Fidelity, where_bright: bool = False) -> float:
    """From the second difference along all three axes, where no microscope passes anything of the specimen.

    Shot noise grows with the light. `where_bright` gives it as it is in the objects, and not as it is on average.
    """
    return _finest_noise(fidelity.operator, fidelity.signal, where_bright)


def _finest_noise(operator: Operator, y: Tensor, where_bright: bool) -> float:
    if isinstance(operator, Stack):
        return max(_finest_noise(part, piece, where_bright) for part, piece in operator.pieces(y))
    if not (seen := operator.measured(torch.ones_like(y))).all() and not isinstance(operator, Weighted):
        return _noise_between_holes(y, seen)
    spread: Any = None
    if isinstance(operator, Weighted):  # whose weights are detail too
        y, spread = ratio(y, root := operator.root.like(y).expand_as(y)), root**-2
    detail, level = y, y
    for axis in range(2, y.ndim):
        if (inner := y.shape[axis] - 2) > 0:
            detail = detail.diff(2, axis) / math.sqrt(6)
            level = sum(level.narrow(axis, first, inner) for first in range(3))  # type: ignore[assignment]
            if spread is not None:
                spread = sum(c * spread.narrow(axis, first, inner) for first, c in enumerate((1 / 6, 4 / 6, 1 / 6)))
    if spread is not None:
        return float(norm(detail * spread.rsqrt())) / math.sqrt(max(1, int(spread.isfinite().sum())))
    if where_bright and (size := float(norm(weights := level - level.min()))) > 0:
        return float(norm(detail * (weights / size)))
    return float(norm(detail)) / math.sqrt(detail.numel())


def _noise_between_holes(y: Tensor, seen: Tensor) -> float:
    """A mask leaves few whole cubes, so this takes the differences along one axis, and their median against edges."""
    is_whole = seen.unfold(-1, min(3, y.shape[-1]), 1).all(-1)
    detail = y.diff(2)[is_whole] if y.shape[-1] > 2 else y[:0]
    return float(detail.abs().median()) / (0.6745 * math.sqrt(6)) if detail.numel() else 0.0


def negative_lobes(operator: Operator, like: Tensor) -> float:
    """How much of the measurements of a point is negative, over what is positive. Infinite if they are complex."""
    if (response := operator.A(middle_point(like))).is_complex():
        return math.inf
    return -float(response.clamp_max(0).sum()) / (float(response.clamp_min(0).sum()) or 1e-30)


def darkest(fidelity: Fidelity) -> float:
    """A value that the image lies above, if the stack has a flat background; 0 if not; below 0 if it is signed."""
    if isinstance(fidelity.operator, Weighted) or not fidelity.operator.measured(torch.ones_like(fidelity.y)).all():
        # Under weights or a mask, no background is flat.
        return 0.0
    signal, cell = fidelity.signal, [min(CELL, side) for side in fidelity.y.shape[2:]]
    means, chance = avg_pool3d(signal, cell), finest_noise(fidelity) / math.sqrt(math.prod(cell))
    lowest, usual = float(means.min()), float(means.median())
    if lowest < -6 * chance - 1e-3 * float(means.max()):
        return lowest
    lowest = min(usual, lowest + chance * math.sqrt(2 * math.log(means.numel())))
    gain = float(fidelity.operator.A(torch.ones_like(fidelity.operator.A_adjoint(signal))).max())
    # Haze may lift the darkest cell too. It is uneven, and is taken to do so by no more than it varies.
    return max(0.0, lowest - (usual - lowest)) / gain


def positive_start(fidelity: Fidelity) -> Tensor:
    """A deconvolution with no prior, which stops once it explains the measurements to within their noise."""
    operator, signal = fidelity.operator, fidelity.signal
    x = torch.ones_like(operator.A_adjoint(signal))
    x, noise = x * (signal.sum() / operator.A(x).sum()), finest_noise(fidelity) * math.sqrt(signal.numel())
    for steps in ROUNDS:
        x = bounded_step(fidelity, x, x, FREE_WEIGHT / fidelity.mean_curvature(), steps)
        if norm(operator.A(x) - signal) <= noise:
            break
    return x


def measure_volume(fidelity: Fidelity, start: Tensor, noise: float, data_weight: float | None) -> Conditions:
    """`noise` is its RMS on y."""
    image = fidelity.operator.image(start)
    departure = image - image.mean()
    # Unlike the standard deviation, this does not fall with the share of the stack that is empty.
    amplitude = float(norm(departure)) ** 2 / (float(departure.abs().sum()) or 1.0)
    contrast = max(CONTRAST * amplitude, 1e-4 * float(image.abs().max())) or 1e-12
    lam = working_eigenvalue(fidelity, start)
    white = noise_like(start, seed=0).sgn()
    coverage = mean_eigenvalue(fidelity.operator, white) * start.numel() / image.numel() / lam
    return Conditions(noise / math.sqrt(lam), contrast, min(1.0, coverage), data_weight, lam, is_stack=True)
