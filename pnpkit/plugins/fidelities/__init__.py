"""Configs of the built-in fidelities."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from ...registry import ArrayRef, BuildContext, ComponentConfig, FidelityConfig, hookimpl
from ..certificates import FidelityProofs

if TYPE_CHECKING:
    from torch import Tensor

    from ...core.fidelity import Fidelity
    from ...core.operator import Operator


class LeastSquaresConfig(FidelityConfig):
    """|y - Ax|^2 / 2, for Gaussian noise."""

    type: Literal["least_squares"] = "least_squares"
    weights: ArrayRef | None = Field(
        None, description="The factor on each squared residual, such as 1 / variance. 0 leaves a measurement out."
    )

    def weighted(self, ctx: BuildContext, operator: Operator) -> Operator:
        from .weights import weighted

        return operator if self.weights is None else weighted(operator, self.weights, ctx)

    def build(self, ctx: BuildContext, operator: Operator, y: Tensor) -> Fidelity:
        from .least_squares import LeastSquares

        return LeastSquares(operator, y)


class PoissonConfig(FidelityConfig):
    """The negative log-likelihood of photon counts."""

    type: Literal["poisson"] = "poisson"
    photons: float = Field(100, gt=0, description="For simulation: the mean count where Ax is 1.")
    floor: float = Field(0.01, gt=0, le=1, description="The image value below which the term is smoothed.")
    background: float = Field(0, ge=0, description="The mean count of each measurement where the image is black.")
    default_solver = "pnpkit:pnp_admm"

    @property
    def per_input(self) -> bool:
        return self.background > 0

    @property
    def simulated_count(self) -> float:
        return 1 / self.photons

    def build(self, ctx: BuildContext, operator: Operator, y: Tensor) -> Fidelity:
        from .poisson import Poisson

        return Poisson(operator, y, self.floor, self.background * ctx.count)

    def simulate(self, clean: Tensor, seed: int) -> Tensor:
        from .poisson import photon_counts

        return photon_counts(clean, self.photons, self.background, seed)


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [LeastSquaresConfig, PoissonConfig, FidelityProofs]
