"""A deepinv class with its arguments, as a spec gives them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationInfo, model_validator

from ...core import formats
from ...registry import ArraySource, Config, InputFile

_CHECKPOINTS = (".pth", ".pt", ".ckpt", ".safetensors")


def _argument(value: Any, info: ValidationInfo) -> Any:
    """Files become arrays, and {name, args} becomes another deepinv object."""
    if isinstance(value, Path) or (isinstance(value, str) and formats.extension(value)):
        value = {"file": value}
    elif hasattr(value, "shape"):
        value = {"values": value}
    if isinstance(value, Mapping) and {"file", "values"} & set(value):
        return ArraySource.model_validate(value, context=info.context)
    if isinstance(value, Mapping) and "name" in value:
        return Call.model_validate(value, context=info.context)
    return [_argument(entry, info) for entry in value] if isinstance(value, list | tuple) else value


class Call(Config):
    """A deepinv class and its arguments."""

    name: str = Field(description="The class, as deepinv names it.")
    args: dict[str, Annotated[SerializeAsAny[Any], BeforeValidator(_argument)]] = Field(
        default_factory=dict, description="Its arguments. Sizes, channels, device, dtype and rng are filled in."
    )
    weights: InputFile | None = Field(None, description="A state dict to load, in place of a download.")

    @model_validator(mode="before")
    @classmethod
    def _checkpoint_as_weights(cls, value: Any) -> Any:
        """deepinv would read the file itself, and for some models run the code pickled in it."""
        args = value.get("args") if isinstance(value, Mapping) else None
        if isinstance(args, Mapping) and str(args.get("pretrained")).lower().endswith(_CHECKPOINTS):
            return {**value, "weights": args["pretrained"], "args": {**args, "pretrained": None}}
        return value
