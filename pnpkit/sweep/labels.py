"""Swept values as text."""

import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from ..core.errors import times
from ..plugins.objects import Live
from ..report.paths import paths_in, without_folders
from ..verify.wording import unique_names
from .grid import JOINT, NAME

Label = str | float | None
"""None where a cell does not have the key."""


class Labels:
    """The swept values as a table shows them. Files and Python objects of one name are numbered."""

    def __init__(self, axes: Mapping[str, Sequence[Any]]) -> None:
        self._objects: dict[int, tuple[object, str]] = {}
        self.paths, self._shown = paths_in(self.plain(axes)), dict[str, dict[str, str]]()
        for name, values in axes.items():
            texts = dict.fromkeys(text for value in values if isinstance(text := self._label(name, value), str))
            self._shown[name] = self.shown(list(texts))

    def of(self, values: Mapping[str, Any]) -> dict[str, Label]:
        labels = {name: self._label(name, value) for name, value in values.items()}
        shown = {name: self._shown[name][text] if isinstance(text, str) else text for name, text in labels.items()}
        return dict.fromkeys(self._shown) | shown

    def shown(self, texts: Sequence[str]) -> dict[str, str]:
        """Each text without folders, and unlike the others."""
        return dict(zip(texts, unique_names(without_folders(text, self.paths) for text in texts), strict=True))

    def plain(self, value: Any) -> Any:
        """As a YAML spec would have it, with a name in place of each Python object."""
        if isinstance(value, Live):
            options = {key: entry for key, entry in value if key in value.model_fields_set and entry is not None}
            return self.plain({"type": options.pop("object")} | options)
        if isinstance(value, BaseModel):
            return self.plain({key: entry for key, entry in value if key in value.model_fields_set | {"type"}})
        if isinstance(value, Mapping):
            return {str(key): self.plain(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(entry) for entry in value]
        if isinstance(value, str | int | float | None):
            return value
        return str(value) if isinstance(value, PurePath) else self._name(value)

    def _name(self, value: Any) -> str:
        if id(value) not in self._objects:
            name = getattr(value, "__name__", type(value).__name__).strip("<>")
            name = f"{times(value.shape)} array" if hasattr(value, "shape") else name
            self._objects[id(value)] = value, unique_names([*(text for _, text in self._objects.values()), name])[-1]
        return self._objects[id(value)][1]

    def _label(self, axis: str, value: Any) -> str | float:
        if axis in JOINT and isinstance(value, Mapping):
            value = value.get(NAME) or {key: entry for key, entry in value.items() if key != "sweep"}
        if isinstance(value := self.plain(value), str | int | float) and not isinstance(value, bool):
            return value
        return json.dumps(value, ensure_ascii=False)
