"""The negative log-likelihood of photon counts, sum of Ax - y log Ax, made smooth near zero.

Its curvature y / (Ax)^2 has no bound, so no step would be safe. Below Ax = sqrt(floor y), where the
curvature reaches 1 / floor, each term goes on as its own second-order Taylor polynomial.

A background b adds to Ax. Counts that read noise has made negative are raised by the least shift that mends that,
and Ax with them: the shifted Poisson model of Snyder et al. 1993.
"""

import math

import torch
from torch import Tensor

from ...core.conditioning import conditioning_of
from ...core.errors import InputError
from ...core.fidelity import Blocks, Fidelity
from ...core.krylov import conjugate_gradients
from ...core.operator import Operator
from ...core.operator_tools import largest_eigenvalue
from ...core.structure import Curvature
from ...core.tensors import cast, dot, each, flat, norm, ratio

MID_GREY = 0.5
EVENNESS = 0.4
"""The share of the mean count in each measurement's variance, which keeps the dark parts from taking all the weight."""


def photon_counts(clean: Tensor, photons: float, background: float, seed: int) -> Tensor:
    """Counts with mean photons * clean + background, in the units of `clean`."""
    if clean.is_complex() or clean.min() < -0.2 * clean.max():
        raise InputError("photon counts need Ax >= 0, and this operator gives other values; use least_squares")
    # Rounded, so that float32 and float64 draw the same counts.
    mean = (photons * cast(clean, torch.float64, torch.device("cpu"))).clamp_min(0).add(background).round(decimals=2)
    return (torch.poisson(mean, torch.Generator().manual_seed(seed)) / photons).to(clean)


class Poisson(Fidelity):
    is_like_squares = True

    def __init__(self, operator: Operator, y: Tensor, floor: float, background: float = 0.0) -> None:
        super().__init__(operator, _counts(y))
        like = operator.A_adjoint(y[:1])
        self._lambda, self.conditioning = largest_eigenvalue(operator, like), conditioning_of(operator, like)
        self._typical = self.conditioning.typical if self.conditioning else self._lambda
        self._floor, self._seen = floor * math.sqrt(self._lambda), operator.measured(torch.ones_like(y[:1]))
        self._background = background * self._seen

    def with_data(self, y: Tensor) -> "Poisson":
        return super().with_data(_counts(y))

    @property
    def signal(self) -> Tensor:
        return self.y - self._background

    def value(self, blocks: Blocks) -> Tensor:
        counts, mean, below = self._split(blocks["x"])
        terms = mean - torch.xlogy(counts, mean) + (1 - ratio(counts, mean)) * below + below**2 / (2 * self._floor)
        return flat(terms).sum(1, dtype=torch.float64)

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        counts, mean, below = self._split(blocks["x"])
        return self.operator.A_adjoint(1 - ratio(counts, mean) + below / self._floor)

    def smoothness(self, block: str) -> float:
        return self._lambda / self._floor

    def structure(self) -> Curvature:
        return Curvature(1 / self._floor)

    def curvature(self, block: str) -> float:
        return math.sqrt(self._lambda) / MID_GREY * (self._typical / self._lambda)

    def mean_curvature(self) -> float:
        return self._typical / float(self._mean_count().mean())

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        """One step of Fisher scoring: least squares, with the variance that `guess` gives each measurement."""
        operator = self.operator
        expected = operator.A(guess)
        weights = gamma * self._precisions(expected)
        eased = None
        if self.conditioning:  # which starts from z, for the reason that `Conditioning.roughly` gives
            guess, expected, eased = z, operator.A(z), self.conditioning.preconditioner(1 / weights.mean(), z)
        gap = z - guess - operator.A_adjoint(weights * (expected - self.signal))
        steps = math.ceil(min(30, math.sqrt(1 + gamma * self.mean_curvature() / EVENNESS)))
        return guess + conjugate_gradients(
            lambda v: v + operator.A_adjoint(weights * operator.A(v)), gap, steps, 0 if eased else None, eased
        )

    def precisions(self, x: Tensor) -> Tensor:
        return self._precisions(self.operator.A(x))

    def _precisions(self, expected: Tensor) -> Tensor:
        return 1 / (expected + self._background + self._shift()).clamp_min(0).lerp(self._mean_count(), EVENNESS)

    def feasible(self, x: Tensor) -> Tensor:
        return x.clamp_min(0)

    def finished(self, x: Tensor) -> Tensor:
        """No negative light, and as many photons as were counted: a prior that smooths a peak also dims it."""
        return self._with_measured_total(x.clamp_min(self.least or 0))

    def start(self) -> Blocks:
        direct = self.operator.direct_inverse(self.signal)
        x = self.operator.A_adjoint(self.signal) if direct is None else direct
        return {"x": self._with_measured_total(x.clamp_min(0))}

    def _with_measured_total(self, x: Tensor) -> Tensor:
        ones = torch.ones_like(self.y)
        return x * each(ratio(dot(self.signal, ones), dot(self.operator.A(x), ones)).clamp_min(0), x)

    def _shift(self) -> Tensor:
        return each(-flat(self.y).amin(1).clamp_max(0), self.y) * self._seen

    def _mean_count(self) -> Tensor:
        mean = flat(self.y + self._shift()).sum(1) / self._seen.sum()
        return each(mean.where(mean > 0, self._floor), self.y)

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The counts, their mean raised to where the exact term holds, and how far below that it lies."""
        shift = self._shift()
        counts, expected = self.y + shift, self.operator.A(x) + self._background + shift
        mean = torch.maximum(expected, (self._floor * counts).sqrt())
        return counts, mean, expected - mean


def _counts(y: Tensor) -> Tensor:
    if y.is_complex():
        raise InputError("photon counts cannot be complex; use least_squares")
    # Read noise alone leaves the sum of a black image a few standard deviations from zero.
    if (flat(y).sum(1) < -5 * norm(y)).any():
        raise InputError("the photon counts are negative on average; subtract a smaller offset, or use least_squares")
    return y
