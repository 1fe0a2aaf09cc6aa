"""Sampling masks: reading, drawing, and telling where one has its DC."""

import bisect
import math

import numpy as np
import torch
from torch import Tensor

from ...core import formats
from ...core.errors import InputError, times
from ...core.image import Image
from ...core.tensors import Shape
from ...registry import ArraySource, BuildContext
from .mistaken_kspace import require_kspace
from .options import DEFAULT_RATIO, KSpaceConfig

_OTHER = {"centre": "corner", "corner": "centre"}


def read(ctx: BuildContext, source: ArraySource) -> Tensor:
    """A (height, width) mask of 0 and 1."""
    image = ctx.image(source)
    shades = plane(image)
    if image.format in formats.LOSSY and (np.abs(shades / (shades.max() or 1) - 0.5) > 0.1).all():
        shades = shades > shades.max() / 2
    if not shades.any():
        raise InputError(f"the mask in {source} is zero everywhere; mark measured points with 1 and the others with 0")
    return fitted(torch.from_numpy(two_valued(shades, source)), ctx, source)


def plane(image: Image) -> np.ndarray:
    """A mask's magnitudes, without the dimensions and the channels that say nothing. What is transparent is 0."""
    values = np.abs(image.values * (1.0 if image.alpha is None else image.alpha))
    if image.axes is None and formats.channels_last(values.shape):
        values = np.moveaxis(values, 2, 0)
    values = np.atleast_2d(values.squeeze() if values.ndim > 2 else values)
    return values[0] if values.ndim == 3 and len(values) <= 4 and (values[:3] == values[0]).all() else values


def two_valued(values: np.ndarray, source: ArraySource) -> np.ndarray:
    if (count := len(np.unique(values[values != 0]))) > 1:
        raise InputError(
            f"the mask in {source} has {count} different non-zero values; "
            "mark measured points with 1 and the others with 0"
        )
    return (values != 0).astype(float)


def fitted(mask: Tensor, ctx: BuildContext, source: ArraySource) -> Tensor:
    """At the image's size. A single row or column stands for whole lines."""
    size = ctx.shape[1:]
    if mask.ndim != 2 or any(side not in (1, wanted) for side, wanted in zip(mask.shape, size, strict=True)):
        raise InputError(
            f"the mask in {source} is {times(mask.shape)}, but the image is {times(size)}; "
            "use a mask of the image's size, change data.crop, or give ratio instead"
        )
    return mask.expand(size)


def scattered(size: Shape, ratio: float, generator: torch.Generator) -> Tensor:
    count = math.prod(size)
    return (torch.randperm(count, generator=generator) < max(1, round(ratio * count))).view(size).double()


def kspace_mask(config: KSpaceConfig, ctx: BuildContext) -> Tensor:
    """The mask that a config describes, with DC where the config says."""
    if (kspace := ctx.measurements) is not None:
        power = kspace.abs().double().square().reshape(-1, *kspace.shape[-2:]).sum(0)
        stated, other = (_around(power, place, 8) for place in (config.dc, _OTHER[config.dc]))
        if other > 10 * stated and not config.trust_dc:
            raise InputError(
                f"the k-space seems to have DC at the {_OTHER[config.dc]}, where nearly all its energy lies. "
                f"Set dc: {_OTHER[config.dc]}, or trust_dc: true"
            )
        if not config.trust_dc:
            require_kspace(kspace.reshape(-1, *power.shape).to(torch.complex128), config, ctx)
        if config.mask is None and config.ratio is None:
            return (power > 0).double() if power.any() else torch.ones_like(power)
    if config.mask is not None:
        mask = read(ctx, config.mask)
        check_dc(mask, config, f"the mask in {config.mask}")
    else:
        size, ratio = ctx.shape[1:], config.ratio or DEFAULT_RATIO
        centred = radial(size, ratio) if config.pattern == "radial" else cartesian(size, ratio, ctx.generator())
        mask = centred if config.dc == "centre" else torch.fft.ifftshift(centred)
    if kspace is None or not power.any() or power[mask != 0].all():
        return mask
    if not power[mask != 0].any():
        raise InputError("the k-space is zero wherever the mask measures; remove mask and ratio to use its own samples")
    chosen = "ratio draws" if config.mask is None else "the mask marks"
    ctx.infer(f"Of the points that {chosen}, only those that the k-space holds are used.")
    return mask * (power > 0)


def radial(size: Shape, ratio: float) -> Tensor:
    """Evenly spaced spokes through the centre, as many as it takes to reach the ratio."""
    rows, columns = ((torch.arange(side) - side // 2).double() for side in size)
    angle, radius = torch.atan2(rows[:, None], columns), torch.hypot(rows[:, None], columns)

    def spokes(count: int) -> Tensor:
        nearest = (angle * count / math.pi).round() * math.pi / count
        half_width = 0.5 * torch.maximum(nearest.cos().abs(), nearest.sin().abs())
        return (radius * (angle - nearest).sin().abs() <= half_width + 1e-9).double()

    counts = range(1, 4 * max(size))
    return spokes(1 + bisect.bisect_left(counts, ratio, key=lambda count: float(spokes(count).mean())))


def cartesian(size: Shape, ratio: float, generator: torch.Generator) -> Tensor:
    """Whole columns: a third of them at the centre, the rest drawn with a density that falls outwards."""
    width = size[1]
    count = max(1, round(ratio * width))
    distance = (torch.arange(width) - width // 2).abs().double()
    density = torch.where(distance <= count // 6, 1e12, 1 / (1 + 8 * distance / width) ** 2)
    lines = torch.zeros(width, dtype=torch.float64)
    lines[torch.multinomial(density, count, generator=generator)] = 1
    return lines.expand(size)


def check_dc(density: Tensor, config: KSpaceConfig, what: str) -> None:
    """Refuse sampling that is far denser around the DC of the other convention."""
    other = _OTHER[config.dc]
    near, near_other, wide, wide_other = (
        _around(density, place, share) for share in (128, 8) for place in (config.dc, other)
    )
    suspect = (near_other >= 0.75 and near_other > 1.6 * near) or wide_other > max(2 * wide, wide + 0.25)
    if suspect and near < 1 and not config.trust_dc:
        raise InputError(
            f"{what} seems to have DC at the {other}: it is far denser there than at the {config.dc}. "
            f"Set dc: {other}, or trust_dc: true if it really skips the low frequencies"
        )


def _around(values: Tensor, place: str, share: int) -> float:
    """The mean over a window that reaches 1 / share of each side from the centre, or from the corner."""
    centred = values if place == "centre" else torch.fft.fftshift(values)
    reaches = [max(2, side // share) for side in values.shape]
    window = [slice(max(0, n // 2 - r), n // 2 + r + 1) for n, r in zip(values.shape, reaches, strict=True)]
    return float(centred[*window].mean())
