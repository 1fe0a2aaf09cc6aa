"""What a calibration depends on, as hashes. Names and places of files play no part."""

import contextlib
import functools
import hashlib
import inspect
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from torch import Tensor, nn

from ...core.formats import companions
from ...core.tensors import dot, noise_like
from ...io.atomic import sha256
from ...spec.model import Spec
from ..provenance import versions

PACKAGE = Path(__file__).parents[2]
WHICH_PIXELS = ("images", "sample", "measurements", "shape", "axes", "crop", "grey")
VERSIONED = {"pnpkit", "torch", "deepinv", *sys.stdlib_module_names}
DEPTH = 4
"""How far into a Python object its parts are followed."""


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(_content(parts)).encode()).hexdigest()


def of_method(spec: Spec) -> str:
    """All of a spec but its images and its checks, with the code that carries it out."""
    components = (spec.operator, spec.fidelity, spec.prior, spec.solver)
    options = {name: value for name, value in spec.data if name not in WHICH_PIXELS}
    data = (options | {"noise": spec.data.noise is None}, spec.data.measurements is None)
    return fingerprint(components, data, spec.seed, list(spec.registry.files), versions(spec.registry), _own_code())


def of_behaviour(outputs: list[Tensor]) -> list[str]:
    """Random projections, with too few digits to show the rounding of one machine."""
    return [f"{float(dot(output, noise_like(output, seed))):.3e}" for output in outputs for seed in range(4)]


@functools.cache
def _own_code() -> str:
    return fingerprint(sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.safetensors")]))


def _content(value: Any) -> Any:
    if isinstance(value, Path):
        return [sha256(part) for part in companions(value)] if value.is_file() else str(value)
    if isinstance(value, BaseModel):
        return [_source(type(value)), _content(dict(value))]
    if isinstance(value, Mapping):
        return {str(key): _content(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_content(entry) for entry in value]
    return value if isinstance(value, int | None) else _of_object(value, DEPTH)


def _of_object(value: Any, depth: int) -> Any:
    """Code, arrays and settings. Integers and lists inside are often counters, so their effect is left to a probe."""
    if isinstance(value, Tensor):
        value = value.detach().to_dense().cpu().resolve_conj()
        value = (value if value.is_complex() else value.double()).numpy()
    if isinstance(value, np.ndarray):
        return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, str | float | bool):
        return value
    if not depth or inspect.ismodule(value) or inspect.isclass(value):
        return None
    if inspect.isfunction(value):
        seen = inspect.getclosurevars(value)
        code, parts = _source(value), {**seen.globals, **seen.nonlocals}
    elif inspect.ismethod(value):
        code, parts = "", {"function": value.__func__, "self": value.__self__}
    elif isinstance(value, functools.partial):
        code, parts = "", {str(position): part for position, part in enumerate((value.func, *value.args))}
        parts |= value.keywords
    elif isinstance(value, nn.Module):
        code = "\n".join(map(_source, dict.fromkeys(map(type, value.modules()))))
        parts = {**vars(value), **value.state_dict()}
        parts.pop("training")  # it is put in eval mode anyway
    elif hasattr(value, "__dict__"):
        code, parts = _source(type(value)), vars(value)
    else:
        return None
    return [code, {str(name): _of_object(part, depth - 1) for name, part in parts.items()}]


def _source(definition: Any) -> str:
    """Its name, and its text unless a version or `_own_code` stands for that."""
    if definition.__module__ and definition.__module__.partition(".")[0] not in VERSIONED:
        with contextlib.suppress(OSError, TypeError):  # typed at a prompt, or compiled
            return inspect.getsource(definition)
    return str(definition.__qualname__)
