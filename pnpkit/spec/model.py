"""The keys of a spec."""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    PrivateAttr,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from ..core import formats
from ..core.errors import InputError, PlacedError
from ..registry import (
    ArraySource,
    AutoOrPositive,
    CheckConfig,
    CheckRef,
    Config,
    FidelityRef,
    OperatorRef,
    PriorConfig,
    PriorRef,
    Registry,
    SolverRef,
)
from ..registry.fields import array_source, locations, missing
from .document import Document

DEFAULTS = {"prior": "pnpkit:learned", "fidelity": "pnpkit:least_squares"}


def _files(pattern: str | os.PathLike[str], info: ValidationInfo) -> list[Path]:
    """The file, the readable files in the folder, or those that match the pattern."""
    places = locations(pattern, info)
    for place in places:
        if place.is_file():
            return [place]
        if place.is_dir():
            found = list(place.iterdir())
        else:
            # Only the pattern is a pattern: the spec's own folder may have brackets in its name.
            depth = len([part for part in Path(os.path.normpath(pattern)).parts if part != ".."])
            root = place.parents[min(depth, len(place.parents)) - 1]
            found = list(root.glob(str(place.relative_to(root))))
        if visible := formats.readable_among(found):
            return visible
    if not places[0].is_dir() and not glob.has_magic(str(pattern)):
        raise missing(places[0])
    if places[0].is_dir() and any(entry.is_dir() for entry in places[0].iterdir()):
        raise ValueError(f"{places[0]} has no readable file of its own; for those in its folders, write {pattern}/**/*")
    raise ValueError(f"{places[0]} has no readable file; expected {', '.join(formats.READABLE)}")


class Batch(ArraySource):
    """A four-dimensional array from Python. It is several inputs, unless it is known to be one volume."""


def unbatched(sources: list[ArraySource]) -> list[ArraySource]:
    return [
        part
        for source in sources
        for part in ([ArraySource(values=image) for image in source.values] if isinstance(source, Batch) else [source])
    ]


def _sources(value: Any, info: ValidationInfo) -> list[Any]:
    if isinstance(value, str | os.PathLike):
        return [{"file": file} for file in _files(value, info)]
    if isinstance(value, Mapping) and isinstance(value.get("file"), str | os.PathLike):
        return [{**value, "file": file} for file in _files(value["file"], info)]
    if isinstance(value, list | tuple):
        if not value or any(isinstance(entry, int | float) for entry in value):
            raise ValueError("expected a list of files; for numbers, write {values: [...]}")
        return [source for entry in value for source in _sources(entry, info)]
    if getattr(value, "ndim", 0) == 4:
        return [Batch(values=value)]
    return [array_source(value)]


Sources = Annotated[
    list[ArraySource],
    BeforeValidator(_sources, json_schema_input_type=str | ArraySource | list[str | ArraySource]),
]


def _axis_letters(axes: str | None) -> str | None:
    if axes is None:
        return None
    letters = set(axes.lower())
    if len(letters) < len(axes) or not {"y", "x"} <= letters <= set("tzcyx"):
        raise ValueError(f"expected y, x and any of t, z and c, each once, as in zyx or yxc, not {axes!r}")
    return axes.lower()


AxisLetters = Annotated[
    str | None,
    AfterValidator(_axis_letters),
    Field(
        description="For an array whose file does not say: a letter for each dimension, from t (time), z (slice), "
        "c (channel or coil), y and x."
    ),
]
Sample = Literal["camera", "astronaut", "coffee", "chelsea", "coins", "moon", "phantom", "beads"]


class Data(Config):
    """What to reconstruct: ground truth to simulate measurements from, or real measurements."""

    images: Sources | None = Field(None, description="Ground truth: a file, folder, glob or list.")
    sample: Sample | None = Field(
        None, description="Ground truth: one of scikit-image's pictures, halved in size, or the simulated stack beads."
    )
    measurements: Sources | None = Field(None, description="Real measurements: a file, folder, glob or list.")
    shape: list[PositiveInt] | None = Field(
        None,
        min_length=1,
        max_length=3,
        description="The image's shape, where the measurements do not tell it.",
    )
    axes: AxisLetters = None
    crop: tuple[PositiveInt, PositiveInt] | None = Field(None, description="[height, width] of a centred crop.")
    grey: bool = Field(False, description="Convert colour images to luminance.")
    rgb: bool | None = Field(
        None,
        description="Whether three channels are red, green and blue, which a grey prior takes as luminance and "
        "chroma. Default: if the file says so, and they share their detail.",
    )
    noise: float | None = Field(
        None,
        ge=0,
        description="Standard deviation of the noise. It is added to simulated measurements (default 0); "
        "real ones are taken to have it (default: estimated).",
    )
    nonnegative: bool = Field(True, description="For a stack that is solved as one image: no voxel is below black.")
    complex: bool = Field(False, description="Treat the image as complex, even if the data do not show it.")
    scale: AutoOrPositive = Field("auto", description="The image value that the prior sees as 1.")

    @field_validator("crop", mode="before", json_schema_input_type=PositiveInt | tuple[int, int] | None)
    @classmethod
    def _square(cls, crop: Any) -> Any:
        if isinstance(crop, list | tuple) and len(crop) != 2:
            raise ValueError("expected [height, width]")
        return (crop, crop) if isinstance(crop, int) else crop

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.at_most_one_of("images", "sample", "measurements")
        self.at_most_one_of("measurements", "crop")
        if self.measurements is None:
            if self.images is None and self.sample is None:
                raise ValueError("there is nothing to reconstruct; give images, sample or measurements")
            if self.shape is not None:
                raise ValueError("shape is for measurements; to cut images to a size, use crop")
        return self


