"""Whether a result is the answer to the cell as the driver sees it now."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..experiment.code import PACKAGE, Disk
from .cell import Result
from .identity import Identity


class Examiner:
    def __init__(self, versions: Mapping[str, str], digest: Callable[[Path], str | None]) -> None:
        self.versions, self.digest, self.disk = versions, digest, Disk()

    def still_holds(self, stored: Result) -> bool:
        """What a cell's hash cannot cover, since it shows only when the cell runs."""
        return "code" in stored and not self._later_changes(stored)

    def accepted(self, result: Result, ours: Identity) -> Result:
        """A new result as it is to be stored. If its process saw something else than the driver, the sweep stops."""
        if result["status"] == "crashed":
            return result
        theirs: Identity | None = result.pop("identity")
        if theirs is None:
            differences = [f"the spec, which was refused there ({result['message']})"]
        else:
            read = {file: found for file, found in result.get("inputs", {}).items() if file in ours.files}
            # Files in pnpkit's own folder count with its code, wherever that lies.
            result["further_inputs"] = {
                file: found
                for file, found in result.get("inputs", {}).items()
                if file not in ours.files and Path(file).parent.parts[-2:] != (PACKAGE.name, "weights")
            }
            differences = [
                *(f"the version of {name}" for name in _differing(self.versions, result["versions"])),
                *(f"the file {name}" for name in _differing(ours.files, {**theirs.files, **read})),
                *(f"the file {name}" for name in _differing(ours.files, theirs.files)),
                *self._later_changes(result),
            ] or ["the meaning of the spec"] * (not theirs.has_the_spec_of(ours))
        if differences:
            where = f"the worker {result['worker']}" if result.get("worker") else "the process that ran a cell"
            raise InputError(
                f"{where} and the driver differ in {', '.join(list(dict.fromkeys(differences))[:5])}, so its result "
                "was not stored. Give both the same files and packages, edit none during a sweep, and run it again"
            )
        return result

    def _later_changes(self, result: Result) -> list[str]:
        files = [file for file, was in result.get("further_inputs", {}).items() if self.digest(Path(file)) != was]
        modules = self.disk.differences(result["code"])
        return [*(f"the module {name}" for name in modules), *(f"the file {file}" for file in files)]


def _differing(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name, value in ours.items() if theirs.get(name) != value]
