"""The record that carries an image's values, axes, units and geometry from its file to its result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

AXES = "tzcyx"
"""Time, slice, channel or coil, row and column."""
Voxel = tuple[float, float, float]
"""Its depth, height and width, in micrometres."""


@dataclass(frozen=True)
class Grid:
    """Where a result's pixels lie, counted in the pixels of its file."""

    step: float = 1.0
    start: tuple[float, float] = (0.0, 0.0)
    """The row and the column of the first pixel's centre."""


@dataclass(frozen=True)
class Image:
    values: np.ndarray
    """Upright, with black at the bottom of the range, and with any palette or rescaling applied."""
    axes: str | None = None
    """A letter of `AXES` for each dimension, or None while they are not known."""
    axes_are_stated: bool = True
    """False where `axes` is only what is usual in the format, so that a spec may say otherwise."""
    format: str = ""
    """The extension of the file's format; empty for an array from Python."""
    key: str | None = None
    index: int | None = None
    """Which slice of the file this is, if one was chosen."""

    levels: int | None = None
    """What `values` are divided by, to give the units that pnpkit works in."""
    white: float | None = None
    """The top of the range of `values`, where the file states or implies it."""
    coding_error: float = 0.0
    """The RMS error that lossy compression has left in `values`."""

    resolution: tuple[float, float] | None = None
    """Pixels per unit of length, across and down, as the format counts them."""
    affine: np.ndarray | None = None
    """From (row, column, slice) to the scanner's coordinates."""
    orientation: int = 1
    """The EXIF or TIFF code of the turn that made `values` upright."""
    grid: Grid = Grid()
    header: Any = None
    """Whatever else the format needs to write a file like this one."""

    colour: Literal["grey", "rgb", "cmyk"] = "grey"
    """What the file stores. `values` are RGB for CMYK, and grey for three equal channels."""
    black_share: float = 0.0
    """For CMYK: how much of the grey in a colour is printed with black ink."""
    profile: bytes | None = None
    alpha: np.ndarray | None = None
    """Opacity in [0, 1], shaped like one channel of `values`."""

    parts: tuple[str, ...] = ()
    """The names of the files, for a series with one file to a slice."""
    map_sets: int = 1
    """How many sets of coil maps the file holds. `values` are the first."""
    companions: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What a scan's file holds beside the projections: "angles", "angle_unit", "flat" and "dark"."""
    inferred: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def sizes(self) -> Mapping[str, int]:
        """The length along each of `AXES`."""
        assert self.axes is not None
        return dict.fromkeys(AXES, 1) | dict(zip(self.axes, self.values.shape, strict=True))

    @property
    def is_a_stack(self) -> bool:
        """Whether it has several planes. An array that does not name its axes has if it has three."""
        if self.axes is None:
            return sum(side > 1 for side in self.values.shape) > 2
        return self.sizes["t"] * self.sizes["z"] > 1

    @property
    def bits(self) -> int | None:
        """How many it takes to reach `white`."""
        return int(self.white).bit_length() if self.white else None

    def slices(self) -> np.ndarray:
        """`values` as (slice, channel, height, width). Times count as slices, and vary slowest."""
        assert self.axes is not None
        full = arranged(self.values, self.axes, AXES)
        return full.reshape(-1, *full.shape[2:])

    def in_unit_range(self) -> "Image":
        """With 8 and 16 bit integers understood as 0 to 1, as they are in a picture from any source."""
        if self.values.dtype.kind == "b":
            return replace(self, white=1)
        if self.values.dtype.kind != "u" or self.values.itemsize > 2:
            return self
        levels = int(np.iinfo(self.values.dtype).max)
        is_full = levels == 255 or (self.values.any() and not (self.values % 257).any())  # 8 bits, stretched
        return replace(self, levels=levels, white=self.white or (levels if is_full else None))

    def in_units(self, values: np.ndarray) -> np.ndarray:
        """Floats in the units that pnpkit works in, from `values` in any arrangement."""
        if self.levels:
            return (values / self.levels).astype(np.float32)
        return values.astype(np.result_type(values, np.float32), copy=False)

    def noting(self, sentence: str) -> "Image":
        return replace(self, inferred=(*self.inferred, sentence))

    def without_values(self) -> "Image":
        """The same shape, type and description, without the memory."""
        return replace(self, values=np.broadcast_to(np.zeros((), self.values.dtype), self.values.shape))


def arranged(values: np.ndarray, axes: str, wanted: str) -> np.ndarray:
    """`values` with the axes `wanted`. Those that are added or left out have length 1."""
    added = "".join(letter for letter in wanted if letter not in axes)
    values, axes = values.reshape(values.shape + (1,) * len(added)), axes + added
    dropped = [letter for letter in axes if letter not in wanted]
    values = values.transpose([axes.index(letter) for letter in (*wanted, *dropped)])
    return values.reshape(values.shape[: len(wanted)])
