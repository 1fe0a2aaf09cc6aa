"""The options of `tomography`, which the code that builds it reads."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from ....registry import ArraySource, OperatorConfig
from ....registry.fields import array_source

MAX_VIEWS, DEFAULT_VIEWS = 100_000, 60


def _number_or_array(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Each kind is validated by itself, so that an error speaks of that kind alone."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"expected a finite number, not {value}")
    if value is None or (isinstance(value, int | float) and not isinstance(value, bool)):
        return handler(value)
    if getattr(value, "shape", None) == ():
        return handler(value.item())
    return ArraySource.model_validate(array_source(value), context=info.context)


NumberOrArray = Annotated[
    float | ArraySource | None,
    WrapValidator(_number_or_array, json_schema_input_type=float | str | list | ArraySource | None),
]


class TomographyOptions(OperatorConfig):
    angles: NumberOrArray = Field(
        None, description="A file, a list, or a count of evenly spaced views. Default: the data file's own, or 60."
    )
    unit: Literal["degrees", "radians"] | None = Field(
        None, description="Of a file or a list of angles. Default: the file's own, or degrees."
    )
    span: float | None = Field(
        None, ge=-3600, le=3600, description="For a count: the degrees that the views divide. Default 180."
    )
    centre: float | None = Field(
        None, description="The bin of the axis, counted from 0. Default: found in the data, or bins // 2."
    )
    flat: NumberOrArray = Field(None, description="For raw counts: those with no object, as frames or as a number.")
    dark: NumberOrArray = Field(None, description="For raw counts: those with no beam. Default 0.")
    bins: int | None = Field(
        None, ge=1, le=65_536, description="For simulation: the detector's width. Default: the image's diagonal."
    )
    footprint: Literal["narrow", "bilinear"] | None = Field(
        None,
        description="A pixel's shadow: narrow, as for a real detector, or bilinear, as in scikit-image's radon. "
        "Default: narrow for measurements, and bilinear for a simulation.",
    )
    trust_values: bool = Field(False, description="Take the data for line integrals as they are, and mask none.")
    slice_dims, resamples, reads_scans = 2, True, True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.angles, ArraySource):
            self.at_most_one_of("angles", "span")
        elif self.angles is not None and not (1 <= self.angles <= MAX_VIEWS and self.angles == int(self.angles)):
            raise ValueError(f"angles is {self.angles:g}; give a count from 1 to {MAX_VIEWS:,}, a list or a file")
        if self.span == 0:
            raise ValueError("span is 0, which makes all views the same; give the degrees that they divide, as in 360")
        if self.trust_values and (self.flat is not None or self.dark is not None):
            raise ValueError("trust_values is for line integrals, and flat and dark for counts; remove one")
        return self
