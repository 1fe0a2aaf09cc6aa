"""From images whose error is known to a bound for another image.

The bound on the RMS error is split conformal prediction, and the map is conformal risk control
(Angelopoulos et al. 2022).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from torch import Tensor

QUANTILES = 500
"""How many numbers stand for the pixels of one image."""


def least_images(coverage: float) -> int:
    share = Fraction(str(coverage))  # in floats, 0.9 / (1 - 0.9) is above 9
    return math.ceil(share / (1 - share))


def rank(count: int, coverage: float) -> int:
    """Which of `count` sorted ratios a further one stays within, with a probability of at least `coverage`."""
    return math.ceil((count + 1) * Fraction(str(coverage)))


def _quantiles(values: Tensor) -> np.ndarray:
    """The top of each equal share, so that counting those above a limit never counts too few pixels."""
    ordered = np.sort(values.cpu().numpy(), axis=None)
    return ordered[-(-np.arange(1, QUANTILES + 1) * ordered.size // QUANTILES) - 1].astype(float)


@dataclass(frozen=True)
class Prediction:
    """How large the error seems without the truth. Calibration scales both parts into bounds."""

    size: float
    widths: Tensor
    unseen: float = 0.0
    """The share of the pixels that lie in places which nothing measures."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A prediction beside the error that it was to predict, for one image."""

    error: float
    """The RMS."""
    predictor: float
    mean_width: float
    pixel_errors: np.ndarray
    pixel_ratios: np.ndarray
    """Quantiles of each pixel's error over its predicted width."""

    @classmethod
    def of(cls, error: Tensor, prediction: Prediction) -> "Trial":
        error, widths = error.abs().double(), prediction.widths.double()
        rms = float(error.square().mean().sqrt())
        return cls(rms, prediction.size, float(widths.mean()), _quantiles(error), _quantiles(error / widths))

    @classmethod
    def diverged(cls) -> "Trial":
        """No bound covers it. To leave it out would flatter the method."""
        return cls(math.inf, math.nan, math.nan, np.full(QUANTILES, math.inf), np.full(QUANTILES, math.inf))

    @property
    def ratio(self) -> float:
        return math.inf if math.isinf(self.error) else self.error / self.predictor

    def missed(self, map_factor: float) -> float:
        """The share of its pixels that the map misses, rounded up."""
        return float((self.pixel_ratios > map_factor).mean())


@dataclass(frozen=True, eq=False)
class Calibration:
    trials: Sequence[Trial]
    coverage: float

    @cached_property
    def factor(self) -> float:
        """What a predictor is multiplied by."""
        return sorted(trial.ratio for trial in self.trials)[rank(len(self.trials), self.coverage) - 1]

    @cached_property
    def map_factor(self) -> float:
        """The least that would miss few enough pixels even if the next image were missed altogether."""
        spare = (len(self.trials) + 1) * (1 - Fraction(str(self.coverage))) - 1
        ratios = np.concatenate([trial.pixel_ratios for trial in self.trials])
        position = len(ratios) - 1 - math.floor(spare * QUANTILES)
        return float(np.partition(ratios, position)[position])

    @cached_property
    def predictor_range(self) -> tuple[float, float]:
        known = [trial.predictor for trial in self.trials if math.isfinite(trial.predictor)]
        return min(known, default=math.nan), max(known, default=math.nan)


@dataclass(frozen=True, eq=False)
class Bound:
    """One result's bounds, in its own units."""

    calibration: Calibration
    prediction: Prediction
    trial: Trial | None
    """Where the result has a truth."""
    doubts: Sequence[str]
    """Each known reason why the stated coverage is not shown."""

    @property
    def rms(self) -> float:
        return self.calibration.factor * self.prediction.size

    @cached_property
    def half_widths(self) -> Tensor:
        return self.calibration.map_factor * self.prediction.widths

    @property
    def is_in_range(self) -> bool:
        low, high = self.calibration.predictor_range
        return low <= self.prediction.size <= high


def as_percent(coverage: float) -> str:
    """With all its digits, since 99.5% must not read as 100%."""
    return f"{100 * coverage:g}%"
