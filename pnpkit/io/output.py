"""An output folder that writes atomically and replaces only what pnpkit itself wrote there."""

import hashlib
import io
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .reader import sha256

LEDGER = ".pnpkit-outputs"
"""One line for each file ever written: its hash and its name."""
PREVIOUS = "previous"


class OutputFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give a folder for the output")
        ledger = self.path / LEDGER
        lines = ledger.read_text(encoding="utf-8").splitlines() if ledger.exists() else []
        self._written = {tuple(line.split(" ", 1)) for line in lines}
        self._inputs: set[Path] = set()

    def reserve(self, names: Iterable[str], inputs: Iterable[str]) -> None:
        """Fail now, before any work, if one of these names is taken."""
        self._inputs = {Path(file).resolve() for file in inputs}
        for name in names:
            self._check(name)
        self.path.mkdir(parents=True, exist_ok=True)

    def retire(self, *prefixes: str) -> None:
        """Move earlier results aside, so that they neither look current nor get lost."""
        for name in sorted({entry[-1] for entry in self._written if entry[-1].startswith(prefixes)}):
            if self._is_ours(name) and (self.path / name).resolve() not in self._inputs:
                self.write(f"{PREVIOUS}/{name}", (self.path / name).read_bytes())
                (self.path / name).unlink()

    def write(self, name: str, data: bytes | str) -> None:
        self._check(name)
        data = data.encode() if isinstance(data, str) else data
        file, digest = self.path / name, hashlib.sha256(data).hexdigest()
        file.parent.mkdir(parents=True, exist_ok=True)
        if (digest, name) not in self._written:
            with (self.path / LEDGER).open("a", encoding="utf-8") as ledger:
                ledger.write(f"{digest} {name}\n")
            self._written.add((digest, name))
        temporary = file.with_name(f".pnpkit-{os.getpid()}.tmp")
        try:
            temporary.write_bytes(data)
            temporary.replace(file)
        finally:
            temporary.unlink(missing_ok=True)

    def write_json(self, name: str, document: Any) -> None:
        self.write(name, json.dumps(finite(document), indent=2, allow_nan=False) + "\n")

    def write_array(self, name: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array)
        self.write(name, buffer.getvalue())

    def _is_ours(self, name: str) -> bool:
        file = self.path / name
        inside = file.resolve().is_relative_to(self.path.resolve())
        return inside and file.is_file() and (sha256(file), name) in self._written

    def _check(self, name: str) -> None:
        file = self.path / name
        if file.resolve() in self._inputs:
            raise InputError(f"{file} is an input, and an output would replace it; choose another folder")
        if file.exists() and not self._is_ours(name):
            raise InputError(f"{file} exists, and pnpkit did not write it; move it, or choose another folder")


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
