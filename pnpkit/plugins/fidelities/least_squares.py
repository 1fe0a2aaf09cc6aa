"""g(x) = |y - Ax|^2 / 2."""

from torch import Tensor

from ...core.operator_tools import data_prox, largest_eigenvalue
from ...core.protocols import Blocks, Fidelity, Operator
from ...core.tensors import norm


class LeastSquares(Fidelity):
    least_squares = True

    def __init__(self, operator: Operator, y: Tensor) -> None:
        super().__init__(operator, y)
        self._lambda = largest_eigenvalue(operator, operator.A_adjoint(y[:1]))

    def value(self, blocks: Blocks) -> Tensor:
        return norm(self.operator.A(blocks["x"]) - self.y) ** 2 / 2

    def gradient(self, blocks: Blocks, block: str) -> Tensor:
        return self.operator.A_adjoint(self.operator.A(blocks["x"]) - self.y)

    def prox(self, z: Tensor, gamma: float) -> Tensor:
        return data_prox(self.operator, z, self.y, gamma)

    def smoothness(self, block: str) -> float:
        return self._lambda

    def start(self) -> Blocks:
        return {"x": self.operator.A_adjoint(self.y) / self._lambda}
