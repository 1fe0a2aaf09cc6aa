"""What the formats of several arrays share: choosing one by `key` or `index`."""

import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError, suggest


class SeveralArrays(InputError):
    """A file holds several arrays, and no key chose one."""

    names: Sequence[str] = ()


def require_key(file: Path, names: Iterable[str], key: str | None) -> str:
    names = sorted(names)
    if key in names or (key is None and len(names) == 1):
        return key or names[0]
    if not names:
        raise InputError(f"{file} holds no array of numbers; save one in it")
    listed = ", ".join(names)
    if key is None:
        error = SeveralArrays(
            f"{file} holds several arrays ({listed}); choose one with {{file: ..., key: NAME}}, "
            "or on the command line by adding .key to the option, as in --set data.measurements.key=NAME"
        )
        error.names = names
        raise error
    raise InputError(f'{file} has no array "{key}", only {listed}; {suggest(key, names)}')


def require_cell(count: int, index: int | None, origin: object, what: str = "cells") -> int:
    if index is None and count != 1:
        raise InputError(f"{origin} holds {count} {what}; choose one with index: 0 to {count - 1}")
    if index is not None and index >= count:
        raise InputError(f"{origin} has {count} entries, so index must be 0 to {count - 1}")
    return index or 0


def medical_library(name: str, file: object) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f'reading {file} needs {name}; pip install {name}, or the extra "medical"') from None
