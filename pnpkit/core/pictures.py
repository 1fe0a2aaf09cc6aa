"""The spectrum of pictures, which is near 1 / f^2 above a knee."""

import functools

import torch
from torch import Tensor

from .space import ImageSpace
from .tensors import LARGE, Shape, by_channel


def picture_spectrum(sides: Shape, knee: float, power: float, like: Tensor) -> Tensor:
    """A power of it, on the FFT's grid: the whole of that for a complex `like`, and else the half of a real FFT."""
    is_small = torch.Size(sides).numel() <= LARGE // 4
    return (_kept if is_small else _spectrum)(tuple(sides), knee, power, like.dtype, like.device)


def _spectrum(sides: Shape, knee: float, power: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        axes = [torch.fft.fftfreq(side, device=device) for side in sides]
        axes[-1] = axes[-1] if dtype.is_complex else axes[-1][: sides[-1] // 2 + 1]
        squares = functools.reduce(lambda total, axis: total[..., None] + axis**2, axes[1:], axes[0] ** 2)
        return ((1 + squares / knee**2) ** -power).to(dtype.to_real())


_kept = functools.lru_cache(maxsize=8)(_spectrum)


def shaped(image: Tensor, power: float, knee: float) -> Tensor:
    """Filtered by a power of that spectrum."""
    space, fft = ImageSpace.of(image), torch.fft
    weights = picture_spectrum(space.sides, knee, power, image)
    forth, back = (fft.fftn, fft.ifftn) if image.is_complex() else (fft.rfftn, fft.irfftn)
    return by_channel(lambda x: back(forth(x, dim=space.dims) * weights, space.sides, space.dims), image)
