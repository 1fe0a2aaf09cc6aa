"""What the registered rules prove of a study's components."""

from ...core.krylov import lanczos
from ...core.structure import Curvature, PriorStructure, Spectrum
from ...core.tensors import noise_like, norm
from ..study import Study
from .prover import Proof, unwrapped


def vouched(study: Study, component: object) -> bool:
    """Whether a rule vouches for the component's code. If not, what it declares is a claim to test."""
    return study.prover.vouches_for(component)


def prior_proof(study: Study) -> Proof | None:
    return study.prior_proof


def prior_structure(study: Study) -> PriorStructure | None:
    """What is proved of the prior beneath its wrappers."""
    return unwrapped(prior_proof(study)).structure


def operator_proof(study: Study) -> Proof | None:
    """One whose structure is a `Spectrum`."""
    return study.shared(_operator_proof)


def _operator_proof(study: Study) -> Proof | None:
    rules, operator = study.prover, study.working.operator
    if study.is_blind:
        return None
    proof = rules.proof(operator) or rules.proof(
        study.precise.operator, study.precise.start["x"][:1], study.precise.operator_rounding
    )
    if proof is None or not isinstance(proof.structure, Spectrum):
        return None
    if not (proof.is_built_in and rules.vouches_for(operator)):
        _confirm(study, proof.structure, proof.note)
    return proof


def _confirm(study: Study, spectrum: Spectrum, note: str) -> None:
    """No guarantee may rest on a bound that one image refutes, whichever checks the spec names."""
    operator, start = study.precise.operator, noise_like(study.precise.start["x"][:1], study.seed)
    for x in (start, lanczos(operator.gram, start + 1, steps=30, tol=1e-4)[1]):
        gain, slack = float(norm(operator.A(x.clone())) / norm(x)) ** 2, 1e-5 + 4 * study.precise.operator_rounding
        if gain > spectrum.largest * (1 + slack) or gain < spectrum.smallest * (1 - slack):
            raise ArithmeticError(
                f"an image contradicts the certificate: |Ax|^2 / |x|^2 is {gain:.6g}, outside "
                f"[{spectrum.smallest:.6g}, {spectrum.largest:.6g}] ({note}); report this to the rule's authors"
            )


def proved_curvature(study: Study) -> float | None:
    """A c for which the fidelity's gradient is Lipschitz with c lambda."""
    proof = study.prover.proof(study.working.problem.fidelity)
    return proof.structure.factor if proof and isinstance(proof.structure, Curvature) else None
