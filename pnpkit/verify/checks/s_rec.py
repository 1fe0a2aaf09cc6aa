"""The set-restricted eigenvalue condition: |A(x - w)|^2 >= mu |x - w|^2 on a set."""

import itertools
import math
from dataclasses import replace

import torch
from torch import Tensor

from ...core.krylov import conjugate_gradients
from ...core.structure import Sparse
from ...core.subspaces import orthonormal_images
from ...core.tensors import flat, noise_like, norm, unflat, unit
from ...registry import ArraySource
from ..certificates.operators import Restricted, on_all_images, on_model, on_span
from ..certificates.priors import model_set
from ..search.spectrum import WeakPair, mu_of, sample_mu, search_mu, through_prior
from ..study import Study
from ..theory.steps import denoised, trajectories
from ..verdicts import Check, Interval, NotApplicable, Outcome, Reading, Witness, digits
from .claims import at_least, sentence


class MuCheck(Check):
    def __init__(self, limit: float | None) -> None:
        self.limit = limit

    def replay(self, study: Study, witness: Witness) -> Reading:
        x, z = (study.precise.tensor(witness.arrays[name])[None] for name in "xz")
        mu = through_prior(study.precise, x, z).mu if witness.notes["denoise"] else mu_of(study.precise, x, z)
        violated = self.limit is not None and mu < self.limit * (1 - study.operator_tolerance)
        return Reading("mu", mu, self.limit, violated)

    def outcome(
        self,
        study: Study,
        pair: WeakPair,
        proofs: list[Restricted | None],
        domain: str,
        search: str,
        denoise: bool = True,
    ) -> Outcome:
        proved = [proof.smallest for proof in (on_all_images(study), *proofs) if proof and proof.proved]
        lower, upper = max(proved, default=0.0), pair.mu if math.isfinite(pair.mu) else None
        if upper is None and lower == 0:
            raise NotApplicable(f"no two points of {domain} differ by more than rounding")
        interval = Interval(lower or None, upper, domain, self.limit, is_minimum=True)
        verdict = at_least(interval, study.operator_tolerance)
        witness = (
            Witness({"x": pair.x[0], "z": pair.z[0]}, {"denoise": denoise, "mu": upper}) if upper is not None else None
        )
        vanishes = upper is not None and upper <= 1e-9 * study.working.problem.smoothness()
        summary = f"on {domain}, {sentence('mu', interval, verdict, '≥', search)}"
        return Outcome(verdict, summary, {"mu": interval}, informative=not vanishes, witness=witness)


class SRec(MuCheck):
    def __init__(self, limit: float | None, domain: str, basis: ArraySource | None) -> None:
        super().__init__(limit)
        self.domain, self.basis = domain, basis
        self.concerns = ("runs",) if domain == "trajectory" else self.concerns

    def run(self, study: Study) -> Outcome:
        if self.domain == "subspace":
            return self._on_subspace(study)
        if self.domain == "trajectory":
            pair, values = _on_trajectories(study)
            outcome = self.outcome(
                study, pair, [], "the iterates followed and the truth", f"{len(values)} pairs", False
            )
        else:
            pair, values = study.shared(sample_mu)
            proofs = [study.shared(on_model, 2)]
            outcome = self.outcome(study, pair, proofs, f"{len(values)} pairs of denoised data", "sampled")
        return replace(outcome, details={"samples": values})

    def _on_subspace(self, study: Study) -> Outcome:
        if self.basis is None:
            if model_set(study.working.prior, study.registry) is None:
                raise NotApplicable("the prior does not project onto a subspace or a union of them; give a basis")
            pair, restricted, search = _on_model(study)
            return self.outcome(study, pair, [restricted], "the set that the prior projects onto", search)
        restricted = on_span(study, orthonormal_images(study.read(self.basis), study.shape))
        assert restricted.weakest is not None
        x, z = restricted.weakest, torch.zeros_like(restricted.weakest)
        pair = WeakPair(mu_of(study.precise, x, z), x, z)
        return self.outcome(study, pair, [restricted], f"the span of {self.basis}", "eigenvalues", False)


class SRecRange(MuCheck):
    def run(self, study: Study) -> Outcome:
        sampled, values = study.shared(sample_mu)
        if model_set(study.working.prior, study.registry):
            pair, restricted, search = _on_model(study)
            pair = min(pair, sampled, key=lambda candidate: candidate.mu)
        else:
            pair, restricted, search = (
                study.shared(search_mu),
                None,
                "a search along the weakest directions of A",
            )
        outcome = self.outcome(study, pair, [restricted], "Im(D)", search)
        summary = outcome.summary
        # With a null space, a well-behaved D is onto and mu is 0, whatever a search misses.
        if outcome.verdict == "passed" and not _is_injective(study):
            summary = f"on Im(D), mu {outcome.constants['mu']}: no evidence either way, as A has a null space"
            outcome = replace(outcome, verdict="measured")
        if values:
            summary += f"; sampling denoised data sees no less than {digits(sampled.mu)}"
        return replace(outcome, summary=summary, details={"samples": values})


def _is_injective(study: Study) -> bool:
    """Proved, or for someone else's operator at least not ruled out by its number of measurements."""
    if proved := on_all_images(study):
        return proved.smallest > 0
    setup = study.precise
    x = noise_like(setup.start["x"][:1], study.seed)
    return int(flat(setup.operator.A(x.clone())).count_nonzero()) >= flat(x).numel() and _recovers(study, x)


def _recovers(study: Study, x: Tensor) -> bool:
    gram = study.precise.operator.gram
    return bool(norm(conjugate_gradients(gram, gram(x), steps=500) - x) <= 1e-4 * norm(x))


def _on_model(study: Study) -> tuple[WeakPair, Restricted | None, str]:
    """The weakest pair of the prior's own subspace or sparse set, and the proof if there is one."""
    model, restricted = model_set(study.working.prior, study.registry), study.shared(on_model, 2)
    if restricted and restricted.weakest is not None:
        h, search = restricted.weakest, "eigenvalues"
    else:
        assert isinstance(model, Sparse)
        h, search = _weak_sparse_image(study, 2 * model.k), "truncated power iteration"
    x = study.precise.D(h)
    return through_prior(study.precise, x, x - h), restricted, search


def _weak_sparse_image(study: Study, entries: int) -> Tensor:
    """Truncated power iteration on lambda I - A'A (Yuan and Zhang 2013), from several starts."""
    setup = study.precise
    h = noise_like(setup.start["x"][:1].expand(8, *study.shape), study.seed)
    for _ in range(study.effort(200)):
        rows = flat(h - setup.operator.gram(h) / (1.01 * setup.problem.smoothness()))
        kept = rows.abs().topk(min(entries, rows.shape[1])).indices
        h = unit(unflat(torch.zeros_like(rows).scatter(1, kept, rows.gather(1, kept)), h))
    return h[norm(setup.operator.A(h.clone())).argmin()][None]


def _on_trajectories(study: Study) -> tuple[WeakPair, list[float]]:
    setup, found = study.precise, []
    for image, run in enumerate(study.shared(trajectories)):
        points = [setup.tensor(step.x) for step in denoised(run)] + (
            [] if setup.truth is None else [setup.truth[[image]]]
        )
        apart = [(a, b) for a, b in itertools.combinations(points, 2) if norm(a - b) > 30 * run[0].slack]
        found += [WeakPair(mu_of(setup, a, b), a, b) for a, b in apart]
    nothing = WeakPair(math.inf, setup.start["x"], setup.start["x"])
    return min(found, key=lambda pair: pair.mu, default=nothing), [pair.mu for pair in found]
