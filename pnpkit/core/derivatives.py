"""Products with a transposed Jacobian."""

from typing import Any

import torch
from torch import Tensor

from .tensors import flat


def pulled_back(output: Tensor, x: Tensor, cotangent: Tensor, **options: Any) -> Tensor:
    """J' cotangent, where J is the Jacobian of `output` in x. `options` are those of `torch.autograd.grad`.

    It differentiates an inner product, since torch takes a third of a second to import sympy when handed a cotangent.
    """
    with torch.enable_grad():
        return torch.autograd.grad((flat(output) * flat(cotangent)).sum(), x, **options)[0]
