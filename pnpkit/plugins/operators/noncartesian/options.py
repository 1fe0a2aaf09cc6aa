"""The options of `noncartesian_mri`, which the code that builds it reads."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ....registry import ArrayRef, OperatorConfig


class NoncartesianOptions(OperatorConfig):
    trajectory: ArrayRef | None = Field(None, description="The place of each sample: (..., 2), rows first.")
    unit: Literal["cycles_per_pixel", "radians", "cycles_per_fov"] | None = Field(
        None, description="Of the trajectory; BART's is cycles_per_fov. Default: the one that its extent shows."
    )
    spokes: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="In place of trajectory: golden-angle spokes. Default: a quarter of the side.",
    )
    maps: ArrayRef | None = Field(None, description="Coil sensitivities. Default: by ESPIRiT, from the data.")
    coils: int = Field(8, ge=1, le=128, description="For simulation without maps: how many coils.")
    slice_dims, resamples, reads_scans = 3, True, True

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("trajectory", "spokes")
        return self
