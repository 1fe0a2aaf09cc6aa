"""The JSON Schema of specs, with every installed component, for editors."""

from typing import Any

from pydantic.json_schema import models_json_schema

from ..registry import FidelityConfig, Registry
from ..registry.components import KINDS
from ..registry.references import SCHEMA_MARK
from .model import Spec


def json_schema(registry: Registry) -> dict[str, Any]:
    models: list[Any] = [Spec, *(entry.config for entry in registry.entries)]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = _linked(schema["$defs"])
    for kind in KINDS:
        choices: list[dict[str, Any]] = []
        for entry in registry.of_kind(kind):
            reference = references[entry.config, "validation"]
            definition = definitions[reference["$ref"].rpartition("/")[2]]
            names = {"enum": [entry.name, entry.qualified], "description": entry.config.summary()}
            if not definition.get("required"):
                choices.append(names)
            definition["properties"]["type"] = names
            may_omit_type = entry.qualified == FidelityConfig.default_solver
            choices.append(reference if may_omit_type else {"allOf": [reference], "required": ["type"]})
        definitions[kind] = {"anyOf": choices}
    root = definitions.pop("Spec")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _linked(node: Any) -> Any:
    """Replace each mark that a component field leaves with a reference to that kind's choices."""
    if isinstance(node, list):
        return [_linked(entry) for entry in node]
    if not isinstance(node, dict):
        return node
    link = {"$ref": f"#/$defs/{node[SCHEMA_MARK]}"} if SCHEMA_MARK in node else {}
    return link | {key: _linked(value) for key, value in node.items() if key != SCHEMA_MARK}
