"""Configs for deepinv's physics and denoisers. deepinv itself is imported only to build one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from ...registry import BuildContext, ComponentConfig, DenoiserConfig, OperatorConfig, hookimpl
from ...registry.fields import Level
from .call import Call

if TYPE_CHECKING:
    from torch import nn

    from ...core.operator import Operator


class DeepinvOperatorConfig(Call, OperatorConfig):
    """Any linear operator of the library deepinv, which calls it a physics."""

    type: Literal["deepinv"] = "deepinv"
    adjoint: Literal["own", "autograd"] = Field(
        "own", description="With autograd, the adjoint is derived from A, and the physics' own is not used."
    )

    def wants_proximal_steps(self, has_schedule: bool) -> bool:
        return has_schedule and self.name == "Tomography"

    def unstated(self) -> str | None:
        if self.name.startswith("Tomography") and self.args.get("normalize") is None:
            return (
                f"an operator in their own units, and {self.name} scales itself to a norm of 1 unless told; add "
                "normalize to args: false for line integrals over pixels, true for data that deepinv simulated so"
            )
        return None

    def build(self, ctx: BuildContext) -> Operator:
        from .construction import construct
        from .physics import PhysicsOperator

        return PhysicsOperator(construct(self, "physics", ctx), ctx, autograd=self.adjoint == "autograd")


class DeepinvPriorConfig(Call, DenoiserConfig):
    """Any denoiser of deepinv. It keeps nothing from one call to the next."""

    type: Literal["deepinv"] = "deepinv"
    sigma: Level = Field(
        0.05,
        description="Its second argument: a noise level, threshold or weight. auto is the default schedule.",
    )

    @property
    def is_energy(self) -> bool:
        return self.name in ("GSDRUNet", "GSPnP")

    def build(self, ctx: BuildContext) -> nn.Module:
        from .construction import construct

        return construct(self, "models", ctx)


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [DeepinvOperatorConfig, DeepinvPriorConfig]
