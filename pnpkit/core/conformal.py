"""From images whose error is known to a bound for another image.

The bound on the RMS error is full conformal prediction with a ridge regression (Vovk, Gammerman and Shafer 2005),
and the map is conformal risk control (Angelopoulos et al. 2022).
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
RIDGE = 0.5
"""The penalty on the squared exponent of each trait. It was chosen on BSD400 and on simulated heads."""
LEAST_RATIO = 0.1
"""A smaller error over its predictor counts as this, so that an exact result cannot tilt the fit."""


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
    traits: tuple[float, ...] = ()
    """Logarithms of what else is known without the truth. Calibration finds out how the error depends on them."""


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
    traits: tuple[float, ...] = ()

    @classmethod
    def of(cls, error: Tensor, prediction: Prediction) -> "Trial":
        error, widths = error.abs().double(), prediction.widths.double()
        rms = float(error.square().mean().sqrt())
        pixels = _quantiles(error), _quantiles(error / widths)
        return cls(rms, prediction.size, float(widths.mean()), *pixels, prediction.traits)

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
    def _solved(self) -> list[Trial]:
        return [trial for trial in self.trials if math.isfinite(trial.error)]

    @property
    def gives_bounds(self) -> bool:
        """Whether few enough trials diverged."""
        return rank(len(self.trials), self.coverage) <= len(self._solved) and math.isfinite(self.map_factor)

    def factors(self, traits: Sequence[tuple[float, ...]]) -> np.ndarray:
        """What the predictors of results with these traits are multiplied by.

        log(error / predictor) is fitted to the traits of the trials and of one result, whose unknown error is varied.
        The fit treats them all alike, so the result's studentised residual is as likely to take one rank as another.
        It passes that of each trial at one error, which a rank-one update of the trials' own fit gives.
        """
        if (position := rank(len(self.trials), self.coverage)) > len(self._solved):
            return np.full(len(traits), math.inf)
        known, new = (np.array([(1.0, *row) for row in rows]) for rows in ([t.traits for t in self._solved], traits))
        logs = np.log([max(trial.ratio, LEAST_RATIO) for trial in self._solved])
        inverse = np.linalg.inv(known.T @ known + np.diag([0.0] + [RIDGE] * (known.shape[1] - 1)))
        exponents, leverages = inverse @ known.T @ logs, (known @ inverse * known).sum(1)
        pulls, spreads = new @ inverse @ known.T, 1 + (new @ inverse * new).sum(1, keepdims=True)
        slopes = np.sqrt(((1 - leverages).clip(0) + pulls**2 / spreads) / spreads) + pulls / spreads
        crossings = np.sort((logs - known @ exponents) / slopes, axis=1)
        factors: np.ndarray = np.exp(new @ exponents + crossings[:, position - 1])
        return factors

    @cached_property
    def map_factor(self) -> float:
        """The least that would miss few enough pixels even if the next image were missed altogether."""
        spare = (len(self.trials) + 1) * (1 - Fraction(str(self.coverage))) - 1
        ratios = np.concatenate([trial.pixel_ratios for trial in self.trials])
        position = len(ratios) - 1 - math.floor(spare * QUANTILES)
        return float(np.partition(ratios, position)[position])

    @cached_property
    def predictor_range(self) -> tuple[float, float]:
        known = [trial.predictor for trial in self._solved]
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

    @cached_property
    def factor(self) -> float:
        return float(self.calibration.factors([self.prediction.traits])[0])

    @property
    def rms(self) -> float:
        return self.factor * self.prediction.size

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
