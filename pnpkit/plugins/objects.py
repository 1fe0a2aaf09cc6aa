"""Configs that hold a live Python object, so that one can stand wherever a spec names a component."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, field_serializer

from ..registry import (
    AutoOrPositive,
    BuildContext,
    ComponentConfig,
    Config,
    DenoiserConfig,
    OperatorConfig,
    PriorConfig,
    SolverConfig,
)
from ..registry.fields import Level


class Live(Config):
    object: Any

    @field_serializer("object", when_used="json")
    def _name_only(self, value: Any) -> str:
        return getattr(value, "__qualname__", type(value).__qualname__)


class LiveOperator(Live, OperatorConfig):
    type: Literal["python"] = "python"

    @property
    def is_blind(self) -> bool:
        return getattr(self.object, "is_blind", False)

    def wants_proximal_steps(self, has_schedule: bool) -> bool:
        return getattr(self.object, "is_ill_conditioned", has_schedule and type(self.object).__name__ == "Tomography")

    def build(self, ctx: BuildContext) -> Any:
        return self.object


class LiveModel(Live):
    @property
    def takes_volumes(self) -> bool:
        from torch import nn

        parts = self.object.modules() if isinstance(self.object, nn.Module) else ()
        return getattr(self.object, "takes_volumes", any(isinstance(part, nn.Conv3d) for part in parts)) is True


class LivePrior(LiveModel, DenoiserConfig):
    type: Literal["python"] = "python"
    sigma: Level | None = None

    @property
    def is_energy(self) -> bool:
        if self.output != "image":
            return False
        from ..core.energy import Energy, energy_of
        from .priors.energies import is_gradient_step

        return isinstance(self.object, Energy) or bool(energy_of(self.object)) or is_gradient_step(self.object)

    def build(self, ctx: BuildContext) -> Any:
        return self.object


class LiveEnergy(LiveModel, PriorConfig):
    type: Literal["python"] = "python"
    strength = "sigma"
    sigma: AutoOrPositive = "auto"
    views: int = Field(1, ge=1, le=32)

    @property
    def is_energy(self) -> bool:
        return True

    def build(self, ctx: BuildContext) -> Any:
        from .adapters import as_gradient_step

        return as_gradient_step(self.object, ctx, None if self.sigma == "auto" else self.sigma, self.views)


class LiveSolver(Live, SolverConfig):
    type: Literal["python"] = "python"

    def build(self, ctx: BuildContext) -> Any:
        return self.object


def adopt(kind: str, value: Any) -> ComponentConfig | None:
    """The config for an object given from Python, or None if it cannot be a component of that kind."""
    if kind == "operator" and hasattr(value, "A"):
        return LiveOperator(object=value)
    if kind == "prior" and (callable(value) or hasattr(value, "value_and_gradient")):
        return LivePrior(object=value)
    if kind == "solver" and hasattr(value, "step_size"):
        return LiveSolver(object=value)
    return None
