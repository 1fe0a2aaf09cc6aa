"""Whether PnP and RED have the same solutions and, where they do not, how the two are linked."""

from ...core.descent import Minimiser
from ..study import Study
from ..theory import equivalence
from ..theory.steps import IN_FULL, Audit, audit, replay_audit, size, violation_summary
from ..verdicts import Check, Outcome, Reading, Witness, digits, percent
from .descent import residual_of_g, zeros_of_g

MATCHED = 1e-3
"""The relative residual below which RED's iterate counts as a zero of G."""


class FixedPoints(Check):
    concerns = ("runs",)

    def run(self, study: Study) -> Outcome:
        if isinstance(study.working.solver, Minimiser):
            return zeros_of_g(study)
        study.require_least_squares()
        applied = f"the solver applies its scheme, {study.require_a_scheme().name}"
        unmet = [premise.failing for premise in study.shared(equivalence.theorem_three_premises) if premise.failing]
        if not unmet:
            zeros = study.shared(equivalence.common_zeros)
            assert zeros is not None
            result = audit(study, equivalence.theorem_three, zeros)
            summary = (
                f"{applied}, at {result.count} steps. The premises of Liu et al., Theorem 3, are met to rounding, "
                "so PnP and RED have the same solutions"
            )
            return _outcome(study, result, summary, True, {"result": "P1-T3"})
        found = study.shared(equivalence.red_points)
        reds = [red for red, _ in found]
        result = audit(study, equivalence.link_and_gap, reds, extra=reds)
        residual, tau = max(residual for _, residual in found[:IN_FULL]), equivalence.link_tau(study)
        gap = max(size(red.R) / (size(red.x) or 1) for red in reds[:IN_FULL])
        summary = f"{applied}, at {result.count} steps. PnP and RED may differ, as {'; '.join(unmet)}. "
        if residual <= MATCHED:
            partner = "PnP's at the matching step" if study.shared(equivalence.is_tight) else "that of pnp_hqs"
            summary += f"At tau = {digits(tau)}, RED's answer and {partner} are {percent(gap)} apart"
            summary += f" (residual {residual:.0e})"
        else:
            summary += f"RED did not settle at tau = {digits(tau)} (residual {residual:.0e}), so the gap is unknown"
        details = {"result": "P1-LINK", "tau": tau, "gap": gap, "residual": residual}
        return _outcome(study, result, summary, residual <= MATCHED, details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        if witness.notes["inequality"] == "DESCENT":
            return residual_of_g(study, witness)
        of_theorem = witness.notes["inequality"].startswith("P1-T3")
        return replay_audit(study, witness, equivalence.theorem_three if of_theorem else equivalence.link_and_gap)


def _outcome(study: Study, result: Audit, summary: str, informative: bool, details: dict[str, object]) -> Outcome:
    details = {**details, "inequalities": result.uses}
    if result.violation:
        return Outcome("failed", violation_summary(result, study), witness=result.witness, details=details)
    return Outcome("passed", summary, informative=informative, details=details)
