"""Finding plugins. Each loads on its own, so a broken one costs only its own components."""

import contextlib
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from ..core.errors import InputError, one_line, suggest
from .components import KINDS, ComponentConfig
from .hooks import ENTRY_POINT_GROUP, Hooks


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    config: type[ComponentConfig]
    source: str
    """The distribution, or the stem of a plugin file."""
    version: str

    @property
    def qualified(self) -> str:
        return f"{self.source}:{self.name}"


@dataclass(frozen=True)
class BrokenPlugin:
    source: str
    reason: str

    def __str__(self) -> str:
        return f"plugin {self.source} did not load: {self.reason}"


class Registry:
    """The installed components, and those of `plugins`: Python files, or objects that have the hook."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.entries: list[Entry] = []
        self.broken: list[BrokenPlugin] = []
        self.files: list[Path] = []
        self.objects: list[Any] = []
        """The plugins that were given as objects."""
        for source, version, point in _entry_points():
            if point.group == ENTRY_POINT_GROUP:
                self._add(source, version, point.load)
            else:
                reason = f"it targets {point.group}, and this is {ENTRY_POINT_GROUP}; install a matching release"
                self.broken.append(BrokenPlugin(source, reason))
        for plugin in plugins:
            self._add_unpackaged(plugin)
        self.entries.sort(key=lambda entry: (KINDS.index(entry.kind), entry.source != "pnpkit", entry.source))

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def find(self, kind: str, name: str) -> Entry:
        """The component called `name`, or `distribution:name`."""
        entries = self.of_kind(kind)
        found = [entry for entry in entries if name in (entry.name, entry.qualified)]
        if len(found) > 1:
            claims = " or ".join(sorted(entry.qualified for entry in found))
            raise InputError(f'the {kind} name "{name}" is claimed more than once; write {claims}')
        if not found:
            lines = [f'unknown {kind} "{name}"; {suggest(name, {entry.name for entry in entries})}']
            raise InputError("\n  ".join(lines + [str(plugin) for plugin in self.broken]))
        return found[0]

    def clashes(self, entry: Entry) -> bool:
        return sum(other.name == entry.name for other in self.of_kind(entry.kind)) > 1

    def _add_unpackaged(self, plugin: object) -> None:
        if not isinstance(plugin, str | Path):
            self._add(getattr(plugin, "__name__", type(plugin).__name__), "", lambda: plugin)
            self.objects += [plugin] * hasattr(plugin, "pnpkit_components")
            return
        file = Path(plugin).resolve()
        if not file.is_file():
            raise InputError(f"{plugin}: no such plugin file; give the path of a .py file")
        if file not in self.files:
            self.files.append(file)
            self._add(file.stem, "", lambda: _import_file(file, file.read_bytes()))

    def _add(self, source: str, version: str, load: Callable[[], object]) -> None:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # stdout may be a schema on its way to a file
                configs = (_built_in if source == "pnpkit" else _components)(load())
            entries = [Entry(config.kind, config.component_name(), config, source, version) for config in configs]
        except (Exception, SystemExit) as error:
            self.broken.append(BrokenPlugin(source, one_line(error)))
        else:
            self.entries = list(dict.fromkeys([*self.entries, *entries]))


def _components(plugin: object) -> list[type[ComponentConfig]]:
    manager = pluggy.PluginManager("pnpkit")
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    results = manager.hook.pnpkit_components()
    if not results:
        raise TypeError("it gives no components; define pnpkit_components() under @hookimpl")
    configs = [config for result in results for config in result]
    for config in configs:
        if not (inspect.isclass(config) and issubclass(config, ComponentConfig) and hasattr(config, "kind")):
            raise TypeError(f"{config!r} is not a subclass of OperatorConfig, PriorConfig or their like")
        if inspect.isabstract(config):
            raise TypeError(f"{config.__name__} has no build method")
    return configs


_built_in = functools.cache(_components)
"""Asking pluggy takes a third of a small solve, and pnpkit's own components never change."""


def _entry_points() -> list[tuple[str, str, metadata.EntryPoint]]:
    """Each with its distribution and version. Reading those takes as long as a small solve, so it is done once."""
    folders = [Path(entry).absolute() for entry in sys.path]
    return _installed_in(tuple((folder, folder.stat().st_mtime_ns) for folder in folders if os.access(folder, os.R_OK)))


@functools.lru_cache(maxsize=1)
def _installed_in(_state_of_the_path: Hashable) -> list[tuple[str, str, metadata.EntryPoint]]:
    points = metadata.entry_points()
    groups = sorted(group for group in points.groups if group.partition(".")[0] == "pnpkit")
    return [
        (point.dist.name, point.dist.version, point) if point.dist else (point.name, "", point)
        for group in groups
        for point in points.select(group=group)
    ]


@functools.cache
def _import_file(file: Path, source: bytes) -> ModuleType:
    name = f"_pnpkit_plugin_{hashlib.sha256(bytes(file) + source).hexdigest()[:12]}"
    module = ModuleType(name)
    module.__file__ = str(file)
    sys.modules[name] = module  # pydantic and dataclasses resolve annotations through it
    exec(compile(importlib.util.decode_source(source), str(file), "exec", dont_inherit=True), vars(module))
    return module
