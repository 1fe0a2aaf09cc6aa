"""Descent on a smooth objective converges to a stationary point. It needs no Lipschitz bound and no fixed point."""

import math
from collections.abc import Iterator

from ...core.energy import energy_of
from ...core.positivity import Floored
from ...core.schemes import Minimisation
from ...core.structure import StepOnEnergy, TracedEnergy, Wrapped
from ..certificates.proofs import Proof, vouched
from ..checks.contracts import Gradient
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem
from ..theory.descent import Breach, halting_kink, search

SMOOTH = (
    "build the energy from smooth layers, such as SiLU, GELU or softplus with average pooling, or use prior: energy"
)


def _trace(study: Study) -> Proof | None:
    proof = study.prover.proof(energy_of(study.working.prior), study.working.start["x"][:1])
    return proof if proof and isinstance(proof.structure, TracedEnergy) else None


def _why(breach: Breach | None) -> str | None:
    return breach.summary if breach else None


def is_a_gradient_step(study: Study) -> Premise:
    proof = study.prover.proof(study.working.prior)
    structure = proof.structure if proof else None
    while isinstance(structure, Wrapped):
        structure = structure.inner
    is_proved = isinstance(structure, StepOnEnergy) or vouched(study, study.working.prior)
    return Premise(
        "the prior is the gradient step on its energy", _why(study.of_prior.shared(search, "gradient")), is_proved
    )


def traced(study: Study) -> tuple[TracedEnergy, Proof | None]:
    proof = study.of_prior.shared(_trace)
    found = proof.structure if proof else None
    return found if isinstance(found, TracedEnergy) else TracedEnergy("no rule covers it"), proof


def is_smooth(study: Study) -> Premise:
    name, (found, proof) = "the energy is smooth", traced(study)
    if found.has_kink:
        return Premise(name, f"the energy is not smooth: {found.obstacle}", remedy=SMOOTH)
    if found.obstacle:
        return Premise(f"{name} (no proof, as {found.obstacle})", _why(study.shared(halting_kink)), remedy=SMOOTH)
    return Premise(name, certified=True, proofs=[proof])


def is_bounded_below(study: Study) -> Premise:
    name, (found, proof) = "the energy is bounded below", traced(study)
    if found.is_bounded_below:
        return Premise(name, certified=True, proofs=[proof])
    return Premise(name, _why(study.of_prior.shared(search, "floor")), remedy="end the energy in a sum of squares")


def _has_a_smooth_model(study: Study) -> Premise:
    """The built-in models are bilinear. Of any other, only the gradients can be tested."""
    name = "the forward map is smooth in every block"
    proof = study.prover.proof(study.working.operator)
    if proof and proof.sources == ("pnpkit:operators",):
        return Premise(name, certified=True, proofs=[proof])
    outcome = Gradient().run(study.of_operator)
    return Premise(name, outcome.summary if outcome.verdict == "failed" else None)


class Descent(Theorem):
    result, citation = "DESCENT", "Absil et al. 2005 and Attouch et al. 2013, for descent on an energy"
    schemes, blind = (Minimisation,), True

    def premises(self, study: Study) -> Iterator[Premise]:
        yield is_a_gradient_step(study)
        yield is_smooth(study)
        yield is_bounded_below(study)
        of_fidelity = study.prover.proof(study.working.problem.fidelity)
        # Another rule may vouch for a fidelity's code, which says nothing of its shape.
        is_known = of_fidelity is not None and of_fidelity.sources == ("pnpkit:fidelities",)
        yield Premise("the fidelity is smooth and bounded below", certified=is_known, proofs=[of_fidelity])
        if study.is_blind:
            yield _has_a_smooth_model(study)
        is_proved = vouched(study, study.working.solver)
        failing = None if is_proved else _why(study.shared(search, "steps"))
        yield Premise("each update passes the two tests, or is the backtracking step", failing, is_proved)

    def conclusion(self, study: Study) -> Conclusion:
        statement = (
            "from wherever the warm-up leaves it, every step lowers F = step g + E, and the run converges to a "
            "stationary point of F. That need not be the lowest point, nor near the truth. F includes a wall far "
            "beyond any picture. Given enough iterations, the run meets any tolerance above rounding"
        )
        if isinstance(study.working.problem.fidelity, Floored):
            statement += ". g includes a penalty on voxels below the floor, which they may still cross a little"
        if study.is_blind:
            statement += (
                ". F also holds each block of the operator near where the warm-up left it, so nothing is proved "
                "of that estimate"
            )
        return Conclusion(statement, converges=True, step_range=(0.0, math.inf))
