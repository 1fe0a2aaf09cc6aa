"""The size and the place of a result's error, predicted without its truth.

The result is warped, measured and reconstructed once more: the equivariant bootstrap of Tachella and Pereyra 2024.
Calibration keeps its promise with any predictor, and a better one only makes the bounds tighter. The constants
were chosen on crops of BSD400 and on simulated heads.
"""

import math

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ...core.conformal import Prediction
from ...core.operator import Operator
from ...core.tensors import mirrored, noise_like

SLOPE, PERIOD, SHIFT = 0.5, 16, 1.5
"""Of the zigzag that each line is moved by, in pixels."""
LOBES = 3
DETAIL, STEEPNESS = 4.0, 0.25
"""A solver that loses much of the detail finer than this had lost much the first time, so the error is raised by
that share to this power."""
NEIGHBOURHOOD, FLATTENING = 2.5, 2 / 3
"""The map is the RMS error within this many pixels, to a power that spends less width on the worst places."""
UNSEEN, UNSEEN_ERROR = 0.01, 0.5
"""A place is unseen below this share of the mean sensitivity, and is then off by this share of the contrast."""
DRAWS = 8
LEAST = 1e-6
"""Of white. No predictor is zero, so that no ratio is undefined."""


def warped(images: Tensor) -> Tensor:
    """Each line moved along itself by a zigzag in the line's position, for each side in turn.

    Blur, radial masks and tomography treat a turned or shifted image as they treated the first. A shear changes the
    frequencies themselves, suits every shape, and moves no pixel so far that the map would have to be moved back.
    """
    sides = range(images.ndim - 1, 1, -1)
    for axis in sides:
        across = axis - 1 if axis > 2 else images.ndim - 1
        zigzag = SLOPE * ((_positions(images, across) % PERIOD - PERIOD / 2).abs() - PERIOD / 4)
        images = _resampled(images, axis, _positions(images, axis) + zigzag + SHIFT)
    return images


def _positions(images: Tensor, axis: int) -> Tensor:
    positions = torch.arange(images.shape[axis], dtype=images.real.dtype, device=images.device)
    return positions.view(-1, *[1] * (images.ndim - 1 - axis))


def _resampled(images: Tensor, axis: int, positions: Tensor) -> Tensor:
    """By Lanczos's kernel, mirrored at the borders."""
    taps = [positions.floor() + offset for offset in range(1 - LOBES, LOBES + 1)]
    weights = torch.stack([torch.sinc(positions - tap) * torch.sinc((positions - tap) / LOBES) for tap in taps])
    total = torch.zeros_like(images)
    for tap, weight in zip(taps, weights / weights.sum(0), strict=True):
        total += weight * images.gather(axis, mirrored(tap.long(), images.shape[axis]).expand(images.shape))
    return total


def unseen(operator: Operator, like: Tensor) -> Tensor:
    """Where the measurements say nothing, as in a hole. The second solve fills that in as the first did."""
    y = operator.A(like.clone())
    draws = torch.cat([operator.A_adjoint(operator.measured(noise_like(y, seed))) for seed in range(DRAWS)])
    response = operator.image(draws).abs().square().mean(0, keepdim=True)  # the diagonal of A'A
    sensitivity = _smoothed(response / (response.max() or 1.0), NEIGHBOURHOOD / 2)
    return sensitivity < UNSEEN * sensitivity.mean()


def predicted(results: Tensor, targets: Tensor, errors: Tensor, is_unseen: Tensor, scale: float) -> Prediction:
    """The second solve missed `targets` by `errors`. The batch is the slices of one input, in the prior's units."""
    sides = tuple(range(2, results.ndim))
    variance = (results - results.mean(sides, keepdim=True)).abs().square().mean(sides, keepdim=True)
    power = errors.abs().square() + is_unseen * UNSEEN_ERROR**2 * variance + LEAST**2
    detail, tried = (_rms(images - _smoothed(images, DETAIL)) for images in (results, targets))
    # The warp drops some of the border and repeats some, which in a sparse image changes how much there is to miss.
    size = _rms(power.sqrt()) * detail / tried
    widths = _smoothed(power, NEIGHBOURHOOD) ** (FLATTENING / 2)
    # In the prior's units, which do not depend on how bright the calibration images were made.
    traits = (math.log(size), math.log(size / detail))
    size *= (size / max(size, detail)) ** STEEPNESS
    return Prediction(scale * size, scale * widths, float(is_unseen.float().mean()), traits)


def _rms(images: Tensor) -> float:
    return max(LEAST, math.sqrt(images.abs().double().square().mean()))


def _smoothed(images: Tensor, width: float) -> Tensor:
    values: np.ndarray = gaussian_filter(images.cpu().numpy(), width, axes=range(2, images.ndim))
    return torch.from_numpy(values).to(images)
