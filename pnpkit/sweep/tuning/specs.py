"""A winner as a YAML spec that runs on its own."""

import hashlib
import io
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML
from torch import Tensor

from ...io.output import OutputFolder
from ...plugins.objects import Live
from ...registry import ArraySource
from ...spec.model import Spec, unbatched
from ...verify.wording import unique_names

FOLDER = "specs"


def file_names(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """For each method and problem. They differ on any file system."""
    stems = ("_on_".join(map(_slug, pair)) for pair in pairs)
    return [f"{FOLDER}/{stem}.yaml" for stem in unique_names(stems)]


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower())[:60].strip("-.") or "unnamed"


def write_spec(folder: OutputFolder, name: str, spec: Spec) -> None:
    """Only what was stated, since some components infer what is left out. Arrays from Python are saved beside it."""
    if spec.data.images and len(spec.data.axes or "") < 4:
        spec = spec.model_copy(update={"data": spec.data.model_copy(update={"images": unbatched(spec.data.images)})})
    data, file, plugins = _plain(spec, folder), Path(name).name, [str(path) for path in spec.registry.files]
    command = shlex.join(["pnpkit", "run", file, *(word for plugin in plugins for word in ("--plugin", plugin))])
    if live := ", ".join(f'"{key}": {what}' for key, what in _objects(data)):
        command = f'pnpkit.solve("{file}", set={{{live}}}' + f", plugins={plugins}" * bool(plugins) + ")"
    writer = YAML(typ="safe", pure=True)
    writer.width, writer.representer.sort_base_mapping_type_on_output = 120, False
    writer.dump(data, text := io.StringIO())
    folder.write(name, f"# {' '.join(command.split())}\n{text.getvalue()}")


def _plain(value: Any, folder: OutputFolder) -> Any:
    if isinstance(value, ArraySource) and hasattr(value.values, "shape"):
        value = value.model_copy(update={"file": _saved(value.values, folder), "values": None})
        return value.model_dump(mode="json", exclude_none=True, warnings=False)
    if isinstance(value, Live):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, BaseModel):
        stated = value.model_fields_set | {"type"}
        fields = {name: field for name, field in type(value).model_fields.items() if name in stated}
        return {f.alias or name: _plain(getattr(value, name), folder) for name, f in fields.items() if not f.exclude}
    if isinstance(value, Mapping):
        return {key: _plain(entry, folder) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry, folder) for entry in value]
    return to_jsonable_python(value, serialize_unknown=True)


def _saved(values: Any, folder: OutputFolder) -> str:
    array = values.detach().cpu().resolve_conj().numpy() if isinstance(values, Tensor) else np.asarray(values)
    digest = hashlib.sha256(f"{array.shape}{array.dtype}".encode() + array.tobytes()).hexdigest()
    folder.write_array(f"{FOLDER}/{(name := f'array-{digest[:12]}.npy')}", array)
    return name


def _objects(data: Any, before: str = "") -> Iterator[tuple[str, str]]:
    """The key and the name of each Python object."""
    if isinstance(data, Mapping) and data.get("type") == "python":
        name = data["object"].rpartition(".")[2].strip("<>")
        yield f"{before}type", f"pnpkit.energy(the_{name})" if "views" in data else f"the_{name}"
    elif isinstance(data, Mapping | list):
        for key, value in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield from _objects(value, f"{before}{key}.")
