"""The base of every config, and the field types that configs share."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_serializer,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from ..core.errors import suggest, times


def errors_at(problems: Iterable[tuple[str, str]]) -> ValidationError:
    """A validation error that points at keys inside the value being validated."""
    return ValidationError.from_exception_data(
        "spec",
        [
            InitErrorDetails(type=PydanticCustomError("spec", "{why}", {"why": why}), loc=(key,), input=None)
            for key, why in problems
        ],
    )


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            known = {field.alias or name for name, field in cls.model_fields.items()}
            if unknown := [key for key in value if key not in known]:
                options = known if "type" not in value else known - {"type"}
                raise errors_at((str(key), f"unknown key; {suggest(key, options)}") for key in unknown)
        return value

    def at_most_one_of(self, *names: str) -> None:
        given = [name for name in names if getattr(self, name) is not None]
        if len(given) > 1:
            raise errors_at([(given[1], f"conflicts with {given[0]}; remove one of them")])


def locations(path: str | os.PathLike[str], info: ValidationInfo) -> list[Path]:
    """Where a path may point: beside the spec or, if it was given as an override, in the working folder."""
    context = info.context or {}
    folders = [context.get("folder", Path.cwd())]
    if str(path) in context.get("overridden", ()):
        folders.append(Path.cwd())
    return [Path(os.path.abspath(folder / Path(path).expanduser())) for folder in folders]  # noqa: PTH100


def missing(path: Path) -> ValueError:
    names = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = suggest(path.name, names)
    remedy = hint if hint.startswith("did") else "paths are relative to the spec"
    return ValueError(f"{path} does not exist; {remedy}")


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    candidates = locations(path, info)
    for candidate in candidates:
        if candidate.is_dir():
            raise ValueError(f"{candidate} is a folder; name a file in it")
        if candidate.exists():
            return candidate
    raise missing(candidates[0])


InputFile = Annotated[Path, AfterValidator(_existing_file)]


class ArraySource(Config):
    """An array in a file, or written out."""

    file: InputFile | None = None
    key: str | None = Field(None, description="Which array, in a file that holds several.")
    index: int | None = Field(None, ge=0, description="Which cell of a cell array, or slice, counted from 0.")
    values: Any = Field(None, description="The numbers themselves, as nested lists.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.values is None):
            raise ValueError("give either a file or values")
        return self

    @field_serializer("values", when_used="json")
    def _without_bulk(self, values: Any) -> Any:
        return f"<{times(values.shape)} array from Python>" if hasattr(values, "shape") else values

    def __str__(self) -> str:
        return str(self.file or "the array")


def array_source(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return {"file": value}
    if isinstance(value, list | tuple) or hasattr(value, "shape"):
        return {"values": value}
    if not isinstance(value, Mapping | ArraySource):
        raise ValueError(f"expected a file name, {{file: ..., key: ...}} or a list of numbers, not {value!r}")
    return value


ArrayRef = Annotated[ArraySource, BeforeValidator(array_source, json_schema_input_type=str | list | ArraySource)]


def _auto_or(numbers: str) -> WrapValidator:
    """One message in place of one for each side of the union."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            if not isinstance(value, bool):
                return handler(value)
        except ValidationError:
            pass
        raise ValueError(f'expected "auto" or a number {numbers}, not {value!r}')

    return WrapValidator(validate)


AutoOrPositive = Annotated[Annotated[float, Field(gt=0)] | Literal["auto"], _auto_or("above 0")]
Level = Annotated[Annotated[float, Field(ge=0)] | Literal["auto"], _auto_or("from 0 up")]
