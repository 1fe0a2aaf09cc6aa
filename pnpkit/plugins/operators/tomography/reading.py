"""From a file of projections to sinograms of line integrals, with their angles and their axis."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.ndimage import median_filter

from ....core.errors import InputError, times
from ....core.image import Image
from ....core.scan import Scan
from ....registry import ArraySource, ScanContext
from .angles import angles_beside, stated_angles
from .axis import Views, check_axis, counted_angles, find_axis
from .detector import line_integrals
from .options import TomographyOptions
from .parallel_beam import Geometry, filled, stated_centre

WIDENING = 1.5
"""The width that is estimated of an object wider than the detector, as a multiple of the detector's."""
SHADOW = 0.05
"""The share of the peak above which a ray has met the object."""


def read_sinograms(config: TomographyOptions, image: Image, ctx: ScanContext) -> Scan:
    if np.iscomplexobj(image.values) and image.values.imag.any():
        raise InputError(f"{ctx.source} is complex, and a sinogram is real; for k-space use noncartesian_mri")
    if image.colour != "grey":
        raise InputError(f"{ctx.source} is a colour picture; save the sinogram as one channel of numbers")
    if config.angles is not None:
        angles = stated_angles(config, ctx)
    elif "angles" in image.companions:
        angles = angles_beside(image.companions, config, ctx.source)
    else:
        raise InputError(f"{ctx.source} does not hold its angles; add angles to tomography: a file, a list or a count")
    arranged = _layout(image, len(angles), ctx)
    values, seen = line_integrals(config, image, arranged, ctx)
    bins = values.shape[-1]
    if config.bins not in (None, bins):
        raise InputError(f"{ctx.source} has {bins} bins, not {config.bins}; remove bins, which is for simulation")
    # The sum of sinograms is a sinogram too, with less noise.
    total = sum(
        filled(torch.from_numpy(part).double(), torch.from_numpy(ok)) for part, ok in zip(values, seen, strict=True)
    )
    views = Views(np.asarray(total), seen.any(0).mean(1) > 0.5)
    if config.angles is not None and not isinstance(config.angles, ArraySource):
        angles = counted_angles(views, config.span, ctx)
    if config.centre is None:
        centre = find_axis(views, angles, ctx)
    else:
        check_axis(views, angles, centre := stated_centre(config, bins), ctx)
    size = ctx.shape[-2:] if ctx.shape else _size(angles, bins, centre, ctx)
    size = size * 2 if len(size) == 1 else size
    geometry = Geometry(angles, bins, centre, seen, _margins(views, angles, centre, size, ctx), any(views.cut_ends))
    return Scan(values, (1, *size), geometry, image.values.shape, arranged)


def _layout(image: Image, count: int, ctx: ScanContext) -> Callable[[np.ndarray], np.ndarray]:
    """To (slice, angle, bin). The angles' count tells their axis, and the rest is told by what all views share."""
    shape = image.values.shape
    if len(shape) == 1 and shape[0] % count == 0:
        return lambda array: array.reshape(1, count, -1)
    pairs = [
        pair for pair in itertools.permutations(range(len(shape)), 2) if shape[pair[0]] == count and shape[pair[1]] > 2
    ]
    if not pairs:
        raise InputError(
            f"{ctx.source} is {times(shape)}, but there are {count} angles; give one angle for each view"
            + ", and for index to choose a detector row, set data.axes: yzx" * (image.index is not None)
        )
    letters = ctx.axes if len(ctx.axes or "") == len(shape) else image.axes if "angles" in image.companions else None
    if letters:
        pairs = [pair for pair in pairs if letters[pair[1]] == "x"]
        pairs = [pair for pair in pairs if letters[pair[0]] == "y"] or pairs
        if not pairs:
            raise InputError(
                f"{ctx.source} is {times(shape)}, which as {letters} does not have {count} angles; "
                "in data.axes, y is the angle, x the bin and z the detector's row"
            )
    angle, along = pairs[0] if len(pairs) == 1 else _by_mass(image, pairs, ctx)
    if not letters and (angle, along, sum(size > 1 for size in shape)) != (len(shape) - 2, len(shape) - 1, 2):
        words = ", ".join({angle: "angle", along: "bin"}.get(axis, "row") for axis in range(len(shape)))
        ctx.infer(f"The {times(shape)} array was read as ({words}); data.axes states it, with y for the angle.")
    return partial(_arranged, angle=angle, along=along)


