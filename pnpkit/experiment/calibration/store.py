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


class Store:
    def __init__(self) -> None:
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        self.folder = Path(os.environ.get("PNPKIT_CACHE") or Path(caches, "pnpkit")) / "calibration"
        self.warnings: list[str] = []

    def read(self, key: str) -> Trial | None:
        """None for a file that is missing or damaged."""
        try:
            numbers = np.array(json.loads((self.folder / f"{key}.json").read_bytes()), dtype=float)
        except (OSError, ValueError, TypeError):
            return None
        if numbers.shape != (3 + 2 * QUANTILES,):
            return None
        error, predictor, mean_width = numbers[:3].tolist()
        return Trial(error, predictor, mean_width, *np.split(numbers[3:], 2))

    def write(self, key: str, trial: Trial) -> None:
        numbers = [trial.error, trial.predictor, trial.mean_width, *trial.pixel_errors, *trial.pixel_ratios]
        try:
            write_atomically(self.folder / f"{key}.json", json.dumps(numbers).encode())
        except OSError as error:
            self.warnings = [
                f"The calibration could not be stored ({error.strerror}), so the next run repeats it; "
                "set PNPKIT_CACHE to a folder that can be written."
            ]
