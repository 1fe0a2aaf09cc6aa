"""One small file for each calibration image that has been tried, named by the hash of all that it depends on.

So an interrupted calibration goes on where it stopped, and runs at the same time need no lock. A file holds
statistics of the error, and no picture.
"""

import json
import os
from pathlib import Path

import numpy as np

from ...core.conformal import QUANTILES, Trial
from ...io.atomic import write_atomically
from ..fingerprint import Fingerprint
from .method import Method


class Store:
    """The trials of one method. A key is whatever else they depend on."""

    def __init__(self, method: Method) -> None:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        self._folder = Path(os.environ.get("PNPKIT_CACHE") or Path(caches, "pnpkit")) / "calibration"
        self._method = method
        self.warnings: list[str] = []

    def read(self, key: object) -> Trial | None:
        """None for a file that is missing or damaged, or was made by a module that has been edited since."""
        modules = self._method.modules
        try:
            stored = json.loads(self._file(key).read_bytes())
            is_edited = any(modules.get(name, was) != was for name, was in dict(stored["modules"]).items())
            error, predictor, mean_width, *traits = map(float, stored["numbers"])
            pixels = np.array(stored["pixels"], dtype=float).reshape(2, QUANTILES)
        except (OSError, ValueError, TypeError, KeyError):
            return None
        return None if is_edited else Trial(error, predictor, mean_width, pixels[0], pixels[1], tuple(traits))

    def write(self, key: object, trial: Trial) -> None:
        if self._method.opaque:
            self.warnings = [f"The calibration is not stored, so the next run repeats it: {self._method.opaque}."]
            return
        stored = {
            "numbers": [trial.error, trial.predictor, trial.mean_width, *trial.traits],
            "pixels": [trial.pixel_errors.tolist(), trial.pixel_ratios.tolist()],
            "modules": self._method.modules,
        }
        try:
            write_atomically(self._file(key), json.dumps(stored).encode())
        except OSError as error:
            self.warnings = [
                f"The calibration could not be stored ({error.strerror}), so the next run repeats it; "
                "set PNPKIT_CACHE to a folder that can be written."
            ]

    def _file(self, key: object) -> Path:
        return self._folder / f"{Fingerprint((self._method.digests, key)).digest}.json"
