"""What a cell's result depends on, as the driver and the process that runs it each find it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..core.formats import companions
from ..spec.model import Spec


@dataclass(frozen=True)
class Identity:
    content: Any
    """The spec, with each file's name and hash in place of its path, so that a moved folder keeps its results."""
    files: Mapping[str, str | None]
    """The hash of each input, and of each plugin file."""
    plugins: list[str | None]

    def key(self, environment: Mapping[str, Any]) -> str:
        text = json.dumps([self.content, self.plugins, environment], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()


def identity_of(spec: Spec, digest: Callable[[Path], str | None]) -> Identity:
    files = {str(file): digest(file) for file in spec.registry.files}
    plugins = list(files.values())

    def content(value: Any) -> Any:
        if isinstance(value, Path):
            files.update(found := {str(part): digest(part) for part in companions(value)})
            return [value.name, *found.values()]
        if isinstance(value, BaseModel | Mapping):
            return {str(key): content(entry) for key, entry in dict(value).items()}
        return [content(entry) for entry in value] if isinstance(value, list | tuple) else value

    return Identity(content(spec), files, plugins)
