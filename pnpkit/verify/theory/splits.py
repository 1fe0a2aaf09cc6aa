"""Whether calibrated bounds keep their promise: on random splits of all known images, and on the inputs themselves.

Random splits are exchangeable by construction, so they test the rule and show what chance alone does. Only the spec's
own split can show that the inputs are of another kind.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median, stdev

import numpy as np
from hypothesis import strategies
from torch import Tensor

from ...core.conformal import Bound, Calibration, Trial, as_percent, least_images
from ..search.draws import explore

FALSE_ALARM, TESTS = 0.01, 3
"""The chance that any of the tests of the inputs fails although they are like the calibration images."""
SPLITS = 400
RIVALS = 4
"""A test by splits fails if, with the spec's own, no more than this many of all that it draws do as badly."""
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
        solved = [trial for trial in held_out if math.isfinite(trial.error)]
        width = calibration.map_factor * fmean([trial.mean_width for trial in solved] or [0.0])
        factors = calibration.factors([trial.traits for trial in solved]).tolist() if solved else []
        margins = [factor / t.ratio if t.ratio else math.inf for factor, t in zip(factors, solved, strict=True)]
        covered = sum(margin >= 1 for margin in margins) / len(held_out)
        return cls(covered, pixels, median(margins or [0.0]), width / constant if constant else math.inf)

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
    """The share of `FALSE_ALARM` for each of its tests."""
    _scores: list[Score] = field(default_factory=list)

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
        return list(self._drawn(len(self.seeds)))

    def _drawn(self, number: int) -> Iterator[Score]:
        """Splits of the sizes that the spec's own has. Each is scored when it is first needed."""
        pool, coverage = [*self.calibration.trials, *self.trials], self.calibration.coverage
        count = min(len(self.calibration.trials), len(pool) - 1)
        for position in range(number if count >= least_images(coverage) else 0):
            if position == len(self._scores):
                lap, seed = position // len(self.seeds), self.seeds[position % len(self.seeds)]
                order = [pool[index] for index in np.random.default_rng([seed, lap]).permutation(len(pool))]
                self._scores.append(Score.of(Calibration(order[:count], coverage), order[count:]))
            yield self._scores[position]

    @property
    def outside(self) -> int:
        return sum(not bound.is_in_range for bound in self.bounds)

    @property
    def can_show_a_shift(self) -> bool:
        """Whether the worst of all splits is so rare that a test is likely to fail on it."""
        return math.comb(len(self.calibration.trials) + len(self.trials), len(self.trials)) * self.level >= 2

    def _rare(self, is_as_bad: Callable[[Score], bool]) -> float | None:
        """The chance of a split as bad as the spec's own, if it is within `level`. This is a permutation test."""
        rivals, number = 1, math.ceil(RIVALS / self.level)
        for score in self._drawn(number - 1):
            if (rivals := rivals + is_as_bad(score)) > RIVALS:
                return None
        return rivals / number

    @cached_property
    def breach(self) -> Breach | None:
        return self._faulty_rule() or self._missed_inputs() or self._strange_inputs()

    def _faulty_rule(self) -> Breach | None:
        promised = self.calibration.coverage
        for what, name in (("images", "covered"), ("pixels", "pixels_covered")) if self.splits else ():
            shares = [getattr(score, name) for score in self.splits]
            if (mean := fmean(shares)) < promised - STANDARD_ERRORS * stdev(shares) / math.sqrt(len(shares)) - 1e-9:
                summary = f"on random splits only {mean:.1%} of {what} are covered, not {as_percent(promised)}"
                return Breach(summary, f"the share of {what} covered on random splits", mean, promised, self.results[0])
        return None

    def _missed_inputs(self) -> Breach | None:
        if (own := self.own) is None:
            return None
        promised, count, pixels = self.calibration.coverage, len(self.trials), own.pixels_covered
        worst = self.results[int(np.argmax([t.error / b.rms for t, b in zip(self.trials, self.bounds, strict=True)]))]
        limit = own.covered, own.ratio * (1 + 1e-9)  # the spec's own split, drawn in another order, is as bad
        if own.covered < promised and (chance := self._rare(lambda score: (score.covered, score.ratio) <= limit)):
            misses = round(count * (1 - own.covered))
            summary = f"the error exceeds its bound on {misses} of {count} inputs, {_by_chance(chance)}"
            return Breach(summary, "the share of inputs within their bound", own.covered, promised, worst)
        if pixels < promised and (chance := self._rare(lambda score: score.pixels_covered <= pixels + 1e-9)):
            summary = f"the maps cover only {pixels:.0%} of the inputs' pixels, {_by_chance(chance)}"
            return Breach(summary, "the share of the inputs' pixels within their map", pixels, promised, worst)
        return None

    def _strange_inputs(self) -> Breach | None:
        known, count = sum(math.isfinite(trial.predictor) for trial in self.calibration.trials), len(self.bounds)
        if known < 2 or (chance := _chance_outside(self.outside, count, known)) > self.level:
            return None
        summary = (
            f"the predicted error lies outside the calibrated range on {self.outside} of {count} inputs, "
            f"{_by_chance(chance)}"
        )
        first = next(result for result in self.results if result.bound and not result.bound.is_in_range)
        what = "the share of inputs outside the calibrated range"
        return Breach(summary, what, self.outside / count, 2 / (known + 1), first)


def _chance_outside(outside: int, inputs: int, known: int) -> float:
    """Ranks are uniform, so the number of inputs beyond the extremes of `known` others has a beta-binomial law."""
    from scipy.stats import betabinom  # slow to import, and every study imports this module

    return float(betabinom.sf(outside - 1, inputs, 2, known - 1))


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
        return [
            Cohort(shared, results, seeds, FALSE_ALARM / TESTS / len(members)) for shared, results in members.items()
        ]

    @property
    def breach(self) -> Breach | None:
        return next((cohort.breach for cohort in self.cohorts if cohort.breach), None)
