"""A hash of all that a live Python object holds and runs, which is the same in the next process."""

import copyreg
import functools
import hashlib
import types
import uuid
from collections.abc import Iterator
from typing import Any

from ..core.errors import one_line
from . import code
from .parcel import reduced

_ATOMS = (type(None), bool, int, float, complex, str, type(...))
_METHODS = (types.FunctionType, staticmethod, classmethod)


class Fingerprints:
    """Of each object as it was when the sweep first met it."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[object, str]] = {}
        self.modules: set[str] = set()
        """Those of the user's own whose code was met."""
        self.opaque: list[str] = []
        """A sentence for each object that could not be looked into."""

    def of(self, value: object) -> str:
        if id(value) not in self._known:
            walk = _Walk({}, set())
            try:
                found = walk.digest(value)
                self.modules |= walk.modules
            except Exception as error:  # it may hold anything, and each thing refuses in its own way
                found = uuid.uuid4().hex
                self.opaque.append(
                    f"a {type(value).__name__} holds something that cannot be compared ({one_line(error)}), so its "
                    "cells run again each time"
                )
            self._known[id(value)] = value, found
        return self._known[id(value)][1]


class _Walk:
    def __init__(self, seen: dict[int, tuple[int, object]], modules: set[str]) -> None:
        self.seen, self.modules, self.hash = seen, modules, hashlib.sha256()

    def digest(self, value: object) -> str:
        self._add(value)
        return self.hash.hexdigest()

    def _add(self, value: Any) -> None:
        if type(value) in _ATOMS:
            self.hash.update(f"{value!r},".encode(errors="backslashreplace"))
        elif type(value) is bytes:
            self.hash.update(hashlib.sha256(value).digest())
        elif type(value) in (tuple, list):
            self.hash.update(f"{type(value).__name__} of {len(value)}:".encode())
            for entry in value:
                self._add(entry)
        elif id(value) in self.seen:
            self._add(("again", self.seen[id(value)][0]))
        else:
            self.seen[id(value)] = len(self.seen), value  # kept alive, or another could get its id
            self._add(self._parts(value))

    def _parts(self, value: Any) -> tuple[Any, ...]:
        import torch

        match value:
            case torch.Tensor():
                numbers = value.detach().to_dense().cpu().resolve_conj().resolve_neg().contiguous()
                return str(value.dtype), tuple(value.shape), numbers.flatten().view(torch.uint8).numpy().tobytes()
            case set() | frozenset():
                return "set", sorted(_Walk(dict(self.seen), self.modules).digest(entry) for entry in value)
            case types.MappingProxyType():
                return "mapping", list(value.items())
            case types.ModuleType():
                return "module", value.__name__
            case types.CodeType():
                signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
                return value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, signature
            case types.FunctionType():
                cells = [cell.cell_contents for cell in value.__closure__ or ()]
                used = self._globals(value) if self._is_own(value.__globals__.get("__name__")) else []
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
        return tuple(list(part) if isinstance(part, Iterator) else part for part in parts)

    def _is_own(self, module: str | None) -> bool:
        if module and code.is_library(module):
            return False
        self.modules.add(module or "__main__")
        return True

    def _globals(self, function: types.FunctionType) -> list[Any]:
        """Those that it names, and what it names in the user's modules among them."""
        names = list(dict.fromkeys(_names(function.__code__)))
        spaces, used = [function.__globals__], []
        for space in spaces:
            for name, value in ((name, space[name]) for name in names if name in space):
                used.append((name, value))
                is_new = isinstance(value, types.ModuleType) and all(vars(value) is not other for other in spaces)
                if is_new and self._is_own(value.__name__):
                    spaces.append(vars(value))
        return used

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
        return kind.__qualname__, kind.__bases__, members


def _names(compiled: types.CodeType) -> Iterator[str]:
    yield from compiled.co_names
    for constant in compiled.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
