"""Theorem 3 of Liu et al. 2021, with the premises that it really needs."""

import math
from collections.abc import Iterator

from ...core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent
from ..search.spectrum import lambda_bound
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem
from ..theory.equivalence import theorem_three_premises


class SameSolutions(Theorem):
    result, topic, citation = "P1-T3", "PnP equals RED", "Liu et al., Theorem 3, corrected"
    schemes, always_listed = (ProximalGradient, HalfQuadratic, DouglasRachford, RedDescent), True
    about_the_run = False

    def premises(self, study: Study) -> Iterator[Premise]:
        study.require_least_squares()
        yield from study.shared(theorem_three_premises)

    def conclusion(self, study: Study) -> Conclusion:
        # The range is that of T, unless the scheme has a prox. Its premises then say where the range ends.
        steps = (0.0, math.inf if study.require_a_scheme().uses_prox else 2 / lambda_bound(study))
        return Conclusion("PnP and RED have the same solutions, for any tau", step_range=steps)
