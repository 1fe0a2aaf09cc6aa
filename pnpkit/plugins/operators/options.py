"""Options that several operators share, which the code that builds them reads."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from ...registry import ArrayRef, OperatorConfig

DEFAULT_RATIO = 0.3
ESTIMATED_MAPS = "the coil maps, which were estimated and not given as maps"


def _one_or_three(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(value)
    except ValidationError:
        raise ValueError(f"expected a number above 0 and up to 100, or three as [z, y, x], not {value!r}") from None


Width = Annotated[float, Field(gt=0, le=100)]
Widths = Annotated[Width | tuple[Width, Width, Width], WrapValidator(_one_or_three)]


class KernelConfig(OperatorConfig):
    """An operator that reads a kernel."""

    normalise: bool | None = Field(
        None, description="Scale the kernel to sum to 1. By default that is done if it is a picture, or is in counts."
    )
    origin: Literal["centre", "corner"] | None = Field(
        None, description="The kernel's entry for no shift. Default: the centre, unless it is laid out for an FFT."
    )


class KSpaceConfig(OperatorConfig):
    mask: ArrayRef | None = Field(None, description="Which points of k-space are measured: 0 or 1 for each.")
    ratio: float | None = Field(
        None, gt=0, le=1, description="In place of mask: the share measured. Default: the data's own samples, or 0.3."
    )
    pattern: Literal["radial", "cartesian"] = Field("radial", description="The kind of mask that is drawn for ratio.")
    dc: Literal["centre", "corner"] = Field("centre", description="Where masks and k-space have frequency zero.")
    trust_dc: bool = Field(
        False, description="Accept masks and k-space that seem not to have frequency zero where dc says."
    )
    resamples = True

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("mask", "ratio")
        return self

    def unstated_as_a_part(self) -> str | None:
        return None if self.mask or self.ratio else f"the mask of {self.type} in this place; add mask"

    def image_shape(self, measured: tuple[int, ...]) -> tuple[int, ...]:
        return (1, *measured[-2:])


class CoilsConfig(KSpaceConfig):
    maps: ArrayRef | None = Field(None, description="Coil sensitivities. Default: by ESPIRiT, from the data.")
    coils: int = Field(8, ge=1, le=128, description="For simulation without maps: how many coils.")
    slice_dims = 3

    def estimated_part(self) -> str | None:
        return None if self.maps else ESTIMATED_MAPS

    def unstated_as_a_part(self) -> str | None:
        return super().unstated_as_a_part() if self.maps else f"the coils' maps of {self.type} in this place; add maps"
