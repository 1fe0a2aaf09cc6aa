"""Whether one step of the solver brings its iterates closer together."""

import itertools
import math

import torch

from ...core.schemes import RatedScheme
from ...core.tensors import flat
from ..foundations import map_is_proved, prox_is_exact
from ..study import Study
from ..theory.rates import proved_rate
from ..theory.steps import Step, anchors, denoised, size, trajectories
from ..verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness


def _ratio(a: Step, b: Step) -> tuple[float, float]:
    """|Ta - Tb| / |a - b|, and how far rounding can move it."""
    distance = size(a.point - b.point)
    rounding = a.setup.rounding * (size(a.point) + size(b.point) + size(a.next_point) + size(b.next_point))
    return (size(a.next_point - b.next_point) / distance, rounding / distance) if distance else (0.0, 1.0)


def _contracts(ratio: float, rounding: float) -> bool:
    """A ratio of 1 to float64's rounding is no contraction. In float32 that would prove too little."""
    return ratio < (1 - rounding if rounding < 1e-8 else 1 + rounding)


def _screened(steps: list[Step]) -> list[tuple[float, Step, Step]]:
    """The pairs that lie well above rounding, each with a lower bound on its ratio."""
    before = torch.pdist(flat(torch.cat([step.point for step in steps])).double()).tolist()
    after = torch.pdist(flat(torch.cat([step.next_point for step in steps])).double()).tolist()
    rounding = 4 * steps[0].setup.rounding * max(size(step.point) for step in steps)
    pairs = zip(itertools.combinations(steps, 2), before, after, strict=True)
    return [((later - rounding) / apart, a, b) for (a, b), apart, later in pairs if apart > 100 * rounding]


class Contraction(Check):
    concerns = ("runs",)

    def prove(self, study: Study) -> Outcome:
        interval = Interval(None, _proved(study), "any two iterates", 1.0)
        if interval.upper is None or interval.upper >= 1:
            raise NotApplicable("no rate below 1 is proved")
        return Outcome("certified", f"{_what(study)} by c {interval}: proved < 1", {"c": interval})

    def run(self, study: Study) -> Outcome:
        study.require_a_scheme()
        pairs = []
        for run, anchor in zip(study.shared(trajectories), study.shared(anchors), strict=True):
            points = denoised(run) + [anchor] * (size(anchor.R) <= anchor.slack / 10)
            pairs += _screened(points)
        pairs.sort(key=lambda pair: -pair[0])
        upper = _proved(study)
        if not pairs and (upper is None or upper >= 1):
            raise NotApplicable("the iterates do not move, so they form no pair")
        confirmed = [(_ratio(a.precise, b.precise), a.precise, b.precise) for _, a, b in pairs[:2]]
        lower, witness, contracts, undecided = None, None, True, False
        if confirmed:
            (ratio, rounding), a, b = max(confirmed, key=lambda pair: pair[0][0])
            lower, contracts = max(0.0, ratio - rounding), _contracts(ratio, rounding)
            undecided = ratio + rounding >= 1
            witness = Witness({"x": a.point[0], "z": b.point[0]}, {"image": a.image})
        interval = Interval(lower, upper, f"{len(pairs)} pairs of iterates", 1.0 if study.named else None)
        constants, summary = {"c": interval}, f"{_what(study)} by c {interval}, on {interval.domain}"
        if not study.named:
            return Outcome("measured", summary, constants, witness=witness)
        if not contracts:
            return Outcome("failed", f"{summary}, so it does not contract them", constants, witness=witness)
        if upper is not None and upper < 1:
            return Outcome("certified", f"{summary}: proved < 1", constants, witness=witness)
        if undecided:
            summary += ": too near 1 to tell in this prior's precision"
            return Outcome("measured", summary, constants, informative=False, witness=witness)
        return Outcome("passed", f"{summary}: none is stretched; other pairs may be", constants, witness=witness)

    def replay(self, study: Study, witness: Witness) -> Reading:
        a, b = (Step.at_point(study, witness.notes["image"], witness.arrays[name][None], precise=True) for name in "xz")
        ratio, rounding = _ratio(a, b)
        return Reading("the ratio of one step", ratio, 1.0, not _contracts(ratio, rounding))


def _what(study: Study) -> str:
    return f"a step multiplies distances in {study.require_a_scheme().variable}"


def _proved(study: Study) -> float | None:
    if not (
        isinstance(study.scheme, RatedScheme) and map_is_proved(study) and study.working.problem.fidelity.least_squares
    ):
        return None
    rate = study.shared(proved_rate)
    if study.scheme.uses_prox and not prox_is_exact(study).certified:
        return None
    return rate.c if rate and rate.certified and rate.contracts and rate.c < math.inf else None
