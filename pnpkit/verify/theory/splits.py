"""Whether calibrated bounds keep their promise: on random splits of all known images, and on the inputs themselves.

Random splits are exchangeable by construction, so they test the rule and show what chance alone does. Only the spec's
own split can show that the inputs are of another kind.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median, stdev

import numpy as np
from hypothesis import strategies
from torch import Tensor

from ...core.conformal import Bound, Calibration, Trial, as_percent, least_images, rank
from ..search.draws import explore

FALSE_ALARM = 0.005
"""The chance that one of the three tests of the inputs fails although they are like the calibration images."""
SPLITS = 400
STANDARD_ERRORS = 4


@dataclass(frozen=True)
class BoundedResult:
    name: str
    image: Tensor | None
    truth: Tensor | None
    half_widths: Tensor | None
    bound: Bound | None
    scale: float


@dataclass(frozen=True)
class Score:
    """How a calibration does on images that it has not seen."""

    covered: float
    pixels_covered: float
    ratio: float
    """The median of the bound over the error."""
    width: float
    """The map's mean width, over the least constant one that covers as many of these very pixels."""

    @classmethod
    def of(cls, calibration: Calibration, held_out: Sequence[Trial]) -> "Score":
        pixels = 1 - fmean(trial.missed(calibration.map_factor) for trial in held_out)
        errors = np.concatenate([trial.pixel_errors for trial in held_out])
        constant = float(np.quantile(errors, pixels, method="inverted_cdf"))
        width = calibration.map_factor * fmean(trial.mean_width for trial in held_out)
        return cls(
            fmean(trial.ratio <= calibration.factor for trial in held_out),
            pixels,
            median(calibration.factor / trial.ratio if trial.ratio else math.inf for trial in held_out),
            width / constant if constant else math.inf,
        )

    @classmethod
    def mean(cls, scores: Sequence["Score"]) -> "Score":
        return cls(*(fmean(values) for values in zip(*(vars(score).values() for score in scores), strict=True)))


@dataclass(frozen=True)
class Breach:
    summary: str
    what: str
    value: float
    limit: float
    worst: BoundedResult


