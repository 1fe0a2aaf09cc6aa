"""pnpkit's operators and priors, for deepinv's own solvers."""

from typing import Any

from deepinv.models import Denoiser
from deepinv.physics import LinearPhysics
from torch import Tensor

from ...core.operator import Operator
from ...core.operator_tools import data_prox
from ...core.prior import Prior
from ...core.problem import apply_prior


class ExportedPhysics(LinearPhysics):
    def __init__(self, operator: Operator) -> None:
        super().__init__(A=lambda x, **_: operator.A(x), A_adjoint=lambda y, **_: operator.A_adjoint(y))
        self.operator = operator

    def prox_l2(self, z: Tensor, y: Tensor, gamma: float, **_: Any) -> Tensor:
        return data_prox(self.operator, z, y, float(gamma))


class ExportedDenoiser(Denoiser):
    """A prior is a fixed map, so the noise level that deepinv passes is ignored."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self._apply_prior = lambda x: apply_prior(prior, x)

    def forward(self, x: Tensor, sigma: Any = None, **_: Any) -> Tensor:
        return self._apply_prior(x)
