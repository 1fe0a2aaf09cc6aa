"""What the networks share. Features are (height, width, batch, channel), the layout of the fast convolution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

Denoiser = Callable[[Tensor, Tensor], Tensor]
"""From (batch, 1, height, width) images and the noise level of each, to images."""


class Network(nn.Module, ABC):
    reach: int
    """How far an output pixel looks."""
    period = 1
    """The least shift that the map commutes with."""

    @abstractmethod
    def denoiser(self) -> Denoiser:
        """The map of the present weights. What depends on them alone is computed once, for any number of calls."""

    def stored(self) -> dict[str, Tensor]:
        """The tensors of the finished weights."""
        return self.state_dict()

    def load_stored(self, tensors: dict[str, Tensor]) -> None:
        self.load_state_dict(tensors)


def random_weight(*shape: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * (gain / math.sqrt(math.prod(shape[1:]))))


def replicated(x: Tensor, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
    """With its edges repeated so often on each side. On a GPU the gradient of torch's own padding is not repeatable."""
    for axis, (before, after) in ((2, rows), (3, columns)):
        x = torch.cat([x.narrow(axis, 0, 1)] * before + [x] + [x.narrow(axis, -1, 1)] * after, axis)
    return x
