"""A prior for pictures on a volume: its weighted mean over the three families of planes.

A mean of maps keeps each bound that they share, and a mean of gradient steps is the step on the mean of their energies.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Self

from torch import Tensor, cat

from ...core.energy import Viewed, viewed
from ...core.image import Voxel
from ...core.prior import Prior
from ...core.problem import apply_prior
from ...core.schedule import Schedule
from ...core.structure import Wrapped
from ...core.tensors import Shape
from .wrappers import Wrapper

VOXELS_AT_ONCE = 1 << 21
"""The planes go to the prior in batches of this size, which bounds the memory that it takes."""
THINNEST = 4
"""A side shorter than this makes strips of the planes along it, in which a prior finds nothing."""
PARTS = 6
"""The weights are whole numbers of these, for the strongest family."""


def family_parts(sides: Shape, voxel: Voxel | None) -> dict[int, int]:
    """For each axis whose perpendicular planes are used, their weight. Planes with larger pixels get less."""
    spacing = voxel or (1.0, 1.0, 1.0)
    usable = [axis for axis in range(3) if min(sides[:axis] + sides[axis + 1 :]) >= THINNEST] or [0]
    coarsest = max(spacing[axis] for axis in usable)
    return {axis: max(1, round(PARTS * math.sqrt(spacing[axis] / coarsest))) for axis in usable}


def largest_plane(shape: Shape) -> Shape:
    """The least (channel, height, width) that holds a plane of each family."""
    channels, depth, height, width = shape
    return channels, max(depth, height), max(height, width)


class OnPlanes(Wrapper):
    planes = True

    def __init__(self, inner: Prior, shape: Shape, voxel: Voxel | None) -> None:
        """`inner` is built for the largest plane."""
        parts, sides = family_parts(shape[1:], voxel), shape[1:]
        self.shares = {axis: part / sum(parts.values()) for axis, part in parts.items()}
        super().__init__(inner, residual_factor=math.sqrt(max(sides)))
        self.grey, self.per_image, self._shape = False, True, shape
        # Each family comes round at even intervals, as often as its weight says.
        self._turns = [a for _, a in sorted(((k + 0.5) / n, a) for a, n in parts.items() for k in range(n))]
        if isinstance(energy := viewed(inner, [partial(_planes, axis) for axis in parts]), Viewed):
            self.energy = replace(energy, weights=tuple(self.shares.values()))

    def denoise(self, x: Tensor) -> Tensor:
        first, *others = (share * self._along(axis, x) for axis, share in self.shares.items())
        return sum(others, first)

    def staged(self, schedule: Schedule, number: int) -> Self:
        """A schedule that averages its iterates takes one family at a time, for a third of the work."""
        other = super().staged(schedule, number)
        if schedule.dither:
            other.shares = {self._turns[number % len(self._turns)]: 1.0}
        return other

    def structure(self) -> Wrapped:
        channels, *sides = self._shape
        seen = {(channels, *sides[:axis], *sides[axis + 1 :]) for axis in self.shares}
        return replace(super().structure(), shapes=(largest_plane(self._shape),) if self.local else tuple(seen))

    def _along(self, axis: int, x: Tensor) -> Tensor:
        planes = _planes(axis, x)
        batches = planes.split(max(1, VOXELS_AT_ONCE // planes[0].numel()))
        denoised = cat([apply_prior(self.inner, batch.contiguous()) for batch in batches])
        return denoised.unflatten(0, (len(x), -1)).movedim(1, 2 + axis)


def _planes(axis: int, x: Tensor) -> Tensor:
    """Those that are perpendicular to an axis, as a batch of pictures."""
    return x.permute(0, 2 + axis, 1, *(2 + other for other in range(3) if other != axis)).flatten(0, 1)
