"""Large images in tiles, and many small ones a few at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from . import enabled

TILE = 512
"""The longest side evaluated at once on a CPU, which bounds the memory that activations take."""
CPU_BATCH_PIXELS = 1 << 16


def in_tiles(
    apply: Callable[..., Tensor], x: Tensor, channels: int, reach: Sequence[int], period: int = 1, *of_each: Tensor
) -> Tensor:
    """apply(x), a few images or one tile at a time, for a map that looks `reach` pixels along each axis.

    Its further arguments `of_each` have an entry for each image.
    """
    if not enabled():
        return apply(x, *of_each).clone(memory_format=torch.contiguous_format)
    on_cpu = x.device.type == "cpu"
    tile = TILE if on_cpu else 4 * TILE
    count = max(1, (CPU_BATCH_PIXELS if on_cpu else tile**2) // (x.shape[2] * x.shape[3]))
    out = x.new_empty(len(x), channels, *x.shape[2:])
    for first, (rows, inner_rows, kept_rows), (columns, inner_columns, kept_columns) in itertools.product(
        range(0, len(x), count), _tiles(x.shape[2], reach[0], tile, period), _tiles(x.shape[3], reach[1], tile, period)
    ):
        images = slice(first, first + count)
        result = apply(x[images, :, rows, columns], *(values[images] for values in of_each))
        out[images, :, kept_rows, kept_columns] = result[:, :, inner_rows, inner_columns]
    return out


def _tiles(size: int, halo: int, longest: int, period: int) -> Iterator[tuple[slice, slice, slice]]:
    """What to read, which part of the result is exact, and where that part belongs. Reads start on the period."""
    side = -(-size // -(-size // longest))
    side, halo = side + -side % period, halo + -halo % period
    for start in range(0, size, side):
        stop, first = min(start + side, size), max(0, start - halo)
        yield slice(first, stop + halo), slice(start - first, stop - first), slice(start, stop)
