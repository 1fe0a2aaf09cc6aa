"""The record of what pnpkit has written in a folder: one line for each file, with its hash and its name."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

LEDGER = ".pnpkit-outputs"
_QUOTED = "+json"
"""After a hash whose name, with a line break or the like in it, is given as a JSON string."""


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._file = folder / LEDGER
        text = self._file.read_text("utf-8", "surrogateescape") if self._file.exists() else ""
        self._positions: dict[tuple[str, str], int] = {}
        # Version 0.1 wrote a line break in a name as it was, so an entry is taken both with and without what follows.
        for position, entry in enumerate(re.split(r"\n(?=[0-9a-f]{64})", text)):
            for line in {entry, entry.partition("\n")[0]}:
                digest, _, name = line.partition(" ")
                with suppress(ValueError):  # a line that was cut short
                    self._positions[digest[:64], json.loads(name) if digest.endswith(_QUOTED) else name] = position
        self._next = position + 1

    @property
    def names(self) -> set[str]:
        return {name for _, name in self._positions if name}

    def position(self, digest: str, name: str) -> int | None:
        """A number that is larger for what was written later. None if this was never written under that name."""
        return self._positions.get((digest, name))

    def record(self, digests: Mapping[str, str]) -> None:
        """Each entry begins with a line break, in case the last was cut short."""
        lines = [
            f"\n{digest} {name}" if name.isprintable() else f"\n{digest}{_QUOTED} {json.dumps(name)}"
            for name, digest in digests.items()
        ]
        with FileLock(f"{self._file}.lock"), self._file.open("a", encoding="utf-8") as stream:
            stream.write("".join(lines))
            stream.flush()
            os.fsync(stream.fileno())
        for name, digest in digests.items():
            self._positions[digest, name] = self._next
            self._next += 1
