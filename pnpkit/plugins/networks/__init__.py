"""Configs of the networks that `pnpkit train` fits and `learned` loads."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from ...core.errors import suggest
from ...registry import Config, InputFile

if TYPE_CHECKING:
    from .network import Network

BUNDLED = {file.stem: file for file in sorted((Path(__file__).parents[2] / "weights").glob("*.safetensors"))}


def _bundled_or_file(value: Any, info: ValidationInfo) -> Path | str:
    if isinstance(value, str) and value in BUNDLED:
        return value
    if value == "blur_gauge":
        raise ValueError(NO_GAUGE)
    if isinstance(value, str) and not Path(value).suffix:
        raise ValueError(f'there are no bundled weights "{value}"; {suggest(value, BUNDLED)}')
    return TypeAdapter(InputFile).validate_python(value, context=info.context)


Weights = Annotated[Path | str, PlainValidator(_bundled_or_file, json_schema_input_type=str), PlainSerializer(str)]
"""A file, or the name of bundled weights, which stays a name so that a stored spec opens anywhere."""


def weights_file(weights: Path | str) -> Path:
    return BUNDLED[weights] if isinstance(weights, str) else weights


Width = Annotated[int, Field(ge=2, le=1024, multiple_of=2)]


class UnetConfig(Config):
    """Residual blocks at several scales, conditioned on the noise and equivariant to scale and offset."""

    type: Literal["unet"] = "unet"
    widths: list[Width] = Field(
        [64, 96],
        min_length=1,
        max_length=5,
        description="The number of channels at half the image's size, at a quarter, and so on.",
    )
    blocks: int = Field(
        2, ge=1, le=32, description="Residual blocks on each side of each scale. The coarsest has one more."
    )

    def build(self) -> Network:
        from .unet import Unet

        return Unet(self.widths, self.blocks)


class EnergyNetworkConfig(UnetConfig):
    """The gradient step on an energy: mainly half the squared noise that a smooth `unet` finds."""

    type: Literal["energy"] = "energy"  # type: ignore[assignment]

    def build(self) -> Network:
        from .energy import EnergyNetwork

        return EnergyNetwork(self.widths, self.blocks)


class AveragedConfig(Config):
    """A chain of gradient steps on convex functions. It is an averaged map for any weights and any image size."""

    type: Literal["averaged"] = "averaged"
    width: Width = Field(16, description="The number of channels.")
    depth: int = Field(12, ge=1, le=128, description="The number of gradient steps.")
    theta: float = Field(0.5, gt=0, lt=1, description="D = (1 - theta) I + theta N, for a nonexpansive N.")

    def build(self) -> Network:
        from .averaged import AveragedNetwork

        return AveragedNetwork(self.width, self.depth, self.theta)


class DncnnNetworkConfig(Config):
    """The network of Liu et al. 2021: 3x3 convolutions and ReLUs that output the noise, at one level."""

    type: Literal["dncnn"] = "dncnn"
    width: Width = Field(64, description="Filters in each layer.")
    depth: int = Field(12, ge=2, le=128, description="The number of layers.")
    spectral_norm: Literal["none", "reshaped", "exact"] = Field(
        "reshaped", description="Which norm of each layer is held at 1: the reshaped kernel's, or the convolution's."
    )

    def build(self) -> Network:
        from .dncnn import Dncnn

        return Dncnn(self.width, self.depth, self.spectral_norm)


NO_GAUGE = (
    "blind_blur now finds a blur's width by itself, so the blur gauge is gone; drop its weights and its training "
    "spec, and give any estimate of your own as the operator's guess"
)


def one_of(*configs: type[Config]) -> BeforeValidator:
    """`NAME` or `{type: NAME, ...}`, among a closed set. With no type, the first."""
    by_name = {config.model_fields["type"].default: config for config in configs}

    def choose(value: Any, info: ValidationInfo) -> Any:
        options = {"type": value} if isinstance(value, str) else value
        if not isinstance(options, dict):
            return value
        name = str(options.get("type", next(iter(by_name))))
        if name in ("gauge", "blur_gauge"):
            raise ValueError(NO_GAUGE)
        if name not in by_name:
            raise ValueError(f'unknown type "{name}"; {suggest(name, by_name)}')
        return by_name[name].model_validate(options, context=info.context)

    return BeforeValidator(choose)


NetworkRef = Annotated[
    UnetConfig | EnergyNetworkConfig | AveragedConfig | DncnnNetworkConfig,
    one_of(UnetConfig, EnergyNetworkConfig, AveragedConfig, DncnnNetworkConfig),
]
