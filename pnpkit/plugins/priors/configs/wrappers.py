"""Configs of the priors that are made from another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from ....registry import BuildContext, PriorConfig, PriorRef
from ....registry.components import TYPICAL_AMPLITUDE

if TYPE_CHECKING:
    from ....core.prior import Prior


class WrapperConfig(PriorConfig):
    prior: PriorRef = Field(description="The inner prior, D.")

    @property
    def takes_volumes(self) -> bool:
        return True

    @property
    def is_energy(self) -> bool:
        return self.prior.is_energy

    @property
    def amplitude(self) -> float | None:
        return self.prior.amplitude

    def warm_up(self) -> list[PriorConfig]:
        stages = self.prior.warm_up()
        wrapped = {id(stage): self.model_copy(update={"prior": stage}) for stage in stages}
        return [wrapped[id(stage)] for stage in stages]


class RelaxedConfig(WrapperConfig):
    """A weaker form of another prior D: (1 - weight) I + weight D, which removes only that share of what D does."""

    type: Literal["relaxed"] = "relaxed"
    strength = "weight"
    weight: float = Field(0.5, gt=0, le=1, description="The share of the inner prior.")

    def build(self, ctx: BuildContext) -> Prior:
        from ..wrappers import Relaxed

        return Relaxed(ctx.prior(self.prior), self.weight)


class ScaledConfig(WrapperConfig):
    """Another prior D in other units: D(scale x) / scale. A denoiser for noise sigma then serves sigma / scale."""

    type: Literal["scaled"] = "scaled"
    strength = "scale"
    scale: float = Field(gt=0, description="What the input is multiplied by.")

    @property
    def amplitude(self) -> float:
        return (self.prior.amplitude or TYPICAL_AMPLITUDE) / self.scale

    def build(self, ctx: BuildContext) -> Prior:
        from ..wrappers import Scaled

        return Scaled(ctx.prior(self.prior), self.scale)


class ScheduledConfig(WrapperConfig):
    """A prior that the run reaches in stages. Checks, and the test for convergence, see the final one."""

    type: Literal["scheduled"] = "scheduled"
    prior: PriorRef = Field(description="The final prior.")
    start: float | None = Field(None, gt=0, description="The first strength; it moves geometrically to the final one.")
    option: str | None = Field(None, description="The final prior's option that start is for. Default: its strength.")
    stages: int = Field(6, ge=1, le=100, description="How many strengths come before the final one.")
    before: list[PriorRef] | None = Field(None, min_length=1, description="In place of start: the earlier priors.")
    iterations: int = Field(
        60, ge=1, le=100_000, description="How many iterations the earlier stages share. They count towards max_iter."
    )

    @model_validator(mode="after")
    def _stages_are_valid(self) -> Self:
        self.at_most_one_of("before", "start")
        self._earlier()
        return self

    @property
    def is_energy(self) -> bool:
        return self.prior.is_energy

    def _earlier(self) -> list[PriorConfig]:
        if self.before:
            return self.before
        option = self.option or self.prior.strength
        final = getattr(self.prior, option or "", None)
        final = self.prior.amplitude if final == "auto" and option == self.prior.strength else final
        if self.start is None or option is None or not isinstance(final, float) or final <= 0:
            raise ValueError(
                f"give start, with option naming a positive real option of {self.prior.type}; or list the "
                "earlier priors under before"
            )
        values = [self.start * (final / self.start) ** (stage / self.stages) for stage in range(self.stages)]
        try:  # model_copy checks nothing, and the values run between this one and a valid one
            TypeAdapter(Annotated[float, type(self.prior).model_fields[option]]).validate_python(self.start)
        except ValidationError as error:
            raise ValueError(f"start is no valid {option} of {self.prior.type}: {error.errors()[0]['msg']}") from None
        return [self.prior.model_copy(update={option: value}) for value in values]

    def warm_up(self) -> list[PriorConfig]:
        earlier = self._earlier()
        return [*(earlier[k * len(earlier) // self.iterations] for k in range(self.iterations)), *self.prior.warm_up()]

    def build(self, ctx: BuildContext) -> Prior:
        return ctx.prior(self.prior)
