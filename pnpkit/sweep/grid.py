"""The cells of a sweep, made one at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..registry import Registry, SolverConfig
from ..spec.document import Document, key_of, read_document
from ..spec.loading import overridden, validated
from ..spec.model import Axes, Spec
from . import code
from .identity import Identity, identity_of

MAX_CELLS = 100_000
JOINT = "method"
"""The one axis whose values each set several keys together."""


@dataclass(frozen=True)
class Cell:
    values: dict[str, Any]
    document: Document
    refusal: str | None
    """Why the cell's spec is not valid, in which case it has no identity."""
    identity: Identity | None


class Grid:
    def __init__(self, file: Path, settings: Mapping[str, Any], plugins: Iterable[Path] = (), every: bool = False):
        code.loaded()
        self.registry = Registry(plugins)
        document = overridden(read_document(file), settings)
        self._base = replace(document, data={key: value for key, value in document.data.items() if key != "sweep"})
        only_axes = replace(document, data={"sweep": document.data.get("sweep")})
        self.axes: dict[str, list[Any]] = dict(validated(Axes, only_axes, self.registry).sweep or {})
        if not any(key[0] == "sweep" for key in document.overrides):
            swept = {key_of(name): line for name in self.axes if (line := document.lines.get(("sweep", name)))}
            self._base = replace(self._base, swept=swept)
        if every:
            self.axes = self._every_component() | self.axes
        if not self.axes:
            raise InputError(f"{file} has nothing to sweep; add, say, sweep: {{seed: [0, 1]}}, or pass --all")
        if (count := math.prod(map(len, self.axes.values()))) > MAX_CELLS:
            raise InputError(
                f"{document.place(('sweep',))}: {count:,} cells are over the limit of {MAX_CELLS:,}; "
                "shorten the lists, or split the sweep"
            )
        self.count, self.files = count, {file.resolve(), *self.registry.files}
        self.digest = lru_cache(maxsize=100_000)(code.digest)
        """Of each file as it was when the sweep first met it."""
        for plugin in self.registry.files:
            self.digest(plugin)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.axes, values, strict=True)) for values in itertools.product(*self.axes.values()))

    def cell(self, values: dict[str, Any]) -> Cell:
        try:
            settings = {key: value for key, value in values.items() if key != JOINT}
            if not isinstance(joint := values.get(JOINT, {}), Mapping):
                raise InputError(
                    f"{self._base.place(('sweep', JOINT))}: expected dotted keys with values, not {joint!r}"
                )
            # A whole component goes in before the options that are set inside it.
            ordered = sorted({**settings, **joint}.items(), key=lambda entry: str(entry[0]).count("."))
            document = overridden(self._base, {str(key): value for key, value in ordered})
            spec = validated(Spec, document, self.registry)
        except InputError as error:
            return Cell(values, self._base, str(error), None)
        identity = identity_of(spec, self.digest)
        self.files.update(map(Path, identity.files))
        return Cell(values, document, None, identity)

    def require_a_valid_cell(self) -> None:
        """A fault that all cells share, such as a misspelt key, is bad input and not a table of failures."""
        first = None
        for values in self:
            if (refusal := self.cell(values).refusal) is None:
                return
            first = first or refusal
        raise InputError(f"no cell of the sweep is valid. In the first:\n{first}")

    def _every_component(self) -> dict[str, list[Any]]:
        """Those that need no options. Solvers keep the options of the spec that they all have."""
        axes: dict[str, list[Any]] = {
            kind: [
                entry.qualified if self.registry.clashes(entry) else entry.name
                for entry in self.registry.of_kind(kind)
                if getattr(entry.config, "for_images", True)
                and not any(field.is_required() for field in entry.config.model_fields.values())
            ]
            for kind in ("operator", "prior", "solver")
        }
        solver = self._base.data.get("solver")
        if "solver.type" in self.axes:
            del axes["solver"]
        elif isinstance(solver, Mapping) and "solver" not in self.axes:
            shared = {key: value for key, value in solver.items() if key in SolverConfig.model_fields}
            self._base = replace(self._base, data={**self._base.data, "solver": shared})
            axes["solver.type"] = axes.pop("solver")
        return axes
