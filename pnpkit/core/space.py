"""The set that one image lies in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .tensors import Shape


@dataclass(frozen=True)
class ImageSpace:
    shape: Shape
    """The channels, then any number of sides."""
    dtype: torch.dtype = torch.float32
    """The precision, which is a real type for complex images too."""
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    is_complex: bool = False

    @classmethod
    def of(cls, images: Tensor) -> Self:
        return cls(tuple(images.shape[1:]), images.dtype.to_real(), images.device, images.is_complex())

    @property
    def channels(self) -> int:
        return self.shape[0]

    @property
    def sides(self) -> Shape:
        return self.shape[1:]

    @property
    def dims(self) -> tuple[int, ...]:
        """Where the sides lie in a batch of images."""
        return tuple(range(-len(self.sides), 0))

    @property
    def dimension(self) -> int:
        """How many real numbers one image has."""
        return math.prod(self.shape) * (1 + self.is_complex)

    def widened(self, margins: Sequence[int]) -> Self:
        """With its last sides longer by these margins."""
        first = len(self.shape) - len(margins)
        return replace(self, shape=(*self.shape[:first], *map(sum, zip(self.shape[first:], margins, strict=True))))

    def zeros(self, count: int = 1) -> Tensor:
        dtype = self.dtype.to_complex() if self.is_complex else self.dtype
        return torch.zeros(count, *self.shape, dtype=dtype, device=self.device)

    def squared_frequencies(self) -> Tensor:
        """|f|^2 at each point of the FFT's grid, in cycles per pixel."""
        axes = (torch.fft.fftfreq(side, device=self.device) for side in self.sides)
        return torch.stack(torch.meshgrid(*axes, indexing="ij")).square().sum(0)
