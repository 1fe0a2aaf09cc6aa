"""Total-variation denoising by the fast dual gradient projection of Beck and Teboulle 2009."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ...core.prior import Prior
from ...core.structure import Shrinkage
from ...core.tensors import each, norm

MAX_ITERATIONS = 5000


class TotalVariation(Prior):
    local = per_image = grey = True

    def __init__(self, weight: float, tol: float, iterations: int | None, entries: int) -> None:
        self.weight, self.tol, self.iterations, self._entries = weight, tol, iterations, entries

    def denoise(self, z: Tensor) -> Tensor:
        duals = _dual_iterates(z / self.weight)
        if self.iterations:
            return z + self.weight * _divergence(next(itertools.islice(duals, self.iterations - 1, None)))
        # Each image fades from one checkpoint to the next as its error estimate passes the tolerance.
        # A hard stop would make D jump, and an outer iteration could then not settle.
        allowed = self.tol * (norm(z) / self.weight).clamp_min(math.sqrt(z[0].numel()))
        result = previous = torch.zeros_like(z)
        unfinished, checkpoint = torch.ones_like(allowed), 4
        for count, dual in enumerate(duals, start=1):
            if count < checkpoint:
                continue
            current = _divergence(dual)
            result = result + each(unfinished, z) * (current - previous)
            unfinished = unfinished * (norm(current - previous) / allowed - 1).clamp(0, 1)
            if count >= MAX_ITERATIONS or not (unfinished > 0).any():
                break
            previous, checkpoint = current, math.ceil(1.4 * checkpoint)
        return z + self.weight * result

    def structure(self) -> Shrinkage:
        # R = -weight div p, with |p| <= 1 at each pixel and |div|^2 <= 8, however early the solve stops.
        return Shrinkage(self.weight * math.sqrt(8 * self._entries), exact_prox=False)


def _divergence(p: tuple[Tensor, Tensor]) -> Tensor:
    down, across = p
    result = down + across
    result[..., 1:, :].sub_(down[..., :-1, :])
    result[..., 1:].sub_(across[..., :-1])
    return result


def _dual_iterates(z: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Fields p with z + div p tending to the denoised image, for a weight of 1."""
    p = (torch.zeros_like(z), torch.zeros_like(z))
    down, across, t = torch.zeros_like(z), torch.zeros_like(z), 1.0
    while True:
        x = _divergence((down, across)).add_(z)
        down[..., :-1, :].add_(x[..., 1:, :] - x[..., :-1, :], alpha=1 / 8)
        across[..., :-1].add_(x[..., 1:] - x[..., :-1], alpha=1 / 8)
        shrink = (down * down).addcmul_(across, across).clamp_min_(1).rsqrt_()
        previous, p = p, (down * shrink, across * shrink)
        yield p
        t, earlier = (1 + math.sqrt(1 + 4 * t * t)) / 2, t
        down, across = (old.lerp(new, 1 + (earlier - 1) / t) for old, new in zip(previous, p, strict=True))
