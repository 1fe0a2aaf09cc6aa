"""The fast convolution inside a module that is not a plain chain, such as a U-Net."""

from functools import cached_property

from torch import Tensor, nn

from . import winograd
from .chain import ConvChain
from .layer import Layer

MAX_CHANNELS = 256
"""A transformed kernel is seven times the size of the original, which beyond this costs too much memory."""


def speed_up(module: nn.Module) -> nn.Module:
    """Changes `module`, which must therefore be a private, frozen copy."""
    for part in module.modules():
        if type(part) is nn.Conv2d and max(part.weight.shape) <= MAX_CHANNELS:
            plain = (part.stride, part.dilation, part.groups, part.padding_mode) == ((1, 1), (1, 1), 1, "zeros")
            if plain and part.padding in ("same", (1, 1)):
                vars(part)["_conv_forward"] = _FastForward(part)
    return module


class _FastForward:
    def __init__(self, convolution: nn.Conv2d) -> None:
        self.convolution = convolution
        self.identity = self._identity(convolution.weight, convolution.bias)

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        unchanged = self._identity(weight, bias) == self.identity
        if (
            unchanged
            and x.ndim == 4
            and x.dtype == weight.dtype
            and min(weight.shape[:2]) >= 48
            and winograd.pays_off(weight, x[0].permute(1, 2, 0))
        ):
            return self._chain(x)
        return nn.Conv2d._conv_forward(self.convolution, x, weight, bias)

    @cached_property
    def _chain(self) -> ConvChain:
        return ConvChain([Layer(self.convolution.weight, self.convolution.bias)])

    @staticmethod
    def _identity(*tensors: Tensor | None) -> list[tuple[int, int]]:
        """A hook may swap or edit a weight between calls."""
        return [(tensor.data_ptr(), tensor._version) for tensor in tensors if tensor is not None]
