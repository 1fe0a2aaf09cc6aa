"""The fast convolution inside a module that is not a plain chain, such as a U-Net."""

from functools import cached_property

import torch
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
            if plain and part.padding in ("same", (1, 1)) and "forward" not in vars(part):
                vars(part)["forward"] = _FastForward(part)
    return module


class _FastForward:
    def __init__(self, convolution: nn.Conv2d) -> None:
        self.convolution = convolution

    def __call__(self, input: Tensor) -> Tensor:
        weight = self.convolution.weight
        if (
            input.ndim == 4
            and input.dtype == weight.dtype
            and min(weight.shape[:2]) >= 48
            # With the channels in the place of a batch, AVX-512 declines: there the copies would eat the gain.
            and winograd.pays_off(weight, input[0].permute(1, 2, 0))
            and self._is_unchanged()
        ):
            return self._chain(input)
        return nn.Conv2d.forward(self.convolution, input)

    @cached_property
    def _chain(self) -> ConvChain:
        weight, bias = self.convolution.weight, self.convolution.bias
        with torch.inference_mode(False):
            return ConvChain([Layer(weight.detach().clone(), None if bias is None else bias.clone())])

    def _is_unchanged(self) -> bool:
        """A hook may swap or edit a weight between calls."""
        (layer,), weight, bias = self._chain.layers, self.convolution.weight, self.convolution.bias
        if bias is None or layer.bias is None:
            return bias is layer.bias and torch.equal(weight, layer.weight)
        return torch.equal(weight, layer.weight) and torch.equal(bias, layer.bias)
