"""Trajectories as people store them, brought to (..., 2) in cycles per pixel."""

import math

import numpy as np

from ....core.errors import InputError, times
from ....registry import BuildContext, ScanContext

GOLDEN_ANGLE = math.pi * (math.sqrt(5) - 1) / 2
"""Winkelmann et al. 2007."""
SLACK = 1.03
"""By how much corrections for gradient delays may carry a trajectory past the edge of k-space."""
_UNITS = "set unit to cycles_per_pixel, radians or cycles_per_fov, or scale it to run from -0.5 to 0.5"

Size = tuple[int, ...]


def golden_spokes(count: int, samples: int) -> np.ndarray:
    angles, radii = GOLDEN_ANGLE * np.arange(count), (np.arange(samples) - samples // 2) / samples
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, None]


def point_layouts(values: np.ndarray, origin: object) -> list[np.ndarray]:
    """Each way to read the array as (..., 2), the likeliest first."""
    values = values.squeeze()
    if np.iscomplexobj(values) and values.imag.any():
        return [np.stack([np.atleast_1d(values.real), np.atleast_1d(values.imag)], axis=-1).astype(float)]
    values, layouts = values.real.astype(float), []
    for axis in dict.fromkeys((values.ndim - 1, 0, *range(values.ndim))) if values.ndim > 1 else ():
        parts = np.moveaxis(values, axis, -1)
        if parts.shape[-1] == 2:
            layouts.append(parts)
        elif parts.shape[-1] == 3 and not (used := parts.reshape(-1, 3).any(0)).all():
            layouts.append(np.delete(parts, np.flatnonzero(~used)[-1], axis=-1))
    if not layouts:
        why = "leaves the plane" if 3 in values.shape else "has no dimension of 2 coordinates"
        raise InputError(
            f"the trajectory in {origin} is {times(values.shape)}, and {why}; give a 2-D one as (..., 2), (2, ...), "
            "complex kx + i ky, or BART's (3, ...) with zeros for z"
        )
    return layouts


def in_cycles_per_pixel(
    points: np.ndarray, unit: str | None, size: Size | None, ctx: BuildContext | ScanContext
) -> tuple[np.ndarray, Size]:
    """With the image's size, which the trajectory must tell if it is not given."""
    reach = np.abs(points).reshape(-1, 2).max(0)
    if not reach.any():
        raise InputError("the trajectory is all zeros; give the place of each sample in k-space")
    if unit is None:
        unit = _unit(points, reach, size)
        if unit != "cycles_per_pixel":
            ctx.infer(f"The trajectory reaches {reach.max():.4g}, so its unit is taken to be {unit}; unit states it.")
    if unit == "radians":
        points = points / (2 * math.pi)
    if size is None:
        size = _size_in_fov(points) if unit == "cycles_per_fov" else _size_from_spacing(points)
        ctx.infer(f"The image is taken to be {times(size)}, as the trajectory suggests; data.shape states its size.")
    if unit == "cycles_per_fov":
        points = points / np.array(size)
    # The corners of a turned square, or of a grid from 0 to 1, lie past the edge, and wrap around.
    if (extent := float(np.ptp(points.reshape(-1, 2), axis=0).max())) > 1.5 or extent * max(size) < 2:
        raise InputError(
            f"in {unit}, the trajectory spans {extent:.3g} cycles per pixel of a {times(size)} image, where 1 is "
            "all of k-space; check unit and data.shape"
        )
    return np.ascontiguousarray(points), size


def _unit(points: np.ndarray, reach: np.ndarray, size: Size | None) -> str:
    most, least = float(reach.max()), points.reshape(-1, 2).min(0)
    if (least > -0.02 * most).all():
        raise InputError(
            f"the trajectory runs from {least.min():.3g} to {most:.4g}, with no negative side; subtract the place of "
            "DC from it, or if DC is at 0 and it wraps around, state its unit"
        )
    fitting = ["cycles_per_pixel"] * (0.2 <= most <= 0.5 * SLACK) + ["radians"] * (0.8 <= most / math.pi <= SLACK)
    if size is not None:
        fitting += ["cycles_per_fov"] * (0.8 <= float((2 * reach / size).max()) <= SLACK)
    elif most > math.pi * SLACK and (step := _spoke_spacing(points)):
        fitting += ["cycles_per_fov"] * any(abs(step * oversampling - 1) < 0.02 for oversampling in (1, 2))
    if len(fitting) != 1:
        sized = f"for a {times(size)} image" if size else "without data.shape"
        raise InputError(f"the trajectory reaches {most:.4g}, which does not tell its unit {sized}; {_UNITS}")
    return fitting[0]


def _size_in_fov(points: np.ndarray) -> Size:
    side = 2 * math.ceil(
        float(np.linalg.norm(points, axis=-1).max() if _spoke_spacing(points) else np.abs(points).max()) - 0.02
    )
    return side, side


def _size_from_spacing(points: np.ndarray) -> Size:
    if (step := _spoke_spacing(points)) is None:
        raise InputError("only straight, evenly sampled spokes tell the image's size; add data.shape: [height, width]")
    side = round(1 / step)
    side += side % 2 == 1 and side + 1 in points.shape[:-1]  # a readout that has both -0.5 and 0.5
    return side, side


def _spoke_spacing(points: np.ndarray) -> float | None:
    """The distance between the samples of a readout, if readouts are straight and evenly sampled."""
    for axis in range(points.ndim - 1):
        steps = np.moveaxis(np.diff(points, axis=axis), axis, -2).reshape(-1, 2)
        if points.shape[axis] >= 8 and (step := float(np.median(np.linalg.norm(steps, axis=1)))) > 0:
            is_even = np.linalg.norm(np.diff(steps, axis=0), axis=1) < 0.005 * step
            if is_even.mean() > 0.8:
                return step
    return None
