"""An averaged map that has a fixed point converges to one, also after departures with a finite sum."""

import math
from collections.abc import Iterator

from ...core.positivity import is_floored_least_squares
from ...core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent, Scheme
from .. import premises
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem


class Averaged(Theorem):
    result, citation, always_listed = "AVG", "Combettes 2001, for averaged maps", True
    schemes: tuple[type[Scheme], ...] = (ProximalGradient, HalfQuadratic, RedDescent)

    def premises(self, study: Study) -> Iterator[Premise]:
        if not is_floored_least_squares(study.working.problem.fidelity):  # the proof needs only a convex, smooth g
            study.require_least_squares()
        yield premises.averaged(study, study.require_a_scheme().theta)
        yield premises.step_is_safe(study)

    def conclusion(self, study: Study) -> Conclusion:
        steps = (0.0, premises.step_is_safe(study).largest_step or math.inf)
        return Conclusion("the run converges if it has a fixed point", converges=True, step_range=steps)


class FirmlyNonexpansive(Averaged):
    result, citation, always_listed = "DRS-AVG", "Combettes 2001, for ADMM as Douglas-Rachford", False
    schemes = (DouglasRachford,)
