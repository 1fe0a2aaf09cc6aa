"""Configs that hold a live Python object, so that one can stand wherever a spec names a component."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, field_serializer

from ..registry import AutoOrPositive, BuildContext, ComponentConfig, Config, OperatorConfig, PriorConfig, SolverConfig


class _Live(Config):
    object: Any

    @field_serializer("object", when_used="json")
    def _name_only(self, value: Any) -> str:
        return getattr(value, "__qualname__", type(value).__qualname__)


class LiveOperator(_Live, OperatorConfig):
    type: Literal["python"] = "python"

    @property
    def is_blind(self) -> bool:
        return getattr(self.object, "is_blind", False)

    def build(self, ctx: BuildContext) -> Any:
        return self.object


class LivePrior(_Live, PriorConfig):
    type: Literal["python"] = "python"
    strength = "sigma"
    sigma: NonNegativeFloat | Literal["auto"] | None = None
    output: Literal["image", "noise"] = "image"

    @property
    def wants_long_steps(self) -> bool:
        return self.sigma == "auto"

    @property
    def is_energy(self) -> bool:
        if self.output != "image":
            return False
        from ..core.energy import Energy, energy_of
        from .priors.energies import is_gradient_step

        return isinstance(self.object, Energy) or bool(energy_of(self.object)) or is_gradient_step(self.object)

    def build(self, ctx: BuildContext) -> Any:
        from .adapters import as_prior, with_schedule

        if self.sigma == "auto":
            return with_schedule(self.object, ctx, self.output)
        return as_prior(self.object, ctx, self.sigma, self.output)


class LiveEnergy(_Live, PriorConfig):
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


class LiveSolver(_Live, SolverConfig):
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