@dataclass(frozen=True)
class Cohort:
    """The inputs that share a calibration."""

    calibration: Calibration
    results: list[BoundedResult]
    seeds: list[int]
    level: float
    """Its share of `FALSE_ALARM`."""

    @cached_property
    def bounds(self) -> list[Bound]:
        return [result.bound for result in self.results if result.bound]

    @cached_property
    def trials(self) -> list[Trial]:
        return [bound.trial for bound in self.bounds if bound.trial]

    @cached_property
    def own(self) -> Score | None:
        return Score.of(self.calibration, self.trials) if self.trials else None

    @cached_property
    def splits(self) -> list[Score]:
        pool, coverage = [*self.calibration.trials, *self.trials], self.calibration.coverage
        if (count := min(len(self.calibration.trials), len(pool) - 1)) < least_images(coverage):
            return []
        orders = ([pool[index] for index in np.random.default_rng(seed).permutation(len(pool))] for seed in self.seeds)
        return [Score.of(Calibration(order[:count], coverage), order[count:]) for order in orders]

    @property
    def outside(self) -> int:
        return sum(not bound.is_in_range for bound in self.bounds)

    @property
    def can_show_a_shift(self) -> bool:
        return bool(self.trials) and self._chance_of_misses(len(self.trials)) <= self.level

    def _chance_of_misses(self, misses: int) -> float:
        """Ranks among exchangeable ratios are uniform, so the misses have a beta-binomial law."""
        count = len(self.calibration.trials)
        position = rank(count, self.calibration.coverage)
        return _chance_of_at_least(misses, len(self.trials), count + 1 - position, position)

    @cached_property
    def breach(self) -> Breach | None:
        return self._faulty_rule() or self._missed_inputs() or self._strange_inputs()

    def _faulty_rule(self) -> Breach | None:
        promised = self.calibration.coverage
        for what, field in (("images", "covered"), ("pixels", "pixels_covered")) if self.splits else ():
            shares = [getattr(score, field) for score in self.splits]
            if (mean := fmean(shares)) < promised - STANDARD_ERRORS * stdev(shares) / math.sqrt(len(shares)) - 1e-9:
                summary = f"on random splits only {mean:.1%} of {what} are covered, not {as_percent(promised)}"
                return Breach(summary, f"the share of {what} covered on random splits", mean, promised, self.results[0])
        return None

    def _missed_inputs(self) -> Breach | None:
        if self.own is None:
            return None
        promised, count = self.calibration.coverage, len(self.trials)
        worst = self.results[int(np.argmax([trial.ratio for trial in self.trials]))]
        misses = round(count * (1 - self.own.covered))
        if (chance := self._chance_of_misses(misses)) <= self.level:
            summary = f"the error exceeds its bound on {misses} of {count} inputs, {_by_chance(chance)}"
            return Breach(summary, "the share of inputs within their bound", self.own.covered, promised, worst)
        pixels = self.own.pixels_covered
        chance = (1 + sum(score.pixels_covered <= pixels for score in self.splits)) / (1 + len(self.splits))
        if chance <= self.level and pixels < promised:
            summary = f"the maps cover only {pixels:.0%} of the inputs' pixels, {_by_chance(chance)}"
            return Breach(summary, "the share of the inputs' pixels within their map", pixels, promised, worst)
        return None

    def _strange_inputs(self) -> Breach | None:
        known, count = sum(math.isfinite(trial.predictor) for trial in self.calibration.trials), len(self.bounds)
        if known < 2 or (chance := _chance_of_at_least(self.outside, count, 2, known - 1)) > self.level:
            return None
        summary = (
            f"the predicted error lies outside the calibrated range on {self.outside} of {count} inputs, "
            f"{_by_chance(chance)}"
        )
        first = next(result for result in self.results if result.bound and not result.bound.is_in_range)
        what = "the share of inputs outside the calibrated range"
        return Breach(summary, what, self.outside / count, 2 / (known + 1), first)


def _chance_of_at_least(count: int, trials: int, a: int, b: int) -> float:
    from scipy.stats import betabinom  # slow to import, and every study imports this module

    return float(betabinom.sf(count - 1, trials, a, b))


def _by_chance(chance: float) -> str:
    return f"which has a chance of {chance:.1g} for inputs like the calibration images"


class Calibrated:
    """All of a spec's results with their bounds. Nothing is solved until a check or a theorem asks."""

    def __init__(self, solve: Callable[[], list[BoundedResult]], seed: int, budget: float) -> None:
        self._solve, self._seed, self._splits = solve, seed, round(SPLITS * max(1.0, budget))

    @cached_property
    def results(self) -> list[BoundedResult]:
        return self._solve()

    @property
    def unbounded(self) -> str | None:
        names = [result.name for result in self.results if result.bound is None]
        return f"{names[0]} has no bound, as a solve diverged" if names else None

    @property
    def doubts(self) -> list[str]:
        return list(dict.fromkeys(doubt for result in self.results if result.bound for doubt in result.bound.doubts))

    @cached_property
    def cohorts(self) -> list[Cohort]:
        members: dict[Calibration, list[BoundedResult]] = {}
        for result in self.results:
            if result.bound:
                members.setdefault(result.bound.calibration, []).append(result)
        # A constant score, since steering towards bad splits would bias their mean.
        drawn = explore(strategies.integers(0, 2**63), lambda _: 0.0, self._splits, self._seed)
        seeds = [seed for _, seed in drawn]
        return [Cohort(shared, results, seeds, FALSE_ALARM / len(members)) for shared, results in members.items()]

    @property
    def breach(self) -> Breach | None:
        return next((cohort.breach for cohort in self.cohorts if cohort.breach), None)
