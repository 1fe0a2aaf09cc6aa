"""Field types that turn `NAME` or `{type: NAME, ...}` into the registered config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo, WithJsonSchema

from ..core.errors import InputError
from .components import (
    ComponentConfig,
    FidelityConfig,
    OperatorConfig,
    PriorConfig,
    SolverConfig,
)
from .discovery import Registry
from .fields import errors_at
from .verification import CheckConfig

SCHEMA_MARK = "x-component"


def _resolver(kind: str) -> BeforeValidator:
    def resolve(value: Any, info: ValidationInfo) -> ComponentConfig:
        context = info.context or {}
        if isinstance(value, ComponentConfig):
            return value
        if kind == "prior" and isinstance(value, str | Path):
            if str(value).lower().endswith((".pth", ".pt")):
                remedy = f"for the weights of a DnCNN, write {{type: dncnn, weights: {value}}}"
                raise ValueError(f'unknown prior "{value}"; {remedy}')
            if str(value).lower().endswith(".safetensors"):
                value = {"type": "learned", "weights": value}
        if not isinstance(value, str | Mapping):
            adopted = context["adopt"](kind, value) if "adopt" in context else None
            if adopted is None:
                raise ValueError(f"expected a {kind}'s name or {{type: NAME, ...}}, not {value!r}")
            return adopted
        options = {"type": value} if isinstance(value, str) else dict(value)
        if "type" not in options:
            raise ValueError(f'the key "type" is missing; write {{type: NAME, ...}} with the {kind}\'s name')
        if not isinstance(options["type"], str):
            live = resolve(options.pop("type"), info)
            stated = {name: getattr(live, name) for name in live.model_fields_set}
            options.pop("object", None)  # a stored spec has its name there
            return type(live).model_validate(stated | options, context=context)
        if options["type"] == "python":
            why = f'this {kind} was a Python object; give it again from Python, as in set={{"{kind}.type": it}}'
            raise errors_at([("type", why)])
        registry: Registry = context.get("registry") or Registry()
        try:
            entry = registry.find(kind, str(options.pop("type")))
        except InputError as error:
            raise error if isinstance(value, str) else errors_at([("type", str(error))]) from None
        config = entry.config.model_validate({"type": entry.name, **options}, context=context)
        # A stored spec must name the same component when it is read again.
        return config.model_copy(update={"type": entry.qualified}) if registry.clashes(entry) else config

    return BeforeValidator(resolve)


def _mark(kind: str) -> WithJsonSchema:
    return WithJsonSchema({SCHEMA_MARK: kind})


OperatorRef = Annotated[SerializeAsAny[OperatorConfig], _resolver("operator"), _mark("operator")]
PriorRef = Annotated[SerializeAsAny[PriorConfig], _resolver("prior"), _mark("prior")]
FidelityRef = Annotated[SerializeAsAny[FidelityConfig], _resolver("fidelity"), _mark("fidelity")]
SolverRef = Annotated[SerializeAsAny[SolverConfig], _resolver("solver"), _mark("solver")]
CheckRef = Annotated[SerializeAsAny[CheckConfig], _resolver("check"), _mark("check")]
