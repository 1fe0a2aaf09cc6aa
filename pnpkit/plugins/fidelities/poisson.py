"""The negative log-likelihood of photon counts, sum of Ax - y log Ax, made smooth near zero.

Its curvature y / (Ax)^2 has no bound, so no step would be safe. Below Ax = sqrt(floor y), where the
curvature reaches 1 / floor, each term goes on as its own second-order Taylor polynomial.
"""

import math

import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.fidelity import Blocks, Fidelity
from ...core.operator import Operator
from ...core.operator_tools import largest_eigenvalue
from ...core.tensors import cast, dot, each, flat, ratio

MID_GREY = 0.5


def photon_counts(clean: Tensor, photons: float, seed: int) -> Tensor:
    """Counts with mean photons * clean, in the units of `clean`."""
    if clean.is_complex() or clean.min() < -0.2 * clean.max():
        raise InputError("photon counts need Ax >= 0, and this operator gives other values; use least_squares")
    # Rounded, so that float32 and float64 draw the same counts.
    mean = (photons * cast(clean, torch.float64, torch.device("cpu"))).clamp_min(0).round(decimals=2)
    return (torch.poisson(mean, torch.Generator().manual_seed(seed)) / photons).to(clean)


class Poisson(Fidelity):
    def __init__(self, operator: Operator, y: Tensor, floor: float) -> None:
        super().__init__(operator, _counts(y))
        self._lambda = largest_eigenvalue(operator, operator.A_adjoint(y[:1]))
        self._floor = floor * math.sqrt(self._lambda)

    def with_data(self, y: Tensor) -> "Poisson":
        return super().with_data(_counts(y))

    def value(self, blocks: Blocks) -> Tensor:
        mean, below = self._split(blocks)
        terms = mean - torch.xlogy(self.y, mean) + (1 - ratio(self.y, mean)) * below + below**2 / (2 * self._floor)
        return flat(terms).sum(1, dtype=torch.float64)

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        mean, below = self._split(blocks)
        return self.operator.A_adjoint(1 - ratio(self.y, mean) + below / self._floor)

    def smoothness(self, block: str) -> float:
        return self._lambda / self._floor

    def curvature(self, block: str) -> float:
        return math.sqrt(self._lambda) / MID_GREY

    def start(self) -> Blocks:
        """A'y, scaled to the measured number of photons."""
        x, ones = self.operator.A_adjoint(self.y), torch.ones_like(self.y)
        return {"x": x * each(ratio(dot(self.y, ones), dot(self.operator.A(x), ones)), x)}

    def _split(self, blocks: Blocks) -> tuple[Tensor, Tensor]:
        """Ax raised to where the exact term holds, and how far below that it lies."""
        measured = self.operator.A(blocks["x"])
        mean = torch.maximum(measured, (self._floor * self.y).sqrt())
        return mean, measured - mean


def _counts(y: Tensor) -> Tensor:
    if y.is_complex() or y.min() < 0:
        raise InputError("photon counts cannot be negative or complex; remove data.noise, or use least_squares")
    return y
