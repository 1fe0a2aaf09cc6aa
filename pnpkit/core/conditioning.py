"""What the defaults and the proximal step need to know of an operator whose eigenvalues span decades.

Projections and spokes measure the lowest frequencies hundreds of times over. lambda is the gain of those alone, and
says nothing of how well the detail is measured.
"""

import math

import torch
from torch import Tensor

from .composition import Chain, Weighted
from .krylov import Map, conjugate_gradients, spectral_measures
from .operator import Operator
from .space import ImageSpace
from .tensors import Constant, middle_point, noise_like

QUADRATURE = 12
"""The Lanczos steps that find the typical eigenvalue."""
LEAST_GAIN, MOST_DENSITY = 0.4, 2.0
"""Multiples of the typical eigenvalue: no frequency is lifted as if it had less, and no sample counts for more."""
COMPENSATED_STEPS = 3
RELAXATION = 1.5
"""It halves the iterations that a schedule needs. Eckstein and Bertsekas 1992."""


class Conditioning:
    def __init__(self, operator: Operator, like: Tensor) -> None:
        self.operator = operator
        self.typical = _typical_eigenvalue(operator, like[:1])
        """That of a flat spectrum with the same trace and the same effective rank (Roy and Vetterli 2007)."""
        self.gains = Constant(_gains(operator, like[:1]).clamp_min(LEAST_GAIN * self.typical))
        """Those of A'A at each frequency."""
        self.field = Constant(_field_of_view(operator, like[:1]))
        """False outside the pixels that are measured, as beyond a circle or cropped coil maps. The image is 0 there."""
        self.compensated = None
        """The operator with less weight on crowded samples, where their density is known."""
        if (density := operator.sample_density()) is not None:
            self.compensated = Weighted(operator, (MOST_DENSITY * self.typical / density).clamp_max(1))
        self._back: tuple[Tensor, Tensor] | None = None

    def preconditioner(self, ridge: float | Tensor, like: Tensor) -> Map:
        """Nearly the inverse of A'A + ridge, which may differ from one frequency to the next."""
        response = 1 / (self.gains.like(like) + ridge)
        field, outside = self.field.like(like), response.mean()
        return lambda x: filtered(x * field, response).where(field, outside * x)

    def roughly(self, y: Tensor, anchor: Tensor, ridge: float | Tensor, steps: int, x: Tensor | None = None) -> Tensor:
        """A few steps towards the minimum of |Ax - y|^2 + ridge |x - anchor|^2, from `x` or else from the anchor.

        From the anchor, what the steps have not reached stays as it is there. Where the density of the samples is
        known, the crowded ones count for less, which needs no filter that could move what is not measured.
        """

        def damped(v: Tensor) -> Tensor:
            field = self.field.like(v)
            return field * filtered(field * v, ridge) if isinstance(ridge, Tensor) else ridge * v

        operator = self.compensated or self.operator
        if self._back is None or self._back[0] is not y:
            self._back = y, operator.A_adjoint(self.compensated.root.like(y) * y if self.compensated else y)
        first = anchor if x is None else x
        gap = self._back[1] - operator.gram(first) + damped(anchor - first)
        eased = None if self.compensated else self.preconditioner(ridge, first)
        return first + conjugate_gradients(lambda v: operator.gram(v) + damped(v), gap, steps, 0, eased)

    def rough_prox(self, y: Tensor, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        """A few steps from z stand in for the prox. Going past it from `guess` is the over-relaxation of ADMM."""
        steps = min(10, max(4, math.ceil(math.sqrt(gamma * self.typical) / 2)))
        near = self.roughly(y, z, 1 / gamma, COMPENSATED_STEPS if self.compensated else steps)
        return guess.lerp(near, RELAXATION)

    def evened(self) -> Operator:
        """The operator after a filter that brings every gain above the typical one down to it."""
        return Chain([_Filter((self.typical / self.gains.value).clamp_max(1).sqrt()), self.operator])


def conditioning_of(operator: Operator, like: Tensor) -> Conditioning | None:
    return Conditioning(operator, like) if operator.is_ill_conditioned else None


def filtered(x: Tensor, response: Tensor) -> Tensor:
    """`response` is real, on the FFT's grid of the last axes."""
    dims = tuple(range(-response.ndim, 0))
    result = torch.fft.ifftn(torch.fft.fftn(x, dim=dims) * response, dim=dims)
    return result if x.is_complex() else result.real


class _Filter(Operator):
    def __init__(self, response: Tensor) -> None:
        self.response = Constant(response)

    def A(self, x: Tensor) -> Tensor:
        return filtered(x, self.response.like(x))

    def A_adjoint(self, y: Tensor) -> Tensor:
        return self.A(y)


@torch.no_grad()
def _typical_eigenvalue(operator: Operator, like: Tensor) -> float:
    """The geometric mean of the eigenvalues, each weighted by itself."""
    probes = noise_like(like.expand(math.ceil(4096 / like.numel()), *like.shape[1:]), seed=0).sgn()
    nodes, weights = next(spectral_measures(operator.gram, probes, range(QUADRATURE, QUADRATURE + 1)))
    return math.exp(torch.xlogy(weights * nodes, nodes).sum() / (weights * nodes).sum())


@torch.no_grad()
def _gains(operator: Operator, like: Tensor) -> Tensor:
    """The spectrum of the response to a point, under the triangular window of T. Chan's circulant (1988)."""
    space, response = ImageSpace.of(like), torch.fft.ifftshift(operator.gram(middle_point(like))[0].mean(0))
    for axis, side in enumerate(space.sides):
        window = 1 - 2 * torch.fft.fftfreq(side, device=space.device).abs()
        response = response * window.view(-1, *[1] * (len(space.sides) - axis - 1))
    return torch.fft.fftn(response).real.abs()


@torch.no_grad()
def _field_of_view(operator: Operator, like: Tensor) -> Tensor:
    """The pixels that have a measured one on both sides, along some axis."""
    is_seen, field = operator.gram(noise_like(like, seed=1)) != 0, torch.zeros_like(like, dtype=torch.bool)
    for axis in ImageSpace.of(like).dims:
        field |= (is_seen.cumsum(axis) > 0) & (is_seen.flip(axis).cumsum(axis).flip(axis) > 0)
    return field
