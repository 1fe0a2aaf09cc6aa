"""Certified eigenvalues of A'A: on all images, on a subspace, and on the sparse images."""

import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...core.structure import ROUNDING, Projection, Sparse, Spectrum
from ...core.tensors import flat
from ..study import Study
from .priors import model_set
from .proofs import operator_proof

MAX_SUPPORTS, MAX_ENTRIES = 500_000, 1024


@dataclass(frozen=True)
class Restricted:
    """smallest |h|^2 <= |Ah|^2 <= largest |h|^2 for every h in a set, with rounding allowed for."""

    smallest: float
    largest: float
    weakest: Tensor | None = None
    """An h that attains `smallest`."""
    proved: bool = True
    """False where no rule has proved anything of the operator, or it does not compute in float64."""


def on_all_images(study: Study) -> Restricted | None:
    spectrum = _spectrum(study)
    return None if spectrum is None else _widened(study, spectrum.smallest, spectrum.largest, None)


def on_span(study: Study, basis: Tensor) -> Restricted:
    """For an orthonormal basis. Liu et al. 2021, Assumption 2, on a subspace."""
    basis = study.precise.tensor(basis).to(study.precise.start["x"].dtype)
    eigenvalues, vectors = torch.linalg.eigh(_gram(study, basis))
    weakest = torch.tensordot(vectors[:, 0].to(basis), basis, dims=1)[None]
    return _widened(study, float(eigenvalues[0]), float(eigenvalues[-1]), weakest)


def on_sparse(study: Study, k: int) -> Restricted | None:
    """For every support of k entries; None where there are too many to go through."""
    entries = math.prod(study.shape)
    k = min(k, entries)
    if entries > MAX_ENTRIES or math.comb(entries, k) * max(1, k // 4) ** 2 > MAX_SUPPORTS * study.budget:
        return None
    units = study.precise.tensor(torch.eye(entries)).view(entries, *study.shape)
    gram = _gram(study, units)
    supports = torch.tensor(list(itertools.combinations(range(entries), k)))
    eigenvalues = torch.cat([torch.linalg.eigvalsh(gram[s[:, :, None], s[:, None]]) for s in supports.split(10_000)])
    support = supports[eigenvalues[:, 0].argmin()]
    vector = torch.linalg.eigh(gram[support][:, support]).eigenvectors[:, 0]
    weakest = torch.tensordot(vector.to(units), units[support], dims=1)[None]
    return _widened(study, float(eigenvalues.min()), float(eigenvalues.max()), weakest)


def on_model(study: Study, terms: int) -> Restricted | None:
    """For sums of `terms` points of the set that the prior projects onto. Ask through `study.shared`."""
    match model_set(study.working.prior, study.registry):
        case Projection(basis):
            return on_span(study, basis)
        case Sparse(k):
            return on_sparse(study, terms * k)
    return None


def _spectrum(study: Study) -> Spectrum | None:
    proof = operator_proof(study)
    return proof.structure if proof and isinstance(proof.structure, Spectrum) else None


def _gram(study: Study, images: Tensor) -> Tensor:
    measured = torch.cat([flat(study.precise.operator.A(part.clone())) for part in images.split(64)])
    return (measured @ measured.T).cpu()


def _widened(study: Study, smallest: float, largest: float, weakest: Tensor | None) -> Restricted:
    spectrum = _spectrum(study)
    margin = 1e-3 * ROUNDING * (spectrum.largest if spectrum else largest)
    lower, upper = max(0.0, smallest * (1 - ROUNDING) - margin), largest * (1 + ROUNDING) + margin
    is_exact = weakest is None or study.precise.operator_rounding <= ROUNDING
    return Restricted(lower, upper, weakest, proved=spectrum is not None and is_exact)
