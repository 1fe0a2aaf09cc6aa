"""What one image's measurements show. Each thing is found once, so that its problem is the same in every precision."""

import copy
import math
from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

from ..core.fidelity import Fidelity
from ..defaults.constants import FITTED, Constants
from ..defaults.noise import estimate_noise
from ..defaults.scans import quick_noise
from ..defaults.volumes import finest_noise
from ..spec.model import Spec
from .inputs import Input

T = TypeVar("T")


def _is_signed(truth: Tensor | None) -> bool:
    return truth is not None and (truth.is_complex() or bool(truth.min() < 0))


class Survey:
    def __init__(self, spec: Spec, entry: Input, scale: float, constants: Constants = FITTED) -> None:
        self.spec, self.scale, self.constants = spec, scale, constants
        self.count = spec.fidelity.simulated_count or 1.0
        """One count of the measurements, in the prior's units."""
        if spec.data.measurements:
            self.count = 1 / (entry.levels or 1) / scale
        self._coding_error = entry.original.coding_error / (entry.levels or 1) / scale if entry.truth is None else 0.0
        self.may_be_light = entry.is_volume and spec.data.nonnegative and not _is_signed(entry.truth)
        self._settled_noise: float | None = None
        self.unexplained = 0.0
        """The RMS of what no image explains of y, where the estimate of the noise has left that out."""
        self.inferred: list[str] = []
        self.warnings: list[str] = []
        self._found: dict[str, Any] = {}

    def once(self, what: str, find: Callable[[], T]) -> T:
        if what not in self._found:
            self._found[what] = find()
        return self._found[what]

    def afresh(self, noise: float) -> "Survey":
        """For the same measurements under another operator. Only their noise is kept, and nothing is told twice."""
        other = copy.copy(self)
        other._settled_noise, other._found, other.inferred, other.warnings = noise, {}, [], []
        return other

    def known_noise(self, fidelity: Fidelity) -> float | None:
        """The RMS of the noise on each real number of y, where the spec states or simulates it."""
        if self._settled_noise is not None:
            return self._settled_noise
        data = self.spec.data
        stated = (data.noise or 0) / self.scale
        if fidelity.gaussian:
            return None if data.measurements and data.noise is None else stated
        if data.measurements or not self.spec.fidelity.simulated_count:
            return None
        seen = fidelity.operator.measured(fidelity.y.new_ones(fidelity.y.shape))
        return math.sqrt(stated**2 + self.count * max(0.0, float(fidelity.y.sum() / seen.sum())))

    def noise(self, fidelity: Fidelity, found: float | None = None) -> float:
        """`found` stands in for the usual estimate, from here on."""
        known = self.known_noise(fidelity)
        # What the first estimate of an operator cannot explain acts as noise, however clean the data are.
        if known is not None and not fidelity.operator.is_blind:
            return known
        return max(known or 0.0, self.once("noise", lambda: self._estimated(fidelity, found)))

    def added_noise(self, fidelity: Fidelity) -> float:
        """The Gaussian noise that a simulation like these measurements adds to the fidelity's own."""
        data = self.spec.data
        if data.measurements and data.noise is None and not self.spec.fidelity.simulated_count:
            return self.noise(fidelity)
        return (data.noise or 0) / self.scale

    def _estimated(self, fidelity: Fidelity, found: float | None) -> float:
        if found is not None:
            noise = found
        elif quick := quick_noise(fidelity):
            noise, self.unexplained = quick
        elif fidelity.least is None:
            operator = fidelity.conditioning.evened() if fidelity.conditioning else fidelity.operator
            noise = estimate_noise(operator, fidelity.signal, not fidelity.gaussian, self.constants)
        else:  # a term for counts knows by itself where the noise is larger
            noise = finest_noise(fidelity, where_bright=fidelity.gaussian)
        # Compression takes away the fine detail in which noise would show, and leaves an error of its own.
        what = "error of the JPEG's compression" if self._coding_error > noise else "noise"
        noise = max(noise, self._coding_error)
        remedy = "; data.noise states it" if fidelity.gaussian and not fidelity.operator.is_blind else ""
        self.inferred.append(f"The {what} is estimated at {noise * self.scale:.3g}{remedy}.")
        return noise
