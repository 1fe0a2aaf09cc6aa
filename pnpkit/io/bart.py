"""BART's pair of .hdr and .cfl. Its dimensions are three of space, coils, sets of maps, and others up to slices."""

import math
from pathlib import Path

import numpy as np

from ..core import formats
from ..core.errors import InputError, times
from ..core.image import Image, arranged
from ..core.limits import require_entries
from .quantising import Quantiser

_COILS, _SETS, _SLICES, _DIMENSIONS = 3, 4, 13, 16


def read(file: Path) -> Image:
    """([slice,] [coil,] height, width). Every dimension after the sets of maps counts as slices."""
    header, data = formats.bart_pair(file)
    if missing := [part.name for part in (header, data) if not part.exists()]:
        raise InputError(
            f"{file} is read as BART, but {missing[0]} is not beside it; copy both, or save an Analyze pair as .nii"
        )
    lines = header.read_text(encoding="utf-8-sig").splitlines()
    sizes = [int(word) for word in next(line for line in lines if line.strip() and line[0] != "#").split()]
    sizes += [1] * (_DIMENSIONS - len(sizes))
    shown = sizes[:4] + [size for size in sizes[4:] if size != 1]
    require_entries(shown, file)
    if data.stat().st_size != 8 * math.prod(sizes):
        raise InputError(f"{data} does not hold the {times(shown)} numbers that {header.name} states; copy both again")
    if (
        sizes[0] == 3
        and math.prod(sizes[1:3]) > 3
        and math.prod(sizes[3:]) == 1
        and not (points := np.fromfile(data, "<c8")).imag.any()
    ):
        return Image(points.real.reshape(sizes[:3], order="F"), header=sizes)  # a trajectory
    if min(sizes[:3]) > 1:
        raise InputError(
            f"{file} is three-dimensional ({times(sizes[:3])}); move the slices to BART's dimension {_SLICES}, "
            "after an inverse FFT along them if this is k-space"
        )
    plane = sizes[:3]
    plane.remove(1)
    array = np.fromfile(data, "<c8").reshape(*plane, sizes[_COILS], sizes[_SETS], -1, order="F")[:, :, :, 0]
    axes = "zcyx" if array.shape[3] > 1 else "cyx" if sizes[_COILS] > 1 else "yx"
    return Image(arranged(array, "yxcz", axes), axes, header=sizes, map_sets=sizes[_SETS])


def write(image: Image, quantise: Quantiser) -> list[bytes]:
    """The header, then the data."""
    slices, sizes = image.slices(), list(image.header)
    plane = list(slices.shape[2:])
    plane.insert(sizes.index(1), 1)
    sizes[: _SETS + 1] = [*plane, slices.shape[1], 1]
    if math.prod(sizes[_SETS:]) != len(slices):
        sizes[_SETS:] = [len(slices) if at == _SLICES else 1 for at in range(_SETS, _DIMENSIONS)]
    data = arranged(quantise(slices, "<c8"), "zcyx", "yxcz").tobytes(order="F")
    return [f"# Dimensions\n{' '.join(map(str, sizes))}\n".encode(), data]
