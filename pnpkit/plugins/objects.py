"""Configs that hold a live Python object, so that one can stand wherever a spec names a component."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import NonNegativeFloat, field_serializer

from ..registry import BuildContext, ComponentConfig, Config, OperatorConfig, PriorConfig, SolverConfig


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

    def build(self, ctx: BuildContext) -> Any:
        from .adapters import as_prior, with_schedule

        if self.sigma == "auto":
            return with_schedule(self.object, ctx, self.output)
        return as_prior(self.object, ctx, self.sigma, self.output)


class LiveSolver(_Live, SolverConfig):
    type: Literal["python"] = "python"

    def build(self, ctx: BuildContext) -> Any:
        return self.object


def adopt(kind: str, value: Any) -> ComponentConfig | None:
    """The config for an object given from Python, or None if it cannot be a component of that kind."""
    if kind == "operator" and hasattr(value, "A"):
        return LiveOperator(object=value)
    if kind == "prior" and callable(value):
        return LivePrior(object=value)
    if kind == "solver" and hasattr(value, "step_size"):
        return LiveSolver(object=value)
    return None
