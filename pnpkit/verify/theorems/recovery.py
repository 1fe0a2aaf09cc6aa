"""Theorems 1 and 2 of Liu et al. 2021, corrected, for every scheme that has an error recursion."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ...core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem
from ..theory.divergence import solution_of
from ..theory.rates import best_rate
from ..theory.remedies import rate_is_below_one
from ..theory.steps import Step, size
from ..verdicts import digits

EXACT = 1e-3
"""The largest error, relative to the image, that still counts as recovery to rounding."""
STOPPING = 4
"""How many times its residual a run that has stopped may be from the recursion, across the parts of its state."""


def _truths(study: Study) -> list[Step]:
    assert study.working.truth is not None
    return [Step.at(study, image, truth[None]) for image, truth in enumerate(study.working.truth)]


def _limits(study: Study) -> list[tuple[float, float]]:
    """For each image, a bound on the error in the limit, and the size of the state there."""
    rate, found = study.shared(best_rate), []
    for truth in _truths(study):
        # The radius is a proof only with the rounding of its own terms added.
        radius = rate.radius(truth.precise) + truth.precise.slack / (1 - rate.c)
        found.append((radius, size(truth.x) + size(truth.precise.anchor.point - truth.precise.x)))
    return found


def _shortfall(study: Study) -> float:
    """How far from its limit a run may stop, as a share of its size."""
    return STOPPING * study.working.schedule.tol / (1 - study.shared(best_rate).c)


def _radii(study: Study) -> Iterator[float]:
    """For each image, a bound on the error where its run stops: at the tolerance, or when the iterations run out."""
    short, c = _shortfall(study), study.shared(best_rate).c
    for image, (radius, state) in enumerate(study.shared(_limits)):
        end, at_tolerance = solution_of(study, image), (radius + short * state) / (1 - short)
        last_update = 0.0 if end.stop == "converged" else end.residual * math.hypot(*map(size, end.state.values()))
        yield max(at_tolerance, radius + STOPPING * last_update / (1 - c))


class BoundedError(Theorem):
    result, topic, citation = "P1-T2", "Error bound", "Liu et al., Theorem 2, corrected"
    schemes, always_listed = (ProximalGradient, HalfQuadratic, DouglasRachford, RedDescent), True
    statement = "the error stays bounded"

    def premises(self, study: Study) -> Iterator[Premise]:
        study.require_least_squares()
        if study.working.truth is None:
            yield Premise("the truth is known", "the distance to the truth needs ground truth")
            return
        rate = study.shared(best_rate)
        yield rate_is_below_one(study, rate)
        if rate.c < 1 and _shortfall(study) >= 1:
            failing = f"at the rate {digits(rate.c)}, a run that meets its tolerance may still be far from its limit"
            remedy = f"set tol well below {(1 - rate.c) / STOPPING:.1g}"
            yield Premise("the tolerance is tight enough", failing, remedy=remedy)

    def conclusion(self, study: Study) -> Conclusion:
        rate, radii = study.shared(best_rate), list(_radii(study))
        # A sampled mu belongs to this step's iterates, and so promises nothing for another step or another pair.
        grounds = rate.source + ("" if rate.contracts else ". Residuals may shrink more slowly than at this rate")
        steps = rate.steps() if rate.certified else None
        return Conclusion(
            self.statement, rate.certified and rate.contracts, steps, rate.c, rate.distance(study), radii, grounds
        )


class ExactRecovery(BoundedError):
    result, topic, citation = "P1-T1", "Exact recovery", "Liu et al., Theorem 1, corrected"
    statement = "given enough iterations, the run recovers the truth, to its tolerance and the rounding of the data"

    def premises(self, study: Study) -> Iterator[Premise]:
        name, bounded = "the truth is a fixed point, to rounding", list(super().premises(study))
        yield from bounded
        if not all(premise.holds for premise in bounded):
            return
        for truth, (radius, _) in zip(_truths(study), study.shared(_limits), strict=True):
            noise = truth.rounding * size(truth.x)
            if size(truth.grad) / truth.problem.smoothness() > noise:
                yield Premise(name, "the data are noisy")
            elif size(truth.R) > noise:
                yield Premise(name, "the prior changes the true image, so R(x*) is not 0")
            elif radius > EXACT * (size(truth.x) or 1):
                yield Premise(name, "c is so near 1 that the rounding of the data hides exact recovery")
            else:
                continue
            return
        yield Premise(name, certified=True)  # the radius has what is left of it

    def conclusion(self, study: Study) -> Conclusion:
        return replace(super().conclusion(study), converges=True)
