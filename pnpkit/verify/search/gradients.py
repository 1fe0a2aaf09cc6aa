"""Searches that use the prior's gradients. They only propose: a wrong gradient gives a poor pair."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ...core.krylov import lanczos
from ...core.tensors import flat, norm, unflat
from .pairs import Pair, Stretch, best


def jacobian_norm(
    function: Callable[[Tensor], Tensor], x: Tensor, start: Tensor, steps: int = 40, tol: float = 8e-4
) -> tuple[Tensor, Tensor]:
    """The Jacobian's largest singular value at each image of x, and its right vector. Linearises once."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        output = function(x)
        cotangent = torch.zeros_like(output, requires_grad=True)
        (pulled,) = torch.autograd.grad(output, x, cotangent, create_graph=True)

    def gram(v: Tensor) -> Tensor:
        (pushed,) = torch.autograd.grad(pulled, cotangent, v, retain_graph=True)
        return torch.autograd.grad(output, x, pushed, retain_graph=True)[0]

    square, direction = lanczos(gram, start, steps, tol)
    return square.clamp_min(0).sqrt(), direction


def ascend(stretch: Stretch, pair: Pair, steps: int, pace: float) -> Pair:
    """Adam (Kingma and Ba 2015) on the log of the ratio, moving x by about `pace` a step. The best pair met."""
    rows = torch.cat([flat(pair.x), flat(pair.z - pair.x)])
    rates = rows.new_tensor([[pace], [1.5 * float(rows[1].square().mean().sqrt())]])
    mean, square, found = torch.zeros_like(rows), torch.zeros_like(rows), pair
    for step in range(1, steps + 1):
        with torch.enable_grad():
            ends = unflat(rows.requires_grad_().cumsum(0), pair.x)
            (x, z), (at_x, at_z) = ends.chunk(2), stretch(ends).chunk(2)
            (gradient,) = torch.autograd.grad((norm(at_x - at_z) / norm(x - z)).log(), rows)
        found = best([found, stretch.pair(x.detach(), z.detach(), at_x.detach(), at_z.detach())])
        if not gradient.isfinite().all():
            break
        gradient = gradient * pace  # free of the data's units, so that its square stays in range
        mean, square = mean.lerp(gradient, 0.1), square.lerp(gradient**2, 0.01)
        direction = mean / (1 - 0.9**step) / ((square / (1 - 0.99**step)).sqrt() + 1e-18)
        rows = rows.detach() + math.cos(math.pi / 2 * step / (steps + 1)) * rates * direction
    return found
