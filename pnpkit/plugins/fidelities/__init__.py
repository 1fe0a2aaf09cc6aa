"""Configs of the built-in fidelities."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ...registry import BuildContext, FidelityConfig, hookimpl

if TYPE_CHECKING:
    from torch import Tensor

    from ...core.protocols import Fidelity, Operator


class LeastSquaresConfig(FidelityConfig):
    """|y - Ax|^2 / 2, for Gaussian noise."""

    type: Literal["least_squares"] = "least_squares"

    def build(self, ctx: BuildContext, operator: Operator, y: Tensor) -> Fidelity:
        from .least_squares import LeastSquares

        return LeastSquares(operator, y)


@hookimpl
def pnpkit_components() -> list[type[FidelityConfig]]:
    return [LeastSquaresConfig]
