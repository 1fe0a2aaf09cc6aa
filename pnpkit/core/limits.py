"""Sizes past which input is refused, before anything of that size is allocated."""

import math
from collections.abc import Iterable

from .errors import InputError, times
from .machine import memory

MAX_PIXELS = 100_000_000
"""In one image or slice."""
MAX_ENTRIES = 2**30
"""In one array or volume."""


def require_pixels(size: Iterable[int], what: object) -> None:
    size = tuple(size)
    if math.prod(size) > MAX_PIXELS:
        raise InputError(f"{what} is {times(size)}, over the limit of {MAX_PIXELS:,} pixels; crop it, or work in tiles")


def require_entries(shape: Iterable[int], what: object) -> None:
    shape = tuple(map(int, shape))
    if math.prod(shape) > MAX_ENTRIES:
        raise InputError(f"{what} is {times(shape)}, over the limit of {MAX_ENTRIES:,} entries; split it into parts")
    require_memory(shape, 8, what)


def require_memory(shape: Iterable[int], itemsize: int, what: object) -> None:
    """An array needs room for a working copy beside it."""
    shape, total = tuple(shape), memory()
    if (size := math.prod(shape) * itemsize) > total / 2:
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB for {times(shape)} numbers, too much for the {total / 1e9:.1f} GB "
            "that this process may have; use a smaller image, or smaller options"
        )
