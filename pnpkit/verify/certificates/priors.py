"""Certified bounds for priors, from their structure. None means that there is no proof."""

import math
from fractions import Fraction

import torch

from ...accel.layer import Activation, Layer
from ...core.prior import Prior
from ...core.structure import (
    ROUNDING,
    Averaged,
    Convolutional,
    Linear,
    PriorStructure,
    Projection,
    Shrinkage,
    Sparse,
    Wrapped,
    structure_of,
)
from ..study import Study
from .conv import ChainCertificate


def unwrapped(prior: Prior) -> tuple[PriorStructure | None, Fraction, float]:
    """The innermost structure, its weight in the prior, and the factor on its residual."""
    structure = structure_of(prior)
    if not isinstance(structure, Wrapped):
        return structure, Fraction(1), 1.0
    inner, weight, factor = unwrapped(structure.inner)
    return inner, weight * Fraction(structure.weight), factor * structure.weight * structure.residual_factor


def model_set(prior: Prior) -> Projection | Sparse | None:
    """The subspace, or the union of subspaces, that the prior projects onto."""
    structure, weight, _ = unwrapped(prior)
    is_projection = isinstance(structure, Projection | Sparse) and weight == 1
    return structure if is_projection and not _on_planes(prior) else None  # type: ignore[return-value]


def _on_planes(prior: Prior) -> bool:
    structure = structure_of(prior)
    return isinstance(structure, Wrapped) and (structure.planes or _on_planes(structure.inner))


def proved_lipschitz(study: Study, shift: float | Fraction, goal: float | None = None) -> float | None:
    """An upper bound on the Lipschitz constant of D - shift I. With a `goal`, worth some work to reach it."""
    structure, weight, _ = unwrapped(study.working.prior)
    # D - shift I = weight (inner - centre I). Fractions keep a bound of exactly 1 from rounding past it.
    centre = (Fraction(shift) - 1 + weight) / weight
    bound: float | Fraction
    match structure:
        case Projection() | Shrinkage(exact_prox=True):
            bound = Fraction(1, 2) + abs(Fraction(1, 2) - centre)
        case Averaged(theta):
            bound = Fraction(theta) + abs(1 - Fraction(theta) - centre)
        case Linear(matrix):
            shifted = matrix - float(centre) * torch.eye(len(matrix), dtype=matrix.dtype)
            size = float(torch.linalg.matrix_norm(shifted, 2))
            bound = size + ROUNDING * (size + 1e-4 * abs(centre))
        case Convolutional():
            bound = _network_bound(study, structure, float(centre), None if goal is None else goal / weight)
        case _:
            return None
    return float(weight * Fraction(bound)) if math.isfinite(bound) else None


def _network_bound(study: Study, network: Convolutional, centre: float, goal: float | None) -> float:
    layers, offset = network.chain.layers, network.skip - centre
    if len(layers) == 1 and layers[0].activation == Activation():
        weight = network.gain * layers[0].weight
        weight[(..., *layers[0].reach)] += offset * torch.eye(len(weight), dtype=weight.dtype)
        return ChainCertificate([Layer(weight)], study.shape[1:]).bound
    certificate = study.shared(_certificate)
    if goal is not None and network.gain:
        certificate.tune((goal - abs(offset)) / abs(network.gain), study.budget)
    return abs(offset) + abs(network.gain) * certificate.bound


def _certificate(study: Study) -> ChainCertificate:
    network = unwrapped(study.working.prior)[0]
    assert isinstance(network, Convolutional)
    return ChainCertificate(network.chain.layers, study.shape[1:])


def proved_averaged(study: Study) -> float | None:
    """A theta < 1 for which D is theta-averaged."""
    structure, weight, _ = unwrapped(study.working.prior)
    if isinstance(structure, Averaged):
        return float(weight * Fraction(structure.theta))
    candidates = sorted({weight / 2, Fraction(1, 2), weight, Fraction(9, 10), Fraction(999, 1000)} - {1})
    for theta in candidates:
        bound = proved_lipschitz(study, 1 - theta)
        if bound is not None and bound <= float(theta):
            return float(theta)
    return None


def proved_residual(study: Study) -> float | None:
    """An upper bound on |R(x)| for every x."""
    structure, _, factor = unwrapped(study.working.prior)
    return factor * structure.delta * (1 + ROUNDING) if isinstance(structure, Shrinkage) else None
