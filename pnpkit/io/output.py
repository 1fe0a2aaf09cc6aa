"""An output folder that writes atomically and replaces only what pnpkit itself wrote there."""

import io
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .atomic import sha256, write_atomically

LEDGER = ".pnpkit-outputs"
"""One line for each file ever written: its hash and its name."""
PREVIOUS = "previous"


class OutputFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give a folder for the output")
        ledger = self.path / LEDGER
        lines = ledger.read_text("utf-8", "surrogateescape").split("\n") if ledger.exists() else []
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
                self._check(aside := f"{PREVIOUS}/{name}")
                (self.path / aside).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).replace(self.path / aside)

    def back_up(self, *endings: str) -> None:
        """Copy our files with these endings to where `retire` puts theirs."""
        for name in filter(self._is_ours, sorted({e[-1] for e in self._written if e[-1].endswith(endings)})):
            self.write(f"{PREVIOUS}/{name}", (self.path / name).read_bytes())

    def write(self, name: str, data: str | bytes | Iterable[bytes]) -> None:
        self._check(name)

        def record(digest: str) -> None:
            if (digest, name) not in self._written and not name.startswith(f"{PREVIOUS}/"):
                with (self.path / LEDGER).open("a", encoding="utf-8", errors="surrogateescape") as ledger:
                    ledger.write(f"\n{digest} {name}")  # on a line of its own, even if the last was cut short
                self._written.add((digest, name))

        write_atomically(
            self.path / name, data.encode(errors="backslashreplace") if isinstance(data, str) else data, record
        )

    def write_json(self, name: str, document: Any) -> None:
        self.write(name, json_text(document))

    def write_array(self, name: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array)
        self.write(name, buffer.getvalue())

    def _is_ours(self, name: str) -> bool:
        file = self.path / name
        inside = file.resolve().is_relative_to(self.path.resolve())
        return inside and file.is_file() and (sha256(file), name.removeprefix(f"{PREVIOUS}/")) in self._written

    def _check(self, name: str) -> None:
        file = self.path / name
        if file.resolve() in self._inputs:
            raise InputError(f"{file} is an input, and an output would replace it; choose another folder")
        if file.exists() and not self._is_ours(name):
            raise InputError(f"{file} exists, and pnpkit did not write it; move it, or choose another folder")


def json_text(document: Any) -> str:
    return json.dumps(finite(document), indent=2, allow_nan=False) + "\n"


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
