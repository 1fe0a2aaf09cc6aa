"""How far a fixed point can move when the measurements do. Only proved constants count."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from ...core.composition import Weighted
from ...core.positivity import is_floored_least_squares
from ...core.schemes import DouglasRachford, HalfQuadratic, ProximalGradient, RedDescent
from ..certificates.operators import on_all_images
from ..certificates.priors import proved_lipschitz
from ..certificates.proofs import operator_proof, prior_proof
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem
from ..theory.rates import proved_rate, rated
from ..verdicts import digits
from ..wording import kind_of_prior


@dataclass(frozen=True)
class _Limit:
    amplification: float
    grounds: str


def weighting(study: Study) -> str:
    """What must follow the word "measurements", where a length in y is not one in the user's data."""
    return " (each times the root of its weight)" if isinstance(study.working.operator, Weighted) else ""


def _theta(study: Study) -> Fraction:
    """RED needs a monotone I - D. The others need D to be the resolvent of a monotone map."""
    return Fraction(1) if type(study.scheme) is RedDescent else Fraction(1, 2)


def _is_monotone(study: Study) -> bool:
    bound = proved_lipschitz(study.of_prior, 1 - _theta(study))
    return bound is not None and bound <= _theta(study)


def _by_monotony(study: Study) -> _Limit | None:
    """The difference h of two fixed points has <Ah - dy, Ah> <= 0, in the inner product that the scheme weights."""
    spectrum = on_all_images(study.of_operator)
    if not (spectrum and spectrum.smallest > 0 and _is_monotone(study)):
        return None
    grounds = f"the prior is {kind_of_prior(float(_theta(study)))}, and mu ≥ {spectrum.smallest:.4g} on all images"
    return _Limit(1 / math.sqrt(spectrum.smallest), grounds)


def _by_contraction(study: Study) -> _Limit | None:
    """|h| <= c |h| + K |what dy adds to one step|."""
    if not study.working.problem.fidelity.least_squares:
        return None
    scheme, rate, spectrum = rated(study), study.shared(proved_rate), on_all_images(study.of_operator)
    lipschitz = proved_lipschitz(study.of_prior, scheme.shift)
    if not (rate and rate.certified and rate.contracts and rate.c < 1 and spectrum) or lipschitz is None:
        return None
    push = study.step_size * math.sqrt(spectrum.largest)
    if scheme.uses_prox:  # gamma s / (1 + gamma s^2) peaks at half the root of gamma
        push = min(push, math.sqrt(study.step_size) / 2)
    grounds = f"the step is a contraction with c = {digits(rate.c)}, as {rate.source}"
    return _Limit(scheme.prior_factor(lipschitz) * push / (1 - rate.c), grounds)


def _limit(study: Study) -> _Limit | None:
    limits = filter(None, (_by_monotony(study), _by_contraction(study)))
    return min(limits, key=lambda limit: limit.amplification, default=None)


class Stable(Theorem):
    result, topic, citation = "STABLE", "Stability", "for monotone priors and contractions"
    schemes = (ProximalGradient, HalfQuadratic, DouglasRachford, RedDescent)

    def premises(self, study: Study) -> Iterator[Premise]:
        # The gradient of the floor's penalty is monotone, so it only adds to the prior's side of the inequality.
        if type(study.scheme) is HalfQuadratic or not is_floored_least_squares(study.working.problem.fidelity):
            study.require_least_squares()
        kind, proofs = (
            kind_of_prior(float(_theta(study))),
            [prior_proof(study.of_prior), operator_proof(study.of_operator)],
        )
        name = f"the prior is {kind}, or the step is a contraction"
        if study.shared(_limit) or (_is_monotone(study) and type(study.scheme) is not HalfQuadratic):
            yield Premise(name, certified=True, proofs=proofs)
        elif _is_monotone(study):
            yield Premise(name, "for this scheme, the operator must be proved injective or the step a contraction")
        else:
            yield Premise(name, f"the prior is not proved to be {kind}, nor the step to be a contraction")

    def conclusion(self, study: Study) -> Conclusion:
        measurements = f"measurements y1 and y2{weighting(study)}"
        floor = ", the floor" * is_floored_least_squares(study.working.problem.fidelity)  # y may have chosen it too
        opening = f"with the prior's strength{floor} and the step held, any fixed points for {measurements}"
        if limit := study.shared(_limit):
            statement = f"{opening} have |x1 - x2| ≤ {digits(limit.amplification)} |y1 - y2|"
            return Conclusion(statement, grounds=limit.grounds, amplification=limit.amplification)
        statement = (
            f"{opening} have |A(x1 - x2)| ≤ |y1 - y2|. The operator is not proved to be injective, so nothing bounds "
            "how far the picture itself moves"
        )
        return Conclusion(statement, amplification=math.inf)