class CalibrationConfig(Config):
    """Images with known truth, from which each result gets a bound on its error."""

    images: Sources = Field(description="Like the inputs, but none of them, and not what the prior was trained on.")
    coverage: float = Field(0.9, gt=0, lt=1, description="The share of such images that the bound is to hold for.")
    axes: AxisLetters = None


DESCENT_TOL = 1e-4
"""That of `descent`, for a blind run that ends in it."""


def _default(kind: str) -> Any:
    return Field(DEFAULTS[kind], validate_default=True)


def _one_or_by_block(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    further = dict(getattr(info.data.get("operator"), "default_priors", {}))
    names = set(value) - {"type"} if isinstance(value, Mapping) else set()
    # `--set prior.kernel=...` on a spec without a prior leaves the default's type beside the block.
    by_block = bool(names & {"x", *further}) and value.get("type", DEFAULTS["prior"]) == DEFAULTS["prior"]
    by_block |= bool(names) and "type" not in value and getattr(info.data.get("operator"), "is_blind", False)
    if not by_block:
        one = _ONE.validate_python(value, context=info.context)
        if not further:
            return one
        value, names = {"x": one}, {"x"}
    priors = {"x": DEFAULTS["prior"], **further, **{name: value[name] for name in names}}
    return _BY_BLOCK.validate_python(priors, context=info.context)


_ONE, _BY_BLOCK = TypeAdapter(PriorRef), TypeAdapter(dict[str, PriorRef])
Priors = Annotated[SerializeAsAny[PriorRef | dict[str, PriorRef]], WrapValidator(_one_or_by_block)]


class Located(Config):
    """A whole spec, which knows the line that each key came from."""

    _document: Document = PrivateAttr(default_factory=Document)
    _registry: Registry | None = PrivateAttr(None)

    @property
    def registry(self) -> Registry:
        return self._registry or Registry()

    def resolved(self) -> dict[str, Any]:
        """Plain data with every default filled in and every path absolute. It loads again as it is."""
        return self.model_dump(mode="json", by_alias=True)

    @contextmanager
    def blame(self, *key: str | int) -> Iterator[None]:
        """Put the file, line and key before an input error raised inside."""
        try:
            yield
        except PlacedError:
            raise
        except InputError as error:
            raise PlacedError(f"{self._document.place(key)}: {error}") from error


class Axes(Located):
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = Field(
        None, exclude=True, description="For `sweep` and `tune`: dotted keys, and the values that each takes."
    )


class Spec(Axes):
    """A reconstruction problem, how to solve it, and what to check."""

    version: Literal[1] = Field(1, description="The version of the spec format.")
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds masks, matrices, noise and searches.")
    dtype: Literal["auto", "float32", "float64"] = Field("auto", description="auto follows the input.")
    data: Data
    operator: OperatorRef
    fidelity: FidelityRef = _default("fidelity")
    prior: Priors = Field(
        DEFAULTS["prior"], validate_default=True, description="For a blind problem, one for each block by name."
    )
    solver: SolverRef = Field(
        None,
        validate_default=True,
        description="Default: what the operator, the prior or the fidelity prefers, else pnp_pgm.",
    )
    calibration: CalibrationConfig | None = Field(None, description="Gives each result an error bound and a map.")
    checks: list[CheckRef] | None = Field(None, min_length=1, description="Left out: every check that applies.")
    budget: float = Field(1, gt=0, le=1000, description="Scales the size of every search.")

    @field_validator("data", mode="before", json_schema_input_type=str | Data)
    @classmethod
    def _images_alone(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | Data) else {"images": data}

    @field_validator("calibration", mode="before", json_schema_input_type=str | CalibrationConfig | None)
    @classmethod
    def _calibration_images_alone(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | CalibrationConfig | None) else {"images": value}

    @field_validator("solver", mode="before")
    @classmethod
    def _preferred_solver(cls, solver: Any, info: ValidationInfo) -> Any:
        prior = info.data.get("prior")
        default = getattr(info.data.get("fidelity"), "default_solver", "pnpkit:pnp_pgm")
        if getattr(prior.get("x") if isinstance(prior, dict) else prior, "wants_long_steps", False):
            default = "pnpkit:pnp_admm"
        if "operator" in info.data and info.data["operator"].wants_proximal_steps(getattr(prior, "sigma", 0) == "auto"):
            default = "pnpkit:pnp_admm"
        if getattr(prior.get("x") if isinstance(prior, dict) else prior, "is_energy", False):
            default = "pnpkit:descent"
        if (isinstance(prior, dict) and len(prior) > 1) or getattr(info.data.get("operator"), "is_blind", False):
            default, is_descent = "pnpkit:bc_pnp", default == "pnpkit:descent"
            solver = {"type": solver} if solver in ("bc_pnp", default) else {} if solver is None else solver
            if is_descent and isinstance(solver, Mapping) and solver.get("type", default) in ("bc_pnp", default):
                solver = {"tol": DESCENT_TOL, **solver}
        if isinstance(solver, Mapping):
            return {"type": default, **solver}
        return default if solver is None else solver

    @property
    def priors(self) -> dict[str, PriorConfig]:
        return self.prior if isinstance(self.prior, dict) else {"x": self.prior}

    def check_configs(self) -> list[CheckConfig]:
        """The checks that the spec names, or else every installed one that runs by default."""
        if self.checks is not None:
            return self.checks
        registry, configs = self.registry, []
        for entry in registry.of_kind("check"):
            needs_options = any(field.is_required() for field in entry.config.model_fields.values())
            if issubclass(entry.config, CheckConfig) and entry.config.by_default and not needs_options:
                name = entry.qualified if registry.clashes(entry) else entry.name
                configs.append(entry.config.model_validate({}).model_copy(update={"type": name}))
        return configs
