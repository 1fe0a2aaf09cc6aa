"""One zero-padded convolution and its activation, on (batch, height, width, channel) tensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, pad

from ..core.tensors import Constant
from . import winograd


def features(images: Tensor) -> Tensor:
    """Channels last. In memory too on a CPU; a GPU's float32 kernels are faster with them first."""
    return images.permute(0, 2, 3, 1).contiguous() if images.is_cpu else images.contiguous().permute(0, 2, 3, 1)


@dataclass(frozen=True)
class Activation:
    """An entrywise function whose slopes lie in [0, 1]."""

    name: Literal["identity", "relu", "leaky_relu", "elu", "tanh", "sigmoid"] = "identity"
    parameter: float = 0.0

    def write(self, x: Tensor, out: Tensor) -> None:
        match self.name:
            case "identity":
                out.copy_(x)
            case "relu":
                torch.clamp_min(x, 0, out=out)
            case "leaky_relu":
                torch.maximum(x, self.parameter * x, out=out)
            case "elu":
                out.copy_(torch.nn.functional.elu(x, self.parameter))
            case "tanh":
                torch.tanh(x, out=out)
            case "sigmoid":
                torch.sigmoid(x, out=out)

    def slope(self, output: Tensor) -> Tensor | None:
        """The derivative at the point that gave `output`; None for 1."""
        match self.name:
            case "identity":
                return None
            case "relu":
                return output.sign()
            case "leaky_relu":
                return output.new_full((), self.parameter).where(output <= 0, 1.0)
            case "elu":
                return torch.where(output > 0, 1.0, output + self.parameter)
            case "tanh":
                return 1 - output**2
            case "sigmoid":
                return output * (1 - output)


class Layer:
    """activation(weight * x + bias), for an (out, in, odd, odd) weight that keeps the image's size."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, activation: Activation | None = None):
        self._weight = Constant(weight.contiguous(memory_format=torch.channels_last))
        self._bias = None if bias is None else Constant(bias)
        self.weight = self._weight.value
        self.bias = None if self._bias is None else self._bias.value
        self.activation = activation or Activation()
        self._winograd_kernels: dict[torch.dtype, Tensor] = {}
        self.reach = (weight.shape[2] // 2, weight.shape[3] // 2)

    def then_affine(self, scale: Tensor, shift: Tensor) -> "Layer":
        """This layer, which has no activation yet, followed by scale * x + shift in each channel."""
        bias = shift if self.bias is None else scale * self.bias + shift
        return Layer(self.weight * scale.view(-1, 1, 1, 1), bias)

    def then_batch_norm(
        self, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
    ) -> "Layer":
        def exact(value: Tensor) -> Tensor:
            return value.detach().to("cpu", torch.float64)

        scale = (1 if weight is None else exact(weight)) / (exact(variance) + eps).sqrt()
        return self.then_affine(scale, (0 if bias is None else exact(bias)) - scale * exact(mean))

    def then(self, activation: Activation) -> "Layer":
        return Layer(self.weight, self.bias, activation)

    @cached_property
    def transposed(self) -> "Layer":
        return Layer(self.weight.transpose(0, 1).flip(2, 3))

    def forward(self, x: Tensor, storage: Tensor | None = None) -> Tensor:
        out = self._output(x, storage)
        for place, part in self._convolve(x, None if self._bias is None else self._bias.like(x)):
            self.activation.write(part, out[place])
        return out

    def linear(self, slope: Tensor | None, x: Tensor, storage: Tensor | None = None) -> Tensor:
        """slope * (weight * x): this layer's share of a Jacobian product."""
        out = self._output(x, storage)
        for place, part in self._convolve(x, None):
            if slope is None:
                out[place] = part
            else:
                torch.mul(part, slope[place], out=out[place])
        return out

    def _output(self, x: Tensor, storage: Tensor | None) -> Tensor:
        size = x[..., 0].numel() * len(self.weight)
        storage = x.new_empty(size) if storage is None else storage[:size]
        return storage.view(*x.shape[:3], -1) if x.is_cpu else features(storage.view(len(x), -1, *x.shape[1:3]))

    @cached_property
    def _channels_first(self) -> Constant:
        return Constant(self.weight.clone(memory_format=torch.contiguous_format))

    def _winograd_kernel(self, dtype: torch.dtype) -> Tensor:
        if dtype not in self._winograd_kernels:
            self._winograd_kernels[dtype] = winograd.transform_kernel(self.weight).to(dtype)
        return self._winograd_kernels[dtype]

    def _convolve(self, x: Tensor, bias: Tensor | None) -> Iterator[tuple[Any, Tensor]]:
        """The convolution in parts, each with its place in the output."""
        if winograd.pays_off(self.weight, x[0]):
            for index, image in enumerate(x):
                for rows, part in winograd.convolve(image, self._winograd_kernel(x.dtype), bias):
                    yield (index, rows), part
        elif 16 * len(self.weight) <= x.shape[-1]:
            yield ..., self._narrowing(x) if bias is None else self._narrowing(x) + bias
        elif x.device.type == "cpu" and 16 * x.shape[-1] <= len(self.weight):
            yield from self._widening(x, bias)
        else:
            weight = (self._weight if x.is_cpu else self._channels_first).like(x)
            yield ..., conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=self.reach).permute(0, 2, 3, 1)

    def _widening(self, x: Tensor, bias: Tensor | None) -> Iterator[tuple[Any, Tensor]]:
        """Few channels to many, where torch's kernel picks the other layout: one product for each strip."""
        weight, (down, across) = self._weight.like(x), self.reach
        padded = pad(x, (0, 0, across, across, down, down))
        patches = padded.unfold(1, weight.shape[2], 1).unfold(2, weight.shape[3], 1).permute(3, 4, 5, 0, 1, 2)
        rows = max(1, winograd.STRIP_PIXELS // (len(x) * x.shape[2]))
        for top in range(0, x.shape[1], rows):
            strip = patches[..., top : top + rows, :]
            mixed = linear(strip.flatten(3).flatten(0, 2).T, weight.flatten(1), bias)
            yield (slice(None), slice(top, top + rows)), mixed.view(*strip.shape[3:], -1)

    def _narrowing(self, x: Tensor) -> Tensor:
        """Many channels to few, where torch's kernel idles: mix the channels first, then add the shifts."""
        weight = self._weight.like(x)
        taps = weight.flip(2, 3).permute(0, 2, 3, 1).flatten(0, 2)
        mixed = taps @ x.flatten(1, 2).mT
        size, kernel = (x.shape[1], x.shape[2]), (weight.shape[2], weight.shape[3])
        return torch.nn.functional.fold(mixed, size, kernel, padding=self.reach).permute(0, 2, 3, 1)
