"""What the registered rules prove of a study's components."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

from ...core.krylov import lanczos
from ...core.structure import Curvature, PriorStructure, Spectrum, Wrapped
from ...core.tensors import noise_like, norm
from .prover import Proof, Prover

if TYPE_CHECKING:
    from ..study import Study


def prover(study: Study) -> Prover:
    """Ask through `study.shared`."""
    return Prover(study.registry, study.shape)


def vouched(study: Study, component: object) -> bool:
    """Whether a rule vouches for the component's code. If not, what it declares is a claim to test."""
    return study.shared(prover).vouches_for(component)


def prior_proof(study: Study) -> Proof | None:
    return study.shared(_prior_proof)


def _prior_proof(study: Study) -> Proof | None:
    proof = study.shared(prover).proof(study.working.prior)
    return proof if unwrapped(proof).structure else None


@dataclass(frozen=True)
class Core:
    """A prior as (1 - weight) I + weight D, for a D of this structure."""

    structure: PriorStructure | None
    weight: Fraction
    residual_factor: float
    """On the bound of D's residual."""
    planes: bool
    """Whether D sees the image's planes one at a time."""


def unwrapped(proof: Proof | None) -> Core:
    structure, weight, factor, planes = proof.structure if proof else None, Fraction(1), 1.0, False
    while isinstance(structure, Wrapped):
        weight, factor = weight * Fraction(structure.weight), factor * structure.weight * structure.residual_factor
        structure, planes = structure.inner, planes or structure.planes
    return Core(structure if isinstance(structure, PriorStructure) else None, weight, factor, planes)


def prior_structure(study: Study) -> PriorStructure | None:
    """What is proved of the prior beneath its wrappers."""
    return unwrapped(prior_proof(study)).structure


def operator_proof(study: Study) -> Proof | None:
    """One whose structure is a `Spectrum`."""
    return study.shared(_operator_proof)


def _operator_proof(study: Study) -> Proof | None:
    rules, operator = study.shared(prover), study.working.operator
    if study.is_blind:
        return None
    proof = rules.proof(operator) or rules.proof(
        study.precise.operator, study.precise.start["x"][:1], study.precise.operator_rounding
    )
    if proof is None or not isinstance(proof.structure, Spectrum):
        return None
    if not rules.vouches_for(operator):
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
    proof = study.shared(prover).proof(study.working.problem.fidelity)
    return proof.structure.factor if proof and isinstance(proof.structure, Curvature) else None
