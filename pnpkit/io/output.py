"""An output folder, in which a command's files change as one step, and only pnpkit's own are ever replaced.

A run counts as whole where its record is, such as result.json. The record arrives last and leaves first, each time by
one rename, so that a kill at any point leaves the last whole run either in the folder or in previous/.
"""

import io
import json
import math
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from ..core.errors import InputError
from .atomic import sha256, sync_names, write_durably
from .ledger import Ledger

PREVIOUS = "previous"
"""The run before the current one."""
EARLIER = "earlier"
"""Files of still older runs that no later run has replaced by name."""


@dataclass(frozen=True)
class Outputs:
    """The files of one command. Those of different commands can share a folder."""

    command: str
    record: str
    """The name of the file that says that a run is whole."""
    owns: Callable[[str], bool] = lambda name: False
    """Whether another name is this command's."""
    listed: Callable[[Path], Collection[str]] | None = None
    """The names that a record counts as its run's, if not all of the command's."""


class OutputFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give a folder for the output")
        self._ledger = Ledger(self.path)
        self._inputs: set[Path] = set()

    @contextmanager
    def writing(self, outputs: Outputs) -> Iterator[None]:
        """What is written inside appears when this ends, or after an exception not at all."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / f".pnpkit-{outputs.command}.lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another pnpkit {outputs.command} is writing to {self.path}; wait for it, or choose another folder"
            ) from None
        with lock:
            self._outputs, self._ledger, self._staged = outputs, Ledger(self.path), dict[str, str]()
            self._stage = self.path / f".pnpkit-{outputs.command}.tmp"
            shutil.rmtree(self._stage, ignore_errors=True)  # what a killed run left
            try:
                yield
                self._commit()
            finally:
                shutil.rmtree(self._stage, ignore_errors=True)

    def reserve(self, names: Iterable[str], inputs: Iterable[str]) -> None:
        """Fail now, before any work, if one of these names is taken."""
        self._inputs = {Path(file).resolve() for file in inputs}
        self._ledger = Ledger(self.path)
        for name in names:
            self._require_free(name)

    def write(self, name: str, data: str | bytes | Iterable[bytes]) -> None:
        data = data.encode(errors="backslashreplace") if isinstance(data, str) else data
        self._staged[name] = write_durably(self._stage / name, data, self.path / name)

    def write_json(self, name: str, document: Any) -> None:
        self.write(name, json_text(document))

    def write_array(self, name: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array)
        self.write(name, buffer.getvalue())

    def write_now(self, name: str, data: bytes) -> None:
        """For a file that is to outlast a failure, such as a checkpoint."""
        self._require_free(name)
        self.write(name, data)
        self._ledger.record({name: self._staged.pop(name)})
        (self._stage / name).replace(self.path / name)

    def retire(self) -> None:
        """Move the folder's run to previous/, so that it neither looks current nor gets lost. Nothing is copied."""
        record, current = self._outputs.record, self._own_files()
        if record not in current:
            self._clear(current)  # in case an earlier attempt stopped halfway
            return
        run = self._run_of(self.path / record, current)
        older = self._own_files(PREVIOUS)
        unique = [name for name in older if name not in run]
        for name in {*run, *older}:
            self._require_free(name, PREVIOUS)
        for name in {*unique, *current} - run:
            self._require_free(name, EARLIER)
        (self.path / PREVIOUS).mkdir(exist_ok=True)
        for name in sorted(older, key=lambda name: name != record):
            self._move(name, PREVIOUS, EARLIER if name in unique else None)
        try:
            # With a second name for each file, the run is whole both before and after its record moves.
            for name in run - {record}:
                with suppress(OSError):  # where there are no hard links, `_clear` moves them an instant later
                    (self.path / PREVIOUS / name).parent.mkdir(parents=True, exist_ok=True)
                    (self.path / PREVIOUS / name).hardlink_to(self.path / name)
        finally:
            self._move(record, "", PREVIOUS)
            self._clear({name: position for name, position in current.items() if name != record})

    def _clear(self, files: dict[str, int]) -> None:
        """Files without a record go to the run in previous/ if they are its own, else to earlier/."""
        record = self._outputs.record
        recorded = self._position(record, PREVIOUS)
        run = set() if recorded is None else self._run_of(self.path / PREVIOUS / record, files)
        for name, position in files.items():
            if (self.path / name).resolve() in self._inputs:
                continue
            place = PREVIOUS if name in run and position < (recorded or 0) else EARLIER
            target = self.path / place / name
            if target.exists() and target.samefile(self.path / name):
                self._move(name, "", None)
            else:
                self._require_free(name, place)
                self._move(name, "", place)

    def _commit(self) -> None:
        record = self._outputs.record
        names = sorted(self._staged, key=lambda name: name == record)
        for name in names:
            self._require_free(name)
        self.retire()
        self._ledger.record({name: self._staged[name] for name in names})
        try:
            for name in names:
                if name == record:
                    sync_names(self.path)
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self._stage / name).replace(self.path / name)
        except BaseException:
            if (self._stage / record).exists():
                for name in names:
                    with suppress(OSError):
                        self._move(name, "", None)
            raise

    def _move(self, name: str, source: str, target: str | None) -> None:
        """Between the folder itself, "", and those in it. A `target` of None deletes the file."""
        file = self.path / source / name
        if target is None:
            file.unlink()
        else:
            (self.path / target / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(self.path / target / name)
        if "/" in name:
            with suppress(OSError):  # it is not empty
                file.parent.rmdir()

    def _run_of(self, record: Path, names: Iterable[str]) -> set[str]:
        listed = self._outputs.listed
        return set(names) if listed is None else {self._outputs.record, *listed(record)}.intersection(names)

    def _own_files(self, place: str = "") -> dict[str, int]:
        """This command's files there that are as pnpkit wrote them, each with its position in the ledger."""
        names = sorted(name for name in self._ledger.names if name == self._outputs.record or self._outputs.owns(name))
        return {name: position for name in names if (position := self._position(name, place)) is not None}

    def _position(self, name: str, place: str = "") -> int | None:
        file = self.path / place / name
        if not file.is_file() or file.is_symlink() or not file.resolve().is_relative_to(self.path.resolve()):
            return None
        return self._ledger.position(sha256(file), name)

    def _require_free(self, name: str, place: str = "") -> None:
        file = self.path / place / name
        if file.resolve() in self._inputs:
            raise InputError(f"{file} is an input, and an output would replace it; choose another folder")
        if (file.exists() or file.is_symlink()) and self._position(name, place) is None:
            raise InputError(f"{file} exists, and pnpkit did not write it; move it, or choose another folder")
        if (folder := file.parent).exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, where pnpkit needs a folder; move it, or choose another folder")


def json_text(document: Any) -> str:
    return json.dumps(finite(document), indent=2, allow_nan=False) + "\n"


def finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
