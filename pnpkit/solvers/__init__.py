"""One driver loop, its acceleration, and one file per algorithm. Here, the algorithms' configs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from ..registry import AutoOrPositive, BuildContext, CertificateConfig, ComponentConfig, SolverConfig, hookimpl

if TYPE_CHECKING:
    from ..core.rules import Rule
    from ..core.solver import Solver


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


class PnpAdmmConfig(SolverConfig):
    """Plug-and-play ADMM, which has the fixed points of pnp_pgm at the same step, and takes any step."""

    type: Literal["pnp_admm"] = "pnp_admm"
    step: AutoOrPositive | None = Field(  # type: ignore[assignment]
        None, description="The step size. Default: that of the schedule, where the prior's sigma is auto; else auto."
    )

    @property
    def leaves_step_to_schedule(self) -> bool:
        return self.step is None

    def build(self, ctx: BuildContext) -> Solver:
        from .pnp_admm import PnpAdmm

        return PnpAdmm(self.step or "auto")


class PnpHqsConfig(SolverConfig):
    """Plug-and-play half-quadratic splitting: x <- D(prox(x)). Its fixed points differ from the other solvers'."""

    type: Literal["pnp_hqs"] = "pnp_hqs"

    def build(self, ctx: BuildContext) -> Solver:
        from .pnp_hqs import PnpHqs

        return PnpHqs(self.step)


class DescentConfig(SolverConfig):
    """Lowers F = step g + E to a stationary point, for a prior with an energy E. That point also solves RED."""

    type: Literal["descent"] = "descent"
    step: AutoOrPositive | None = Field(  # type: ignore[assignment]
        None, description="The weight of the data in F. Default: the schedule's, where the prior's sigma is auto."
    )
    tol: float = Field(
        1e-4, ge=0, description="Stop when |grad F(x)| / |x| is at most this, times min(1, step lambda)."
    )
    acceleration: Literal["auto", "none"] = Field(
        "auto", description="With none, it takes only proximal gradient steps."
    )

    @property
    def leaves_step_to_schedule(self) -> bool:
        return self.step is None

    def build(self, ctx: BuildContext) -> Solver:
        from .descent import Descent

        return Descent(self.step or "auto", proposes=self.acceleration == "auto")


def _step_or_steps(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f'expected "auto", a number above 0, or one of those for each block, not {value!r}') from None


class BcPnpConfig(SolverConfig):
    """Block-coordinate PnP: each block, such as the image and the kernel, takes a step and meets its prior."""

    type: Literal["bc_pnp"] = "bc_pnp"
    step: Annotated[AutoOrPositive | dict[str, AutoOrPositive], WrapValidator(_step_or_steps)] = Field(  # type: ignore[assignment]
        "auto", description="One step, or one for each block by name. auto is 1 / L, for the block's present L."
    )
    order: Literal["sequential", "random"] = Field(
        "sequential", description="The order of the blocks. A random one is drawn from the spec's seed."
    )
    hold: list[str] = Field([], description="Blocks that stay at their start.")
    form: Literal["auto", "plain"] = Field(
        "auto", description="plain is the paper's x_i <- D_i(x_i - step grad_i g(x)), under which an operator drifts."
    )

    def build(self, ctx: BuildContext) -> Solver:
        from .bc_pnp import BcPnp

        return BcPnp(self.step, self.order == "random", self.hold, ctx.seed)


class SolverProofs(CertificateConfig):
    """That each built-in scheme has the safe steps and rates which it states, and that `descent` takes its own step."""

    type: Literal["solvers"] = "solvers"

    def build(self) -> Rule:
        from ..core.rules import AsDescribed
        from ..core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent
        from .block_descent import BlockDescent
        from .descent import Descent

        return AsDescribed(BlockDescent, Descent, DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent)


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [PnpPgmConfig, SdRedConfig, PnpAdmmConfig, PnpHqsConfig, BcPnpConfig, DescentConfig, SolverProofs]
