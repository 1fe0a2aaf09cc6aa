"""g(x) = |y - Ax|^2 / 2."""

import math
import warnings

from torch import Tensor

from ...core.fidelity import Blocks, Fidelity
from ...core.krylov import conjugate_gradients
from ...core.operator import Operator
from ...core.operator_tools import data_prox, largest_eigenvalue, prox_defect
from ...core.structure import Curvature
from ...core.tensors import noise_like, norm


class LeastSquares(Fidelity):
    least_squares = gaussian = is_like_squares = True

    def __init__(self, operator: Operator, y: Tensor) -> None:
        super().__init__(operator, y)
        self._lambda = largest_eigenvalue(operator, operator.A_adjoint(y[:1]))
        self._closed_form: dict[float, bool] = {}

    def value(self, blocks: Blocks) -> Tensor:
        return norm(self.operator.A(blocks["x"]) - self.y) ** 2 / 2

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.operator.A_adjoint(self.operator.A(blocks["x"]) - self.y)

    def prox(self, z: Tensor, gamma: float) -> Tensor:
        return data_prox(self.operator, z, self.y, gamma, self._has_closed_form(z, gamma))

    def prox_from(self, guess: Tensor, z: Tensor, gamma: float) -> Tensor:
        if self._has_closed_form(z, gamma):
            return self.prox(z, gamma)
        gap = z - guess - gamma * self.gradient({"x": guess}, "x")
        # Conjugate gradients gain a fixed factor in the root of the condition number.
        steps = math.ceil(min(30, math.sqrt(1 + gamma * self._lambda)))
        return guess + conjugate_gradients(lambda v: v + gamma * self.operator.gram(v), gap, steps)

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

    def structure(self) -> Curvature:
        return Curvature(1.0)

    def start(self) -> Blocks:
        return {"x": self.operator.A_adjoint(self.y) / self._lambda}
