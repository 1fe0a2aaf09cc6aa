"""Autograd for a linear map that comes with its transpose."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class LinearMap(torch.autograd.Function):
    """Differentiating a product with J' gives one with J, so double backward costs one pass."""

    @staticmethod
    def forward(ctx: Any, v: Tensor, apply: Callable[[Tensor], Tensor], transposed: Any) -> Tensor:
        ctx.maps = (transposed, apply)
        return apply(v)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return LinearMap.apply(gradient, *ctx.maps), None, None
