"""Lipschitz constants of the prior: a searched pair from below, a certificate from above."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, replace
from fractions import Fraction

from ...core.structure import Averaged
from ..certificates.priors import proved_lipschitz
from ..certificates.proofs import prior_proof, prior_structure
from ..precision import DOUBLE
from ..search.lipschitz import GLANCE, Finding, search_beyond, search_lipschitz, shrunk_example
from ..search.pairs import Stretch
from ..study import Study
from ..verdicts import SEVERITY, Check, Interval, Outcome, Reading, Witness
from .claims import at_most, proof_note, sentence, tightest


def search_against(study: Study, shift: Fraction, limit: float | None) -> Finding:
    """The search for a pair that D - shift I stretches by more than `limit`."""
    proved = proved_lipschitz(study, shift) if isinstance(prior_structure(study), Averaged) else None
    if proved is not None and limit is not None and proved <= limit:
        return study.shared(search_lipschitz, float(shift), GLANCE)
    return search_beyond(study, float(shift), limit)


def _proved_outcome(study: Study, name: str, label: str, shift: Fraction, limit: float | None) -> Outcome:
    """Judge the claim by the certificate alone."""
    interval = Interval(None, proved_lipschitz(study, shift), study.domain, limit)
    verdict = at_most(interval, study.prior_tolerance)
    return Outcome(
        verdict, sentence(label, interval, verdict, "≤", "") + proof_note(prior_proof(study)), {name: interval}
    )


Judge = Callable[[Study, str, str, Fraction, float | None], Outcome]


def _searched_outcome(study: Study, name: str, label: str, shift: Fraction, limit: float | None) -> Outcome:
    """Judge the claim that D - shift I is `limit`-Lipschitz."""
    found = search_against(study, shift, limit)
    still_open = limit is not None and found.pair.ratio <= limit
    interval = Interval(
        found.pair.ratio,
        proved_lipschitz(study, shift, limit if still_open else None),
        study.prior_domain,
        limit,
    )
    if interval.upper is not None and found.pair.ratio > interval.upper * (1 + study.prior_tolerance):
        raise ArithmeticError(f"a pair contradicts the certificate: {label} {interval}; please report this bug")
    verdict = at_most(interval, study.prior_tolerance)
    arrays = {"x": found.pair.x[0], "z": found.pair.z[0]}
    notes: dict[str, object] = {"shift": float(shift), "limit": limit, "ratio": found.pair.ratio}
    if verdict == "failed" and limit is not None and (shrunk := shrunk_example(study, float(shift), limit)):
        arrays |= {"shrunk_x": shrunk[1].x[0], "shrunk_z": shrunk[1].z[0]}
        notes["shrunk"] = asdict(shrunk[0])
    summary = sentence(label, interval, verdict, "≤", found.stages)
    summary += "" if interval.upper is None else proof_note(prior_proof(study))
    if study.precise.prior_rounding != DOUBLE:
        summary += "; the prior computes in less than float64, and the bound allows for that"
    details = {"best_draw": found.best_draw}
    return Outcome(verdict, summary, {name: interval}, witness=Witness(arrays, notes), details=details)


class PairCheck(Check):
    blind, blind_scope = True, "for the prior of x alone"
    concerns = ("prior",)

    @abstractmethod
    def judged(self, study: Study, judge: Judge) -> Outcome: ...

    def run(self, study: Study) -> Outcome:
        return self.judged(study, _searched_outcome)

    def prove(self, study: Study) -> Outcome:
        return self.judged(study, _proved_outcome)

    def replay(self, study: Study, witness: Witness) -> Reading:
        shift, limit = witness.notes["shift"], witness.notes["limit"]
        ratio = Stretch(study.precise, shift).pair(witness.arrays["x"][None], witness.arrays["z"][None]).ratio
        of = {0: "D", 1: "R"}.get(shift, f"D - {shift:g} I")
        return Reading(
            f"the ratio of {of}",
            ratio,
            limit,
            limit is not None and ratio > limit * (1 + study.prior_tolerance),
        )


class ResidualLipschitz(PairCheck):
    def __init__(self, limit: float | None) -> None:
        self.limit = limit

    def judged(self, study: Study, judge: Judge) -> Outcome:
        limit = tightest(self.limit, study.working.prior.bounds.alpha)
        return judge(study, "alpha", "alpha", Fraction(1), limit)


class Nonexpansive(PairCheck):
    def __init__(self, theta: float | None) -> None:
        self.theta = theta

    def judged(self, study: Study, judge: Judge) -> Outcome:
        declared = study.working.prior.bounds
        theta = tightest(self.theta, declared.averaged)
        limit = tightest(declared.lipschitz, 1.0 if study.named or theta else None)
        plain = judge(study, "lipschitz", "Lip(D)", Fraction(0), limit)
        if limit is None and (plain.constants["lipschitz"].lower or 0) > 1 + study.prior_tolerance:
            return replace(plain, summary=f"{plain.summary}, so the prior is not nonexpansive")
        if theta is None or theta == 1 or plain.verdict == "failed":
            return plain
        label = f"for {theta:g}-averaged, Lip(D - {1 - theta:g} I)"
        averaged = judge(study, "averaged", label, 1 - Fraction(theta), theta)
        worse = max(plain, averaged, key=lambda outcome: SEVERITY.index(outcome.verdict))
        summary = f"{plain.summary.replace(proof_note(prior_proof(study)), '')}; {averaged.summary}"
        return replace(worse, summary=summary, constants={**plain.constants, **averaged.constants})
