"""A sequence of convolution layers, evaluated fast, in tiles where large, and differentiable in its input."""

import itertools
import threading
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from .convolution import swapped
from .cuda_graphs import CudaGraphed
from .layer import Layer, features
from .linear_map import LinearMap
from .tiles import in_tiles

MAX_KEPT_BYTES = 160 << 20


class ConvChain:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = tuple(layers)
        self.channels = layers[0].weight.shape[1]
        self.reach = tuple(sum(layer.reach[axis] for layer in layers) for axis in (0, 1))
        self._forward = CudaGraphed(partial(_run, self.layers, [layer.forward for layer in layers]))

    def __call__(self, x: Tensor) -> Tensor:
        if self.layers[0].learns:
            return swapped(reduce(lambda hidden, layer: layer.forward(hidden), self.layers, swapped(x)))
        if torch.is_grad_enabled() and x.requires_grad:
            return _Differentiable.apply(x, self)
        return in_tiles(self._forward, x, len(self.layers[-1].weight), self.reach)

    def linearise(self, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """The output at x, and products with the Jacobian there and with its transpose."""
        hidden, slopes = features(x), []
        for layer in self.layers:
            hidden = layer.forward(hidden)
            slopes.append(layer.activation.slope(hidden))

        def product(layers: Sequence[Layer], gates: Sequence[Tensor | None]) -> Callable[[Tensor], Tensor]:
            steps = [partial(layer.linear, gate) for layer, gate in zip(layers, gates, strict=True)]
            return CudaGraphed(lambda v: _run(layers, steps, v).clone(memory_format=torch.contiguous_format))

        pull = product([layer.transposed for layer in self.layers[::-1]], [*slopes[-2::-1], None])

        def transposed(v: Tensor) -> Tensor:
            return pull(v if slopes[-1] is None else v * swapped(slopes[-1]))

        return swapped(hidden).contiguous(), product(self.layers, slopes), transposed


def _run(layers: Sequence[Layer], steps: Sequence[Callable[..., Tensor]], x: Tensor) -> Tensor:
    """Two buffers take turns, since fresh memory for each layer costs more than its arithmetic."""
    widest = max(max(layer.weight.shape[:2]) for layer in layers)
    buffers = _scratch(x, 2 * x[:, 0].numel() * widest).chunk(2)
    hidden = features(x)
    for step, storage in zip(steps, itertools.cycle(buffers)):
        hidden = step(hidden, storage)
    return swapped(hidden)


_kept = threading.local()


def _scratch(like: Tensor, size: int) -> Tensor:
    """Memory that is kept between calls on a CPU, where new pages are slow. Its content is copied out at once."""
    if like.device.type != "cpu" or size * like.element_size() > MAX_KEPT_BYTES:
        return like.new_empty(size)
    if len(getattr(_kept, "memory", ())) < size * like.element_size():
        with torch.inference_mode(False):
            _kept.memory = torch.empty(size * like.element_size(), dtype=torch.uint8)
    return _kept.memory[: size * like.element_size()].view(like.dtype)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, chain: ConvChain) -> Tensor:
        output, ctx.jacobian, ctx.transposed = chain.linearise(x)
        return output.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return LinearMap.apply(gradient, ctx.transposed, ctx.jacobian), None
