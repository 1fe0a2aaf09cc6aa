"""What a cell's result depends on, as the driver and the process that runs it each find it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.formats import companions
from ..experiment.fingerprint import Contents
from ..spec.model import Spec


@dataclass(frozen=True)
class Identity:
    content: Any
    """The spec, with each file's name and hash in place of its path, so that a moved folder keeps its results."""
    files: Mapping[str, str | None]
    """The hash of each input, and of each plugin file."""
    plugins: list[str | None]
    objects: list[str]
    """The fingerprint of each Python object, which only the driver takes. A worker is sent the objects themselves."""

    def has_the_spec_of(self, other: "Identity") -> bool:
        return replace(self, objects=other.objects).key({}) == other.key({})

    def key(self, environment: Mapping[str, Any]) -> str:
        text = json.dumps([self.content, self.plugins, self.objects, environment], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def identity_of(spec: Spec, digest: Callable[[Path], str | None], fingerprint: Callable[[object], str]) -> Identity:
    files = {str(file): digest(file) for file in spec.registry.files}
    plugins, hooks = list(files.values()), [plugin.pnpkit_components for plugin in spec.registry.objects]

    def of_file(file: Path) -> list[str | None]:
        files.update(found := {str(part): digest(part) for part in companions(file)})
        return [file.name, *found.values()]

    content = (contents := Contents(of_file)).of(spec)
    return Identity(content, files, plugins, list(map(fingerprint, [*hooks, *contents.objects])))
