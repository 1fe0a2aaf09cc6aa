"""One file for each finished cell, named by its hash."""

import json
from pathlib import Path

from ..core.errors import InputError
from ..io.atomic import write_atomically
from ..io.output import json_text
from .cell import Result

VERSION = 1


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / "cells"

    def read(self, key: str) -> Result | None:
        """None for a cell that is missing, or whose file has been damaged since."""
        file = self.folder / f"{key}.json"
        try:
            result = json.loads(file.read_bytes())
            version, _ = result["version"], result["status"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        if version != VERSION:
            raise InputError(f"{file} has format version {version}, and this release reads {VERSION}; upgrade pnpkit")
        return result

    def write(self, key: str, result: Result) -> None:
        write_atomically(self.folder / f"{key}.json", json_text({"version": VERSION, **result}).encode())
