"""Configs for deepinv's physics and denoisers. deepinv itself is imported only to build one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, SerializeAsAny, ValidationInfo, model_validator

from ...core import formats
from ...registry import (
    ArraySource,
    BuildContext,
    ComponentConfig,
    Config,
    InputFile,
    OperatorConfig,
    PriorConfig,
    hookimpl,
)

if TYPE_CHECKING:
    from ...core.operator import Operator
    from ...core.prior import Prior

_CHECKPOINTS = (".pth", ".pt", ".ckpt", ".safetensors")


def _argument(value: Any, info: ValidationInfo) -> Any:
    """Files become arrays, and {name, args} becomes another deepinv object."""
    if isinstance(value, Path) or (isinstance(value, str) and formats.extension(value)):
        value = {"file": value}
    elif hasattr(value, "shape"):
        value = {"values": value}
    if isinstance(value, Mapping) and {"file", "values"} & set(value):
        return ArraySource.model_validate(value, context=info.context)
    if isinstance(value, Mapping) and "name" in value:
        return Call.model_validate(value, context=info.context)
    return [_argument(entry, info) for entry in value] if isinstance(value, list | tuple) else value


class Call(Config):
    """A deepinv class and its arguments."""

    name: str = Field(description="The class, as deepinv names it.")
    args: dict[str, Annotated[SerializeAsAny[Any], BeforeValidator(_argument)]] = Field(
        default_factory=dict, description="Its arguments. Sizes, channels, device, dtype and rng are filled in."
    )
    weights: InputFile | None = Field(None, description="A state dict to load, in place of a download.")

    @model_validator(mode="before")
    @classmethod
    def _checkpoint_as_weights(cls, value: Any) -> Any:
        """deepinv would read the file itself, and for some models run the code pickled in it."""
        args = value.get("args") if isinstance(value, Mapping) else None
        if isinstance(args, Mapping) and str(args.get("pretrained")).lower().endswith(_CHECKPOINTS):
            return {**value, "weights": args["pretrained"], "args": {**args, "pretrained": None}}
        return value


class DeepinvOperatorConfig(Call, OperatorConfig):
    """Any linear physics of deepinv."""

    type: Literal["deepinv"] = "deepinv"
    adjoint: Literal["own", "autograd"] = Field("own", description="autograd derives the adjoint from A.")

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


class DeepinvPriorConfig(Call, PriorConfig):
    """Any denoiser of deepinv, made stateless."""

    type: Literal["deepinv"] = "deepinv"
    sigma: NonNegativeFloat | Literal["auto"] = Field(
        0.05,
        description="Its second argument: a noise level, threshold or weight. auto is the default schedule.",
    )
    strength = "sigma"

    @property
    def wants_long_steps(self) -> bool:
        return self.sigma == "auto"

    @property
    def is_energy(self) -> bool:
        return self.name in ("GSDRUNet", "GSPnP")

    def build(self, ctx: BuildContext) -> Prior:
        from ..adapters import as_prior, with_schedule
        from .construction import construct

        if self.sigma == "auto":
            return with_schedule(construct(self, "models", ctx), ctx)
        return as_prior(construct(self, "models", ctx), ctx, self.sigma)


@hookimpl
def pnpkit_components() -> list[type[ComponentConfig]]:
    return [DeepinvOperatorConfig, DeepinvPriorConfig]
