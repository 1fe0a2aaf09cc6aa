"""One convolution with its bias and its activation, on (height, width, batch, channel) features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from .convolution import Convolution, swapped


def features(images: Tensor) -> Tensor:
    """In memory, channels are last on a CPU. A GPU's float32 kernels are faster with them first."""
    if images.is_cpu:
        return images.permute(0, 2, 3, 1).contiguous().permute(1, 2, 0, 3)
    return swapped(images.contiguous())


def batch_norm_map(
    mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor]:
    """The scale and the shift that a batch norm in eval mode gives each channel."""
    scale = (1 if weight is None else weight) / (variance + eps).sqrt()
    return scale, (0 if bias is None else bias) - scale * mean


def then_affine(weight: Tensor, bias: Tensor | None, scale: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and the bias of a convolution that is followed by scale * x + shift in each channel."""
    return weight * scale.view(-1, 1, 1, 1), shift if bias is None else scale * bias + shift


@dataclass(frozen=True)
class Activation:
    """An entrywise function whose slopes lie in [0, 1]."""

    name: Literal["identity", "relu", "leaky_relu", "elu", "tanh", "sigmoid"] = "identity"
    parameter: float = 0.0

    def __call__(self, x: Tensor) -> Tensor:
        match self.name:
            case "identity":
                return x
            case "leaky_relu" | "elu":
                return getattr(torch.nn.functional, self.name)(x, self.parameter)
            case _:
                return getattr(torch, self.name)(x)

    def write(self, x: Tensor, out: Tensor) -> None:
        """With no temporary, where torch allows that."""
        match self.name:
            case "relu":
                torch.clamp_min(x, 0, out=out)
            case "tanh" | "sigmoid":
                getattr(torch, self.name)(x, out=out)
            case _:
                out.copy_(self(x))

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
    """activation(weight * x + bias). It `learns` if its weight is being trained, and else holds its weight fixed."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, activation: Activation | None = None):
        self.learns = weight.requires_grad and torch.is_grad_enabled()
        self.weight = weight if self.learns else weight.detach()
        self.bias = bias if self.learns or bias is None else bias.detach()
        self.activation = activation or Activation()
        self._convolution = Convolution(self.weight, whole_batch=self.learns)
        self._biases: dict[tuple[torch.device, torch.dtype], Tensor] = {}
        self.reach = self._convolution.reach

    @cached_property
    def transposed(self) -> "Layer":
        return Layer(self.weight.transpose(0, 1).flip(2, 3))

    def forward(self, x: Tensor, storage: Tensor | None = None) -> Tensor:
        if self.learns:
            return self.activation(self._convolution(x, self.bias))
        if self.bias is not None and (x.device, x.dtype) not in self._biases:
            self._biases[x.device, x.dtype] = self.bias.to(x)
        bias = self._biases.get((x.device, x.dtype))
        if self.activation.name == "relu" and (out := self._convolution.rectified(x, bias)) is not None:
            return out
        out = self._output(x, storage)
        for place, part in self._convolution.parts(x, bias):
            self.activation.write(part, out[place])
        return out

    def linear(self, slope: Tensor | None, x: Tensor, storage: Tensor | None = None) -> Tensor:
        """slope * (weight * x): this layer's share of a Jacobian product."""
        out = self._output(x, storage)
        for place, part in self._convolution.parts(x, None):
            if slope is None:
                out[place] = part
            else:
                torch.mul(part, slope[place], out=out[place])
        return out

    def _output(self, x: Tensor, storage: Tensor | None) -> Tensor:
        (height, width, count, _), size = x.shape, x[..., 0].numel() * len(self.weight)
        storage = x.new_empty(size) if storage is None else storage[:size]
        if x.is_cpu:
            return storage.view(count, height, width, -1).permute(1, 2, 0, 3)
        return swapped(storage.view(count, -1, height, width))
