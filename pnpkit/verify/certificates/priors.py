"""Certified bounds for priors, from their structure. None means that there is no proof."""

import math
from fractions import Fraction

import torch

from ...core.bounds import Bounds
from ...core.prior import Prior
from ...core.structure import ROUNDING, Averaged, Convolutional, Linear, Projection, Shrinkage, Sparse
from ...registry import Registry
from ..study import Study
from .graph import GraphCertificate
from .proofs import prior_proof, prior_structure
from .prover import Prover, unwrapped


def model_set(prior: Prior, registry: Registry) -> Projection | Sparse | None:
    """The subspace, or the union of subspaces, that the prior projects onto."""
    core = unwrapped(Prover(registry, ()).proof(prior))
    is_whole = core.weight == 1 and not core.planes
    return core.structure if isinstance(core.structure, Projection | Sparse) and is_whole else None


def proved_lipschitz(study: Study, shift: float | Fraction, goal: float | None = None) -> float | None:
    """An upper bound on the Lipschitz constant of D - shift I. With a `goal`, worth some work to reach it."""
    core = unwrapped(prior_proof(study))
    structure, weight = core.structure, core.weight
    # D - shift I = weight (inner - centre I). Fractions keep a bound of exactly 1 from rounding past it.
    centre = (Fraction(shift) - 1 + weight) / weight
    bound: float | Fraction
    match structure:
        case Projection() | Shrinkage(exact_prox=True):
            bound = Fraction(1, 2) + abs(Fraction(1, 2) - centre)
        case Averaged(theta):
            bound = Fraction(theta) + abs(1 - Fraction(theta) - centre)
        case Bounds():
            bound = _from_bounds(structure, centre)
        case Linear(matrix):
            shifted = matrix - float(centre) * torch.eye(len(matrix), dtype=matrix.dtype)
            size = float(torch.linalg.matrix_norm(shifted, 2))
            bound = size + ROUNDING * (size + 1e-4 * abs(centre))
        case Convolutional():
            bound = study.shared(_certificate).bound(centre, None if goal is None else goal / weight)
        case _:
            return None
    return float(weight * Fraction(bound)) if math.isfinite(bound) else None


def _from_bounds(bounds: Bounds, centre: Fraction) -> Fraction | float:
    """Each bound says that D - middle I is Lipschitz with some radius."""
    balls = [(Fraction(0), bounds.lipschitz), (Fraction(1), bounds.alpha)]
    balls.append((1 - Fraction(bounds.averaged or 0), bounds.averaged))
    found = [Fraction(radius) + abs(middle - centre) for middle, radius in balls if radius is not None]
    return min(found) if found else math.inf


def _certificate(study: Study) -> GraphCertificate:
    network = prior_structure(study)
    assert isinstance(network, Convolutional)
    return GraphCertificate(network.graph, study.budget)


def proved_averaged(study: Study) -> float | None:
    """A theta < 1 for which D is theta-averaged."""
    core = unwrapped(prior_proof(study))
    structure, weight = core.structure, core.weight
    if isinstance(structure, Averaged):
        return float(weight * Fraction(structure.theta))
    candidates = {weight / 2, Fraction(1, 2), weight, Fraction(9, 10), Fraction(999, 1000)}
    if isinstance(structure, Bounds) and structure.averaged:
        candidates.add(weight * Fraction(structure.averaged))
    for theta in sorted(candidates - {1}):
        bound = proved_lipschitz(study, 1 - theta)
        if bound is not None and bound <= float(theta):
            return float(theta)
    return None


def proved_residual(study: Study) -> float | None:
    """An upper bound on |R(x)| for every x."""
    core = unwrapped(prior_proof(study))
    delta = core.structure.delta if isinstance(core.structure, Shrinkage | Bounds) else None
    return None if delta is None else core.residual_factor * delta * (1 + ROUNDING)
