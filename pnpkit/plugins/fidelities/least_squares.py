"""g(x) = |y - Ax|^2 / 2."""

import math
import warnings

from torch import Tensor

from ...core.conditioning import conditioning_of
from ...core.fidelity import Blocks, Fidelity
from ...core.krylov import conjugate_gradients
from ...core.operator import Operator
from ...core.operator_tools import data_prox, largest_eigenvalue, prox_defect
from ...core.shortcuts import shortcuts_of
from ...core.structure import Curvature
from ...core.tensors import noise_like, norm

START_RIDGE, START_STEPS = 0.03, 6
"""Of the first estimate for an ill-conditioned operator. The ridge is a share of the typical eigenvalue."""


class LeastSquares(Fidelity):
    least_squares = gaussian = is_like_squares = True

    def __init__(self, operator: Operator, y: Tensor) -> None:
        super().__init__(operator, y)
        like = operator.A_adjoint(y[:1])
        self._lambda, self.conditioning = largest_eigenvalue(operator, like), conditioning_of(operator, like)
        self._closed_form: dict[float, bool] = {}

    def value(self, blocks: Blocks) -> Tensor:
        return norm(self.operator.A(blocks["x"]) - self.y) ** 2 / 2

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.operator.A_adjoint(self.operator.A(blocks["x"]) - self.y)

    def prox(self, z: Tensor, gamma: float) -> Tensor:
        eased = self.conditioning.preconditioner(1 / gamma, z) if self.conditioning else None
        return data_prox(self.operator, z, self.y, gamma, self._has_closed_form(z, gamma), eased)

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        if self._has_closed_form(z, gamma):
            return self.prox(z, gamma)
        if self.conditioning:
            return self.conditioning.rough_prox(self.y, guess, z, gamma)
        if (near := shortcuts_of(self.operator).near_prox(guess, z, self.y, gamma)) is not None:
            return near
        return self._descended(guess, z, gamma, gamma)

    def prox_each(self, guess: Tensor | None, z: Tensor, gammas: Tensor, longest: float) -> Tensor | None:
        """`prox`, or `prox_from` a guess, with a step for each image. None where they must go one at a time."""
        operator, quick = self.operator, shortcuts_of(self.operator)
        if self._has_closed_form(z, longest):
            return operator.prox(z, self.y, gammas) if quick.takes_steps else None  # type: ignore[arg-type]
        if guess is None or self.conditioning:
            return None
        near = quick.near_prox(guess, z, self.y, gammas)
        return self._descended(guess, z, gammas, longest) if near is None else near

    def _descended(self, guess: Tensor, z: Tensor, gamma: float | Tensor, longest: float) -> Tensor:
        gap = z - guess - gamma * self.gradient({"x": guess}, "x")
        # Conjugate gradients gain a fixed factor in the root of the condition number.
        steps = math.ceil(min(30, math.sqrt(1 + longest * self._lambda)))
        budgets = (1 + gamma.flatten() * self._lambda).sqrt() if isinstance(gamma, Tensor) else None
        return guess + conjugate_gradients(lambda v: v + gamma * self.operator.gram(v), gap, steps, budgets=budgets)

    def _has_closed_form(self, z: Tensor, gamma: float) -> bool:
        if gamma not in self._closed_form:
            self._closed_form[gamma] = self._closed_form_is_right(z[:1], gamma)
        return self._closed_form[gamma]

    def _closed_form_is_right(self, like: Tensor, gamma: float) -> bool:
        y = self.operator.A(noise_like(like, seed=1))
        defect = prox_defect(self.operator, noise_like(like, seed=0), y, gamma, self._lambda)
        if defect is not None and not defect <= 1e-5:
            warnings.warn("the operator's own prox is wrong, so conjugate gradients stand in for it", stacklevel=1)
        return defect is not None and defect <= 1e-5

    def smoothness(self, block: str) -> float:
        return self._lambda

    def curvature(self, block: str) -> float:
        return self.conditioning.typical if self.conditioning else self.smoothness(block)

    def structure(self) -> Curvature:
        return Curvature(1.0)

    def start(self) -> Blocks:
        if (x := self.operator.direct_inverse(self.y)) is not None:
            return {"x": x}
        back = self.operator.A_adjoint(self.y)
        if not self.conditioning:
            return {"x": back / self._lambda}
        return {"x": self.conditioning.roughly(self.y, 0 * back, START_RIDGE * self.conditioning.typical, START_STEPS)}
