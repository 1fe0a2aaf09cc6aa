"""Images of any size, for a network that takes only some."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...core.tensors import mirrored

Denoiser = Callable[[Tensor, float | None], Tensor]
Size = tuple[int, int]

MULTIPLES = (1, 2, 4, 8, 16, 32, 64, 96, 128, 224, 256)
"""The larger ones also serve a network that has a least size, or windows of 3 or 7 pixels."""


class Padded:
    """Each size is mirrored out to the first multiple at which the denoiser works, which is mostly the size itself."""

    def __init__(self, denoiser: Denoiser) -> None:
        self.denoiser, self.sizes = denoiser, dict[Size, Size]()

    def __call__(self, x: Tensor, sigma: float | None) -> Tensor:
        size = (x.shape[-2], x.shape[-1])
        if size in self.sizes:
            return self._at(self.sizes[size], x, sigma)
        outcomes: list[Tensor | Exception] = []
        for padded in _candidates(size):
            try:
                outcomes.append(output := self._at(padded, x.clone(), sigma))
            except (MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:  # a network may refuse a size in any way
                outcomes.append(error.with_traceback(None) if outcomes else error)
                continue
            if not isinstance(output, Tensor) or output.shape == x.shape:
                self.sizes[size] = padded
                return output
        # The size was not the cause, so the caller gets what the denoiser made of the image itself.
        if isinstance(outcomes[0], Exception):
            raise outcomes[0]
        return outcomes[0]

    def _at(self, padded: Size, x: Tensor, sigma: float | None) -> Tensor:
        if padded == x.shape[-2:]:
            return self.denoiser(x, sigma)
        seen = _mirrored(_mirrored(x, -2, padded[0]), -1, padded[1])
        output = self.denoiser(seen, sigma)
        if isinstance(output, Tensor) and output.shape != seen.shape:
            raise ValueError("the denoiser changed the shape")
        return output[..., : x.shape[-2], : x.shape[-1]]


def _candidates(size: Size) -> list[Size]:
    rounded = [(size[0] + -size[0] % multiple, size[1] + -size[1] % multiple) for multiple in MULTIPLES]
    return list(dict.fromkeys([*rounded, *((max(sides), max(sides)) for sides in rounded)]))


def _mirrored(x: Tensor, axis: int, length: int) -> Tensor:
    """Repeating the border would draw its noise out into lines, and torch's own mirror reaches only one width."""
    return x.index_select(axis, mirrored(torch.arange(length, device=x.device), x.shape[axis]))
