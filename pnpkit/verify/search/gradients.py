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
    # In units of `pace`, so that Adam's squared gradients stay in range whatever the data's units.
    start, gap = ((flat(part) / pace).requires_grad_() for part in (pair.x, pair.z - pair.x))
    groups = [{"params": [start], "lr": 1.0}, {"params": [gap], "lr": 1.5 * float(gap.detach().square().mean().sqrt())}]
    adam, found = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-18, maximize=True), pair
    slowing = torch.optim.lr_scheduler.LambdaLR(adam, lambda done: math.cos(math.pi / 2 * (done + 1) / (steps + 1)))
    for _ in range(steps):
        with torch.enable_grad():
            ends = unflat(pace * torch.cat([start, start + gap]), pair.x)
            (x, z), (at_x, at_z) = ends.chunk(2), stretch(ends).chunk(2)
            gradients = torch.autograd.grad((norm(at_x - at_z) / norm(x - z)).log(), (start, gap))
        found = best([found, stretch.pair(x.detach(), z.detach(), at_x.detach(), at_z.detach())])
        if not all(gradient.isfinite().all() for gradient in gradients):
            break
        start.grad, gap.grad = gradients
        adam.step()
        slowing.step()
    return found
