"""The code behind a result: what this process has loaded, and what a new one would load now.

An installed library counts by its version. pnpkit, plugins and every other module count by their content.
"""

import contextlib
import functools
import hashlib
import importlib
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata, util
from pathlib import Path

import psutil

from ..io.atomic import sha256
from ..registry.hooks import ENTRY_POINT_GROUP

Code = Mapping[str, Sequence[str]]
"""For the name of each module, its file and its signature."""
PACKAGE, UNKNOWN = Path(__file__).parents[1], "changed while it was in use"


def digest(file: Path) -> str | None:
    """None for a file that is not there."""
    try:
        status = file.stat()
        return _digest(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return None


@functools.lru_cache(maxsize=100_000)
def _digest(file: Path, _status: tuple[int, ...]) -> str:
    return sha256(file)


def _own_files() -> list[Path]:
    return sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.safetensors")])


def of_pnpkit() -> str:
    """Its source and its weights."""
    return hashlib.sha256(str([digest(part) for part in _own_files()]).encode()).hexdigest()


def of_own_modules() -> dict[str, str | None]:
    """The file of each loaded module that is the user's own or a plugin's."""
    return {name: digest(file) for name, file in _sources(dict(sys.modules)) if not is_library(name)}


class Disk:
    """The signatures of what would be imported now. Each is looked up once, so make a new one for a new sweep."""

    def __init__(self) -> None:
        importlib.invalidate_caches()
        self.signature = functools.cache(self._signature)

    def differences(self, code: Code) -> list[str]:
        """The modules that are not what they were. A library that only another machine has cannot be compared."""
        return [
            name
            for name, (file, was) in code.items()
            if (now := self.signature(name, file)) != was and (now is not None or not was.startswith("version"))
        ]

    def _signature(self, name: str, file: str) -> str | None:
        if name == "pnpkit":
            return of_pnpkit()
        return _signature(name, _located(name) or Path(file))


def _signature(name: str, file: Path) -> str | None:
    if not (libraries := _libraries(name, file)):
        return digest(file)
    try:
        return f"version {', '.join(sorted(map(metadata.version, libraries)))}"
    except metadata.PackageNotFoundError:
        return None


def is_library(name: str) -> bool:
    """Whether this loaded module is pnpkit's, Python's or an installed library's, and so none of the user's own."""
    top = name.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or getattr(sys.modules.get(name), "__file__", None)
    if file is None:
        return top in sys.stdlib_module_names
    return top == PACKAGE.name or _is_pythons(Path(file)) or bool(_libraries(name, Path(file)))


def _is_pythons(file: Path) -> bool:
    return file.is_relative_to(sysconfig.get_path("stdlib")) and "site-packages" not in file.parts


def _libraries(name: str, file: Path) -> list[str]:
    """The distributions behind a module that is installed, and not in place, and is no plugin."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return _installed().get(name.partition(".")[0], []) if is_installed else []


@functools.cache
def _installed() -> dict[str, list[str]]:
    plugins = {point.module.partition(".")[0] for point in metadata.entry_points(group=ENTRY_POINT_GROUP)}
    return {
        top: list(filter(None, names)) for top, names in metadata.packages_distributions().items() if top not in plugins
    }


def _located(name: str) -> Path | None:
    """Where `import` would look, if it had not yet imported anything. This runs no module."""
    places, parts, spec = None, name.split("."), None
    for depth in range(1, len(parts) + 1):
        found = (finder.find_spec(".".join(parts[:depth]), places) for finder in sys.meta_path)
        try:
            spec = next(filter(None, found))
            places = list(spec.submodule_search_locations or ())
        except (StopIteration, KeyError):  # the second from a namespace package whose parent is not imported
            return None
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


class _Loaded:
    def __init__(self) -> None:
        self.code, self.seen, self.lock = dict[str, Sequence[str]](), set[str](), threading.Lock()
        self.last_look = psutil.Process().create_time()

    def look(self) -> Code:
        with self.lock:
            began, modules = time.time(), dict(sys.modules)
            for name in self.seen - modules.keys():
                self.code.pop(name, None)
            for name, file in _sources({name: modules[name] for name in modules.keys() - self.seen}):
                signature = of_pnpkit() if name == "pnpkit" else _signature(name, file)
                # It was imported at some time since the last look, and an edit may have come before that or after.
                parts = _own_files() if name == "pnpkit" else [file]
                is_recent = any(self.last_look < part.stat().st_ctime <= time.time() for part in parts)
                self.code[name] = (str(file), UNKNOWN if is_recent or signature is None else signature)
            self.seen, self.last_look = set(modules), began
            return dict(self.code)


def _sources(modules: Mapping[str, object]) -> Iterator[tuple[str, Path]]:
    """pnpkit and each library once, and nothing of Python's own."""
    for name, module in modules.items():
        # Asking a lazy module for an attribute would import it.
        spec = object.__getattribute__(module, "__dict__").get("__spec__") if isinstance(module, type(sys)) else None
        if spec is None or not spec.has_location or spec.name != name or name.startswith("pnpkit."):
            continue
        file = Path(spec.origin)
        if not _is_pythons(file) and not ("." in name and _libraries(name, file)) and file.is_file():
            yield name, file


loaded = _Loaded().look
"""What this process has imported, as it was then. Call it before importing too, or recent edits leave that unknown."""


def is_stale() -> bool:
    """Whether this process holds code that a new one would not."""
    code = loaded()
    changed = Disk().differences({name: entry for name, entry in code.items() if Path(entry[0]).exists()})
    for name in changed:  # Python's own test of its compiled copy misses an edit within the same second
        with contextlib.suppress(OSError):
            Path(util.cache_from_source(code[name][0])).unlink()
    return bool(changed)
