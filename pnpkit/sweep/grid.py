"""The cells of a sweep, made one at a time."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from ..core.errors import InputError
from ..experiment import code
from ..experiment.fingerprint import Fingerprints
from ..registry import ArraySource, SolverConfig
from ..spec.document import Document, key_of
from ..spec.loading import SpecSource, checked, opened, overridden, validated
from ..spec.model import Axes, Spec
from .cell import Hook, Plugins
from .identity import Identity, identity_of

MAX_CELLS = 100_000
JOINT = PROBLEM, METHOD = "problem", "method"
"""The axes whose entries each set several keys together. An entry may have a name, and a sweep of its own."""
NAME = "name"
Values = dict[str, Any]
"""What a cell has on each axis."""


@dataclass(frozen=True)
class Cell:
    document: Document
    refusal: str | None = None
    """Why the cell's spec is not valid, in which case it has no identity."""
    spec: Spec | None = None
    identity: Identity | None = None


def keys_of(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Those that an entry of a joint axis sets in the spec."""
    return {str(key): value for key, value in entry.items() if key not in (NAME, "sweep")}


class Grid:
    _images: list[ArraySource] | None = None

    def __init__(
        self, source: SpecSource, settings: Mapping[str, Any], plugins: Iterable[object] = (), every: bool = False
    ) -> None:
        code.loaded()
        document, self.registry = opened(source, plugins)
        self.plugins: Plugins = (*self.registry.files, *map(Hook, self.registry.objects))
        self._whole = document = overridden(document, settings)
        self._base = replace(
            document,
            data={key: value for key, value in document.data.items() if key != "sweep"},
            overrides={key: value for key, value in document.overrides.items() if key[0] != "sweep"},
        )
        self._shared = self._axes(document.data.get("sweep"))
        if not any(key[0] == "sweep" for key in document.overrides):
            swept = {key_of(name): line for name in self._shared if (line := document.lines.get(("sweep", name)))}
            self._base = replace(self._base, swept=swept)
        if every:
            self._shared = self._every_component() | self._shared
        if not self._shared:
            remedy = "add, say, sweep: {seed: [0, 1]}" + ", or pass --all to pnpkit sweep" * bool(document.file)
            raise InputError(f"{document.file or 'the spec'} has nothing to sweep; {remedy}")
        self.axes = {name: list(values) for name, values in self._shared.items()}
        """Every swept key with all its values, those that only some entries sweep too."""
        self._own: dict[int, dict[str, list[Any]]] = {}
        sizes = [self._read_entries(name) if name in JOINT else len(values) for name, values in self._shared.items()]
        if (count := math.prod(sizes)) > MAX_CELLS:
            raise InputError(
                f"{self.place()}: {count:,} cells are over the limit of {MAX_CELLS:,}; "
                "shorten the lists, or split the sweep"
            )
        self.count, self.files = count, {*([document.file.resolve()] if document.file else []), *self.registry.files}
        self.digest, self.fingerprints = lru_cache(maxsize=100_000)(code.digest), Fingerprints()
        """Of each file and each object, as it was when the sweep first met it."""
        for plugin in self.registry.files:
            self.digest(plugin)

    @property
    def shared_axes(self) -> list[str]:
        """Those that every cell has."""
        return list(self._shared)

    def place(self, *key: str | int) -> str:
        return self._whole.place(("sweep", *key))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Values]:
        for values in _product(self._shared):
            own = {key: found for axis in JOINT if axis in values for key, found in self._own[id(values[axis])].items()}
            yield from (values | further for further in _product(own))

    def assignments(self, values: Values) -> dict[str, Any]:
        """The dotted keys of a cell. A whole component comes before the options that are set inside it."""
        settings = {key: value for key, value in values.items() if key not in JOINT}
        for axis in JOINT:
            settings |= keys_of(values.get(axis, {}))
        return dict(sorted(settings.items(), key=lambda entry: entry[0].count(".")))

    def cell(self, values: Values, further: Mapping[str, Any] | None = None) -> Cell:
        document = self._base
        try:
            for key, value in (*self.assignments(values).items(), *(further or {}).items()):
                document = overridden(document, {key: value})
            document = self._with_images(document)
            spec = validated(Spec, document, self.registry)
        except InputError as error:
            return Cell(document, str(error))
        identity = identity_of(spec, self.digest, self.fingerprints.of)
        self.files.update(map(Path, identity.files))
        return Cell(document, None, spec, identity)

    def with_images(self, images: list[ArraySource]) -> Self:
        """The same grid, on this ground truth in place of the spec's own."""
        if isinstance(data := self._base.data.get("data"), Mapping) and data.get("measurements") is not None:
            raise InputError(
                f"{self._whole.place(('data', 'measurements'))}: a score needs ground truth, from which the "
                "measurements are simulated; remove this key"
            )
        other = copy.copy(self)
        other._images = images
        other._base = replace(self._base, data={**self._base.data, "data": data if isinstance(data, Mapping) else {}})
        return other

    def first_valid_spec(self) -> Spec:
        """A fault that all cells share, such as a misspelt key, is bad input and not a table of failures."""
        first = None
        for cell in map(self.cell, self):
            if cell.spec:
                return cell.spec
            first = first or cell.refusal
        raise InputError(f"no cell of the sweep is valid. In the first:\n{first}")

    def _with_images(self, document: Document) -> Document:
        if self._images is None:
            return document
        options = {key: value for key, value in document.data["data"].items() if key != "sample"}
        return replace(document, data={**document.data, "data": options | {"images": self._images}})

    def _axes(self, sweep: Any, *key: str | int) -> dict[str, list[Any]]:
        """`key` leads to the entry whose own sweep this is."""
        axes = checked(Axes, {"sweep": sweep}, self._whole, {}, ("sweep", *key) if key else ()).sweep or {}
        # The entries of a numpy array or a tensor.
        return {name: [v.item() if getattr(v, "ndim", 1) == 0 else v for v in values] for name, values in axes.items()}

    def _read_entries(self, axis: str) -> int:
        """How many cells those of a joint axis make."""
        names, count = list[str](), 0
        for position, entry in enumerate(self._shared[axis]):
            place = self.place(axis, position)
            if not isinstance(entry, Mapping):
                raise InputError(f"{place}: expected dotted keys with values, as in {{prior: tv}}, not {entry!r:.60}")
            if NAME in entry:
                if not isinstance(name := entry[NAME], str) or not name.strip() or name in names:
                    raise InputError(f"{place}: the name {name!r} is taken, or is no text; give another, in quotes")
                names.append(name)
            own = self._own[id(entry)] = self._axes(entry.get("sweep"), axis, position)
            if own and axis != METHOD:
                raise InputError(f"{place}: only a method has a sweep of its own; move the key to the main one")
            for key, values in own.items():
                if key in (*self._shared, *JOINT, *entry):
                    raise InputError(f"{place}: {key} is in its own sweep, and is also set outside that; keep one")
                self.axes.setdefault(key, []).extend(values)
            count += math.prod(map(len, own.values()))
        return count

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
        if "solver.type" in self._shared:
            del axes["solver"]
        elif isinstance(solver, Mapping) and "solver" not in self._shared:
            shared = {key: value for key, value in solver.items() if key in SolverConfig.model_fields}
            self._base = replace(self._base, data={**self._base.data, "solver": shared})
            axes["solver.type"] = axes.pop("solver")
        return axes


def _product(axes: Mapping[str, list[Any]]) -> Iterator[Values]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
