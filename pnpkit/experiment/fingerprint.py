"""A hash of all that a config or a live Python object holds and runs, which is the same in the next process."""

import copyreg
import functools
import hashlib
import io
import types
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..core.errors import one_line
from ..plugins.objects import Live
from . import code

_ATOMS = (type(None), bool, int, float, complex, str, type(...))
_METHODS = (types.FunctionType, staticmethod, classmethod)
Place = tuple[int, ...]
"""The way from an object to one of its parts."""
Marks = dict[Place, tuple[type, Any]]
"""For each part its type, with its value, or with its length if it has parts of its own."""


class Contents:
    """Configs as plain data. What cannot be written down is set aside."""

    def __init__(self, of_file: Callable[[Path], Any]) -> None:
        self._of_file = of_file
        self.objects: list[object] = []
        self.classes: list[type] = []
        """Those of the configs."""

    def of(self, value: Any) -> Any:
        if isinstance(value, Path):
            return self._of_file(value)
        if isinstance(value, Live):
            self.objects.append(value.object)
            return self.of({key: entry for key, entry in value if key != "object"})
        if isinstance(value, BaseModel):
            self.classes.append(type(value))
            return self.of(dict(value))
        if isinstance(value, Mapping):
            return {str(key): self.of(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.of(entry) for entry in value]
        if isinstance(value, str | int | float | None):
            return value
        self.objects.append(value)
        return {"from Python": type(value).__name__}


class Fingerprint:
    """Of one object as it is now, but for the parts at the places `without`."""

    def __init__(self, value: object, without: Collection[Place] = ()) -> None:
        walk = _Walk({}, set(), without)
        self.opaque: str | None = None
        """Why it could not be looked into. Its digest is then like no other."""
        try:
            self.digest = walk.digest(value)
        except Exception as error:  # it may hold anything, and each thing refuses in its own way
            self.digest, walk = uuid.uuid4().hex, _Walk({}, set())
            self.opaque = f"a {type(value).__name__} holds something that cannot be compared ({one_line(error)})"
        self.modules, self._marks = walk.modules, walk.marks

    def tallies(self, earlier: "Fingerprint") -> set[Place]:
        """The numbers that have changed since then, and the lists that have grown."""
        changed = {place for place, mark in self._marks.items() if earlier._marks.get(place) != mark}
        outermost = {place for place in changed if not any(place[:depth] in changed for depth in range(len(place)))}
        marks = ((place, self._marks[place], earlier._marks.get(place, (object, None))) for place in outermost)
        return {
            place
            for place, (kind, now), (former, then) in marks
            if {kind, former} <= {int, float} or (kind is former is list and now > then)
        }


class Fingerprints:
    """Of each object as it was when it was first met."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, str]] = {}
        self.modules: set[str] = set()
        """Those of the user's own whose code was met."""
        self.opaque: list[str] = []

    def of(self, value: object) -> str:
        if id(value) not in self._known:
            found = Fingerprint(value)
            self.modules |= found.modules
            self.opaque += filter(None, [found.opaque])
            self._known[id(value)] = value, found.digest
        return self._known[id(value)][1]


class _Walk:
    def __init__(
        self, seen: dict[int, tuple[Place, object]], modules: set[str], without: Collection[Place] = ()
    ) -> None:
        self.seen, self.modules, self.without, self.marks = seen, modules, without, Marks()

    def digest(self, value: object) -> str:
        self._add(value, ())
        text = ",".join(f"{kind.__name__} {mark!r}" for kind, mark in self.marks.values())
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()

    def _add(self, value: Any, place: Place) -> None:
        if place in self.without:
            self.marks[place] = object, "left out"
        elif type(value) in _ATOMS:
            self.marks[place] = type(value), repr(value)
        elif type(value) is bytes:
            self.marks[place] = bytes, hashlib.sha256(value).digest()
        elif type(value) in (tuple, list):
            self.marks[place] = type(value), len(value)
            for position, entry in enumerate(value):
                self._add(entry, (*place, position))
        elif id(value) in self.seen:
            self.marks[place] = object, self.seen[id(value)][0]
        else:
            self.seen[id(value)] = place, value  # kept alive, or another could get its id
            self._add(self._parts(value), place)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        """Tuples throughout, so that a list in a walk is always one of the user's."""
        import torch

        match value:
            case torch.Tensor():
                numbers = value.detach().to_dense().cpu().resolve_conj().resolve_neg().contiguous()
                return str(value.dtype), tuple(value.shape), numbers.flatten().view(torch.uint8).numpy().tobytes()
            case set() | frozenset():
                return "set", *sorted(_Walk(dict(self.seen), self.modules).digest(entry) for entry in value)
            case types.MappingProxyType():
                return "mapping", *value.items()
            case types.ModuleType():
                return "module", value.__name__
            case types.CodeType():
                signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
                return value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, signature
            case types.FunctionType():
                cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
                used = self._globals(value) if self._is_own(value.__globals__.get("__name__")) else ()
                return value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used
            case types.BuiltinFunctionType():
                return value.__qualname__, value.__self__
            case staticmethod() | classmethod():
                return type(value), value.__func__
            case property():
                return value.fget, value.fset
            case functools.cached_property():
                return (value.func,)
            case type():
                return self._of_class(value)
        reducer = copyreg.dispatch_table.get(type(value))
        parts = reduced(value) or (reducer(value) if reducer else value.__reduce_ex__(4))
        if isinstance(parts, str):  # it is pickled by its name, as a cached function is
            return parts, getattr(value, "__wrapped__", None)
        return tuple(tuple(part) if isinstance(part, Iterator) else part for part in parts)

    def _is_own(self, module: str | None) -> bool:
        if module and code.is_library(module):
            return False
        self.modules.add(module or "__main__")
        return True

    def _globals(self, function: types.FunctionType) -> tuple[Any, ...]:
        """Those that it names, and what it names in the user's modules among them."""
        names = list(dict.fromkeys(_names(function.__code__)))
        spaces, used = [function.__globals__], []
        for space in spaces:
            for name, value in ((name, space[name]) for name in names if name in space):
                used.append((name, value))
                is_new = isinstance(value, types.ModuleType) and all(vars(value) is not other for other in spaces)
                if is_new and self._is_own(value.__name__):
                    spaces.append(vars(value))
        return tuple(used)

    def _of_class(self, kind: type) -> tuple[Any, ...]:
        is_built_in = not kind.__flags__ & 1 << 9  # Py_TPFLAGS_HEAPTYPE
        # A class from `exec` says that it is from builtins.
        if is_built_in or not self._is_own(None if kind.__module__ == "builtins" else kind.__module__):
            return kind.__module__, kind.__qualname__
        members = [
            (name, member)
            for name, member in vars(kind).items()
            if isinstance(member, _METHODS) or not name.startswith(("__", "_abc_"))
        ]
        return kind.__qualname__, kind.__bases__, *members


def _names(compiled: types.CodeType) -> Iterator[str]:
    yield from compiled.co_names
    for constant in compiled.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def reduced(value: Any) -> tuple[Any, ...] | None:
    """For the two kinds of module that refuse to be pickled."""
    import torch
    from torch.nn.utils import parametrize

    if isinstance(value, torch.jit.ScriptModule):
        torch.jit.save(value, buffer := io.BytesIO())
        return torch.jit.load, (io.BytesIO(buffer.getvalue()),)
    if isinstance(value, torch.nn.Module) and parametrize.is_parametrized(value):
        return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
    return None
