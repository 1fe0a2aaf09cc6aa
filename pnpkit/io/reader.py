"""Every input goes through a `Reader`, which validates it, reads it once and records its hash."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..core import formats
from ..core.errors import InputError, one_line
from ..registry import ArraySource
from .arrays import pick, read_array
from .atomic import sha256
from .checkpoints import read_checkpoint


class Reader:
    def __init__(self) -> None:
        self.hashes: dict[str, str] = {}
        self.seconds = 0.0
        """Time spent on files, which does not count as solving."""
        self.derived: dict[object, Any] = {}
        """What components have made of the files."""
        self._arrays: dict[tuple[object, ...], np.ndarray] = {}
        self._weights: dict[Path, dict[str, Tensor]] = {}

    def array(self, source: ArraySource, keep: bool = True) -> np.ndarray:
        """Finite numbers, in the type that they were stored in."""
        if source.file is None:
            return _checked(pick(_from_values(source.values), source.index, source), source)
        key = (source.file, source.key, source.index)
        if key in self._arrays:
            return self._arrays[key]
        with self._reading(source.file):
            array = _checked(read_array(source.file, source.key, source.index), source)
        if keep:
            self._arrays[key] = array
        return array

    def weights(self, file: Path) -> dict[str, Tensor]:
        if file not in self._weights:
            with self._reading(file):
                self._weights[file] = read_checkpoint(file)
        return self._weights[file]

    def record(self, file: Path) -> None:
        self.hashes |= {str(part): sha256(part) for part in formats.companions(file)}

    @contextmanager
    def _reading(self, file: Path) -> Iterator[None]:
        began = time.perf_counter()
        try:
            if file.stat().st_size == 0:
                raise InputError(f"{file} is empty; save or copy it again")
            self.record(file)
            yield
        except InputError:
            raise
        except Exception as error:  # each format's library has its own exceptions for a damaged file
            raise InputError(
                f"{file} cannot be read ({one_line(error)}); it may be cut short, or not what its name says"
            ) from error
        self.seconds += time.perf_counter() - began


def _from_values(values: object) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().cpu().resolve_conj().numpy()
    try:
        return values if isinstance(values, np.ndarray) else np.array(values, dtype=np.float64)
    except (ValueError, TypeError):
        raise InputError("the values are not an array; give numbers, in rows of equal length") from None


def _checked(array: np.ndarray, source: ArraySource) -> np.ndarray:
    if array.dtype.kind not in "biufc" or array.size == 0:
        raise InputError(f"{source} holds no numbers; give a numeric array that is not empty")
    if bad := int((~np.isfinite(array)).sum()):
        raise InputError(f"{source} holds NaN or infinity in {bad} of {array.size} entries; replace them")
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C", ndmin=1)
