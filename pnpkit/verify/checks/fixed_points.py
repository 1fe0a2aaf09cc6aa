"""Whether PnP and RED have the same solutions and, where they do not, how the two are linked."""

from ..study import Study
from ..theory import equivalence
from ..theory.premises import theorem_three_premises
from ..theory.steps import Audit, audit, replay_audit, size
from ..verdicts import Check, NotApplicable, Outcome, Reading, Witness, digits, percent

MATCHED = 1e-3
"""The relative residual below which RED's iterate counts as a zero of G."""


def violation_summary(result: Audit) -> str:
    found = result.violation
    assert found is not None
    if found.name.startswith("the step is"):
        others = [name for name, use in result.uses.items() if use > 1 and name != found.name]
        broken = f", and it breaks {', '.join(others)}" if others else ""
        return f"the solver declares that {found.name}, but its output is {digits(found.lhs)} away{broken}"
    return f"{found.name} is violated: {digits(found.lhs)} is above {digits(found.rhs)}"


class FixedPoints(Check):
    def run(self, study: Study) -> Outcome:
        study.require_least_squares()
        if study.working.solver.iterates is None:
            raise NotApplicable("the solver iterates neither T nor a step on G")
        premises = theorem_three_premises(study, search=True)
        if premises.hold:
            zeros = study.shared(equivalence.common_zeros)
            assert zeros is not None
            result = audit(study, equivalence.theorem_three, zeros)
            summary = f"Fix(T) = Zer(G): the premises of P1-T3 are met, and (i)-(iii) hold at {result.count} steps"
            return self._outcome(result, summary, True, {"result": "P1-T3"})
        found = study.shared(equivalence.red_points)
        reds = [red for red, _ in found]
        result = audit(study, equivalence.link_and_gap, reds, extra=reds)
        residual, tau = max(residual for _, residual in found), equivalence.link_tau(study)
        gap = max(size(red.R) / (size(red.x) or 1) for red in reds)
        summary = f"P1-T3 does not apply ({premises.failing}). P1-LINK and P1-GAP hold at {result.count} steps. "
        if residual <= MATCHED:
            partner = "PnP's" if study.shared(equivalence.is_tight) else "that of x <- D(prox(x))"
            summary += f"At tau = {digits(tau)}, RED's answer and {partner} are {percent(gap)} apart"
            summary += f" (residual {residual:.0e})"
        else:
            summary += f"No zero of G was reached at tau = {digits(tau)} (residual {residual:.0e}), so they say little"
        details = {"result": "P1-LINK", "tau": tau, "gap": gap, "residual": residual}
        return self._outcome(result, summary, residual <= MATCHED, details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        of_theorem = witness.notes["inequality"].startswith("P1-T3")
        return replay_audit(study, witness, equivalence.theorem_three if of_theorem else equivalence.link_and_gap)

    @staticmethod
    def _outcome(result: Audit, summary: str, informative: bool, details: dict[str, object]) -> Outcome:
        details = {**details, "inequalities": result.uses}
        if result.violation:
            return Outcome("failed", violation_summary(result), witness=result.witness, details=details)
        return Outcome("passed", summary, informative=informative, details=details)
