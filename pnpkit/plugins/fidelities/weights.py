"""The weights of least squares, matched with the measurements of one image."""

import numpy as np
import torch

from ...core import formats
from ...core.composition import Weighted
from ...core.errors import InputError, times
from ...core.operator import Operator
from ...registry import ArraySource, BuildContext


def weighted(operator: Operator, source: ArraySource, ctx: BuildContext) -> Operator:
    if operator.is_blind:
        raise InputError("a blind operator takes no weights; remove them")
    black = ctx.space.widened(operator.beyond_border).zeros()
    shape = tuple(operator.A(black + 0j if operator.complex_images else black).shape[1:])
    image = ctx.image(source)
    values = image.in_units(image.values)
    if np.iscomplex(values).any() or values.real.min() < 0:
        raise InputError(f"{source} has negative or complex entries; give weights of 0 or more, such as 1 / variance")
    weights = torch.from_numpy(np.array(_matched(values.real, shape, source, ctx), dtype=float))
    if not weights.any():
        raise InputError(f"all the weights in {source} are 0, so nothing is measured; give some above 0")
    return Weighted(operator, weights)


def _matched(values: np.ndarray, shape: tuple[int, ...], source: ArraySource, ctx: BuildContext) -> np.ndarray:
    """They are laid out as the data's file is, or as the operator's output is, in which a size of 1 stands for all."""
    if (scan := ctx.scan) and values.ndim == len(scan.stored_shape) and _spreads(values.shape, scan.stored_shape):
        return scan.arranged(np.broadcast_to(values, scan.stored_shape))[ctx.slice].real.reshape(shape)
    given = values.shape
    if ctx.slice_count > 1 and len(values) == ctx.slice_count and values[0].size == np.prod(shape):
        values = values[ctx.slice]
    if formats.channels_last(values.shape) and not _spreads(values.shape, shape):
        values = np.moveaxis(values, -1, 0)
    if values.size == np.prod(shape) and values.squeeze().shape in ((values.size,), tuple(n for n in shape if n > 1)):
        return values.reshape(shape)
    if not _spreads(values.shape, shape):
        raise InputError(
            f"the weights in {source} are {times(given)}, but one image has {times(shape)} measurements; "
            "give that shape, with 1 for any dimension along which they do not change"
        )
    return np.broadcast_to(values, shape)


def _spreads(shape: tuple[int, ...], over: tuple[int, ...]) -> bool:
    return len(shape) <= len(over) and all(
        size in (1, full) for size, full in zip(shape[::-1], over[::-1], strict=False)
    )
