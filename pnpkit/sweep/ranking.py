"""The one rule by which settings are compared: a cell that went wrong counts before any score."""

import math
from collections import Counter
from dataclasses import dataclass, field

from .table import Row

AVERAGED = ("psnr", "ssim", "seconds")


@dataclass
class Tally:
    """The cells that share a setting."""

    statuses: Counter[str] = field(default_factory=Counter)
    unsolved: int = 0
    """How many have no result for some input, as after a divergence, a refusal or a timeout."""
    _sums: Counter[str] = field(default_factory=Counter, repr=False)
    _counts: Counter[str] = field(default_factory=Counter, repr=False)

    def add(self, row: Row) -> None:
        self.statuses[row["status"]] += 1
        if row["stop"] in (None, "diverged"):
            self.unsolved += 1
            return
        for figure in (figure for figure in AVERAGED if row[figure] is not None):
            self._sums[figure] += row[figure]
            self._counts[figure] += 1

    def mean(self, figure: str = "psnr") -> float | None:
        """Over the solved cells alone, so it compares only settings with the same `faults`."""
        return self._sums[figure] / self._counts[figure] if self._counts[figure] else None

    @property
    def faults(self) -> tuple[float, float]:
        """The share of the cells that were not solved, and of those that were not ok for any reason."""
        total = self.statuses.total()
        return self.unsolved / total, (total - self.statuses["ok"]) / total

    def rank(self, figure: str = "psnr") -> tuple[float, ...]:
        """Lower is better."""
        mean = self.mean(figure)
        return *self.faults, math.inf if mean is None else -mean

    @property
    def trouble(self) -> str:
        """As in "2 diverged, 1 failed of 4". Empty if all are ok."""
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.most_common() if status != "ok")
        return counts and f"{counts} of {self.statuses.total()}"
