"""One driver loop, its acceleration, and one file per algorithm. Here, the algorithms' configs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from ..registry import AutoOrPositive, BuildContext, SolverConfig, hookimpl

if TYPE_CHECKING:
    from ..core.protocols import Solver


class PnpPgmConfig(SolverConfig):
    """Plug-and-play proximal gradient: x <- D(x - step grad g(x)). The automatic step is 1 / lambda."""

    type: Literal["pnp_pgm"] = "pnp_pgm"

    def build(self, ctx: BuildContext) -> Solver:
        from .pnp_pgm import PnpPgm

        return PnpPgm(self.step)


class SdRedConfig(SolverConfig):
    """Steepest-descent RED: x <- x - step (grad g(x) + tau R(x)). The automatic step is 1 / (lambda + 2 tau)."""

    type: Literal["sd_red"] = "sd_red"
    tau: AutoOrPositive = Field("auto", description="The weight of the prior. auto is lambda.")

    def build(self, ctx: BuildContext) -> Solver:
        from .sd_red import SdRed

        return SdRed(self.step, self.tau)


@hookimpl
def pnpkit_components() -> list[type[SolverConfig]]:
    return [PnpPgmConfig, SdRedConfig]
