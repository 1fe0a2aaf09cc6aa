"""From a file, a mapping or keywords to a validated `Spec`, or to errors that name their line."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..core.errors import InputError, suggest
from ..plugins.objects import adopt
from ..registry import Registry
from .document import Document, Key, is_data, key_of, read_document
from .model import DEFAULTS, Located, Spec

SpecSource = Spec | str | os.PathLike[str] | Mapping[str, Any] | None
TRAINING_KEYS = {"network", "start", "task", "steps"}
Model = TypeVar("Model", bound=Located)
Validated = TypeVar("Validated", bound=BaseModel)


def load(
    spec: SpecSource = None,
    /,
    *,
    set: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    **parts: Any,
) -> Spec:
    """Read and validate a spec, which is the path of a YAML file, a mapping, or a spec that is already loaded.

    A data file or a folder in place of a spec is taken as `measurements`.
    Keywords replace top-level keys, and may hold arrays, modules and functions: `load(file, prior=net)`.
    `set` maps dotted keys to values. `plugins` are Python files, or modules that have the plugin hook.
    """
    return load_as(Spec, spec, {**parts, **(set or {})}, plugins)


def load_as(
    model: type[Model], spec: SpecSource | Model, values: Mapping[str, Any], plugins: Iterable[object] = ()
) -> Model:
    plugins = list(plugins)
    if isinstance(spec, model) and not (values or plugins):
        return spec
    document, registry = opened(spec, plugins)
    if isinstance(spec, str | os.PathLike) and is_data(Path(spec)) and Path(spec).exists():
        _require_an_operator(model, Path(spec), values)
    return validated(model, overridden(document, values), registry)


def opened(spec: SpecSource | Located, plugins: Iterable[object] = ()) -> tuple[Document, Registry]:
    """The plain data of a spec in any of its forms, and the components that it may name."""
    plugins = list(plugins)
    if isinstance(spec, Located):
        document = spec._document if spec._document.data else Document(dict(spec))
    elif spec is None or isinstance(spec, Mapping):
        document = Document(dict(spec or {}))
    else:
        document = read_document(Path(spec))
    return document, spec.registry if isinstance(spec, Located) and not plugins else Registry(plugins)


def _require_an_operator(model: type[Located], data: Path, values: Mapping[str, Any]) -> None:
    what = "a folder" if data.is_dir() else "a data file"
    if model is not Spec:
        raise InputError(f"{data} is {what}; give the path of a YAML spec")
    if not any(key_of(key)[0] == "operator" for key in values):
        raise InputError(
            f"{data} is {what}, so it is taken as measurements; say how they were made, as in "
            "--set operator=blind_blur, or give a YAML spec. pnpkit list shows the operators"
        )


def overridden(document: Document, values: Mapping[str, Any]) -> Document:
    for key, value in values.items():
        document = document.with_value(key, value, DEFAULTS)
    return document


def validated(model: type[Model], document: Document, registry: Registry) -> Model:
    if model is Spec and (keys := sorted(TRAINING_KEYS & {*document.data})):
        raise InputError(f"{document.place((keys[0],))}: this key belongs to a training spec; use pnpkit train")
    context = {
        "registry": registry,
        "folder": document.folder,
        "overridden": document.overridden_text(),
        "adopt": adopt,
    }
    loaded = checked(model, document.data, document, context)
    loaded._document, loaded._registry = document, registry
    return loaded


def checked(
    model: type[Validated], data: Mapping[str, Any], document: Document, context: dict[str, Any], key: Key = ()
) -> Validated:
    """`key` is where `data` lies in the document."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        lines = (f"{document.place((*key, *problem['loc']))}: {_explain(problem)}" for problem in error.errors())
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def _explain(problem: ErrorDetails) -> str:
    details = problem.get("ctx", {})
    match problem["type"]:
        case "spec":
            return problem["msg"]
        case "value_error":
            return str(details["error"])
        case "missing":
            return "this key is required; add it"
        case "too_short":
            return "this list is empty; give an entry, or remove the key"
        case "literal_error" if problem["loc"] == ("version",) and problem["input"] == "1":
            return "expected the number 1; remove the quotes"
        case "literal_error" if problem["loc"] == ("version",):
            return f"this release reads version 1, not {problem['input']!r}; correct it, or upgrade pnpkit"
        case "literal_error":
            choices = [word.strip("',") for word in details["expected"].split() if word != "or"]
            return f"{problem['input']!r} is not allowed; {suggest(problem['input'], choices)}"
        case "path_type":
            return f"expected the name of a file, not {problem['input']!r}"
    return f"{problem['msg'].replace('Input should be', 'expected', 1)}, not {problem['input']!r:.60}"
