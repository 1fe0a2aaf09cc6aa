"""Masks for inpainting, as people paint them: with soft edges, in colour, on a layer, and either way round."""

from typing import Literal

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from ...core import formats
from ...core.errors import InputError
from ...core.image import Image
from ...registry import ArraySource, BuildContext
from . import masks

Marks = Literal["measured", "missing"]
_CHOICE = "set marks: missing if they are the damage, or marks: measured if they are to be kept"


def inpainting_mask(ctx: BuildContext, source: ArraySource, marks: Marks | None) -> Tensor:
    """1 where a pixel is measured."""
    image = ctx.image(source)
    is_picture = image.format in formats.PICTURES
    if is_picture:
        strength, what = _strength(image, source)
    else:
        strength, what = masks.two_valued(masks.plane(image), source), "non-zero"
    strength = masks.fitted(torch.from_numpy(strength), ctx, source).numpy()
    if marks is None:
        _require_plain_polarity(ctx, strength, is_picture, f"the {what} pixels of {source}")
        if is_picture and strength.min() < 1:
            ctx.infer(f"The mask's {what} pixels are taken as the measured ones; marks states which they are.")
    measured = _untouched(1 - strength if marks == "missing" else strength, image.format in formats.LOSSY)
    if not measured.any():
        cause = "leaves no pixel measured" if strength.any() else "is zero everywhere"
        raise InputError(f"the mask in {source} {cause}; check it, and that marks says what its {what} pixels are")
    if marks and ctx.measurements is not None and not _is_blank(ctx, ~measured):
        if _is_blank(ctx, measured) and not measured.all():
            ctx.warn("The measurements are blank where the mask says that they are measured; check marks.")
        elif is_picture and measured.mean() < 0.25 and not _is_scattered(measured):
            ctx.warn(f"Only {measured.mean():.0%} of the picture counts as measured, in patches; check marks.")
    return torch.from_numpy(measured).double()


def _strength(image: Image, source: ArraySource) -> tuple[np.ndarray, str]:
    """How fully each pixel is marked, from 0 to 1, and what a marked one looks like."""
    is_layer = image.alpha is not None and np.ptp(image.alpha) > 0
    shades = np.squeeze(image.alpha if image.alpha is not None and is_layer else image.slices().real.mean(1))
    shades, what = np.atleast_2d(shades).astype(float), "opaque" if is_layer else "white"
    if np.ptp(shades) == 0:
        return (shades != 0).astype(float), what
    is_light = shades > (shades.min() + shades.max()) / 2
    dark, light = _commonest(shades[~is_light]), _commonest(shades[is_light])
    strength = (shades - dark) / (light - dark)
    if (np.minimum(abs(strength), abs(1 - strength)) < (0.15 if image.format in formats.LOSSY else 0.02)).mean() < 0.5:
        raise InputError(
            f"the mask in {source} has shades all over, as a photograph has; "
            "paint it in black and white, or on a transparent layer"
        )
    return strength.clip(0, 1), what


def _commonest(shades: np.ndarray) -> float:
    values, counts = np.unique(shades, return_counts=True)
    return float(values[counts.argmax()])


def _untouched(measured: np.ndarray, is_lossy: bool) -> np.ndarray:
    """A soft edge counts as missing, since the damage shows through it. JPEG's ripples do not."""
    if not is_lossy:
        return measured > 0.995
    missing = measured < 0.5
    edge = missing & scipy.ndimage.binary_dilation(~missing)
    if (abs(measured - 0.5) < 0.2).sum() <= 0.05 * edge.sum():
        return ~missing
    return ~scipy.ndimage.binary_propagation(measured < 0.7, mask=measured < 0.95)


def _is_blank(ctx: BuildContext, where: np.ndarray) -> bool:
    """Whether real measurements have nearly one value there, as they do under paint or in a hole."""
    y = ctx.measurements
    if y is None or y.shape[-2:] != where.shape or where.sum() < 8:
        return False
    values = y.abs().reshape(-1, *where.shape).sum(0).cpu().numpy()[where]
    return bool((values == _commonest(values)).mean() > 0.9)


def _shows_more_elsewhere(ctx: BuildContext, marked: np.ndarray) -> bool:
    """Whether a few patches would be kept of real measurements whose other pixels hold more than noise."""
    y = ctx.measurements
    if y is None or y.shape[-2:] != marked.shape or marked.mean() > 0.25 or _is_scattered(marked):
        return False
    values = y.real.reshape(-1, *marked.shape).sum(0).cpu().numpy()
    steps = np.diff(values, axis=1)[~marked[:, 1:] & ~marked[:, :-1]]
    return bool(steps.size and steps.std() < values[~marked].std())  # for noise, steps are 1.4 times as large


def _is_scattered(pixels: np.ndarray) -> bool:
    """Whether they lie beside each other hardly more often than by chance."""
    pairs = max((pixels[1:] & pixels[:-1]).sum(), (pixels[:, 1:] & pixels[:, :-1]).sum())
    return bool(pairs / pixels.sum() < pixels.mean() + 0.15)


def _require_plain_polarity(ctx: BuildContext, strength: np.ndarray, is_picture: bool, marked_pixels: str) -> None:
    """Marked pixels are the measured ones by default, but damage is usually what people paint."""
    marked = strength > 0.5
    if marked.all() or not marked.any() or _is_blank(ctx, strength < 0.05):
        return
    if _is_blank(ctx, strength > 0.95):
        raise InputError(f"the measurements are blank at {marked_pixels}, which would count as measured; {_CHOICE}")
    share = marked.mean()
    is_sampling = _is_scattered(marked) and (share > 0.1 or ctx.measurements is None)  # fewer may be dust
    if (is_picture or _shows_more_elsewhere(ctx, marked)) and share < 0.5 and not is_sampling:
        raise InputError(f"{marked_pixels} cover only {share:.0%} of it, and look painted; {_CHOICE}")