def _arranged(array: np.ndarray, angle: int, along: int) -> np.ndarray:
    return np.moveaxis(array, (angle, along), (-2, -1)).reshape(-1, array.shape[angle], array.shape[along])


def _by_mass(image: Image, pairs: list[tuple[int, int]], ctx: ScanContext) -> tuple[int, int]:
    """Every view of a slice has the same sum."""

    def unevenness(pair: tuple[int, int]) -> float:
        return float(image.values.real.mean(pair[1], keepdims=True, dtype=float).std(pair[0]).mean())

    (least, best), (next_least, _), *_ = sorted((unevenness(pair), pair) for pair in pairs)
    if least < 0.5 * next_least:
        return best
    if len({angle for angle, _ in pairs}) > 1:
        choices = (
            "yx for (angle, bin), or xy for (bin, angle)" if image.values.ndim == 2 else "yzx for (angle, row, bin)"
        )
        raise InputError(
            f"{ctx.source} is {times(image.values.shape)}, which does not tell where the angles are; "
            f"set data.axes, as in {choices}"
        )
    return pairs[0] if image.format == ".mat" else pairs[-1]


def _is_a_whole_turn(angles: np.ndarray) -> bool:
    turn = np.sort(angles % (2 * math.pi))
    return bool(np.diff(turn, append=turn[0] + 2 * math.pi).max() < math.pi / 2)


def _size(angles: np.ndarray, bins: int, centre: float, ctx: ScanContext) -> tuple[int, ...]:
    """A whole turn about an axis near one end of the detector sees nearly twice its width."""
    is_offset = _is_a_whole_turn(angles) and abs(centre / bins - 0.5) > 0.1
    side = 2 * math.ceil(max(centre, bins - 1 - centre)) if is_offset else bins
    ctx.infer(f"The image is taken to be {side}x{side}, as wide as the detector sees; data.shape states its size.")
    return side, side


def _margins(
    views: Views, angles: np.ndarray, centre: float, size: tuple[int, ...], ctx: ScanContext
) -> tuple[int, int]:
    """What lies outside the image is in the data too. Left out of the model, it would be pressed into the picture."""
    bins, distance = views.values.shape[1], np.abs(np.arange(views.values.shape[1]) - centre)
    cut = [end for end, is_cut in zip((0, -1), views.cut_ends, strict=True) if is_cut]
    if cut and _is_a_whole_turn(angles) and len(cut) == 1 and distance[cut[0]] < distance.max():
        width = 2 * distance.max()  # the opposite views see what this end misses
    elif cut:
        ctx.warn(
            "The object reaches past the detector. The data do not fix what lies outside the circle that every view "
            "sees, so trust nothing there, and expect a smooth bias in the grey values inside."
        )
        # An image that is stated to be wider than the detector says how far the object reaches.
        width = 0 if min(size) > bins + 4 else 2 * max(WIDENING * distance[cut].max(), distance.max())
    else:
        smooth = median_filter(views.above_air, (1, 5))
        reach = np.where(smooth > SHADOW * smooth.max(), distance, 0).max(1)
        shadow = (size[1] * np.abs(np.cos(angles)) + size[0] * np.abs(np.sin(angles))) / 2
        if not (reach > shadow + 2).any():
            return 0, 0
        ctx.infer("The object reaches past the image, so a margin was estimated too and cut off; see data.shape.")
        width = 2 * reach.max() + 4
    tall, wide = (2 * max(0, math.ceil((width - side) / 2)) for side in size)
    return tall, wide
