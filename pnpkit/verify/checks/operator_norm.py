"""lambda, and the step size that depends on it."""

from dataclasses import replace

from ..certificates.proofs import operator_proof, proved_curvature
from ..foundations import map_is_proved
from ..search.spectrum import gain, proved_smoothness, search_lambda
from ..study import Study
from ..verdicts import Check, Outcome, Reading, Witness, digits
from ..wording import kind_of_prior, step_range
from .claims import at_most, proof_note, sentence, tightest


class OperatorNorm(Check):
    concerns, exhaustive = ("operator",), True

    def run(self, study: Study) -> Outcome:
        found, image = study.shared(search_lambda)
        interval = replace(found, limit=tightest(study.working.operator.sqnorm, found.upper))
        verdict = at_most(interval, study.operator_tolerance)
        summary = sentence("lambda", interval, verdict, "≤", "Lanczos") + proof_note(operator_proof(study))
        return Outcome(verdict, summary, {"lambda": interval}, witness=Witness({"x": image[0]}))

    def replay(self, study: Study, witness: Witness) -> Reading:
        value, limit = _gain(study, witness), study.working.operator.sqnorm
        return Reading(
            "|Ax|^2 / |x|^2",
            value,
            limit,
            limit is not None and value > limit * (1 + study.operator_tolerance),
        )


class StepSize(Check):
    concerns, exhaustive = ("operator", "step"), True

    def run(self, study: Study) -> Outcome:
        setup = study.working
        interval, image = study.of_operator.shared(search_lambda)
        step, constants = study.step_size, {"lambda": interval}
        assert interval.lower is not None
        limit = _limit(study, interval.lower)
        if limit is None:
            return Outcome("measured", f"the step is {digits(step)}; the solver states no safe range", constants)
        details = {"step": step, "limit": limit}
        if _is_outside(step, limit):
            auto = setup.solver.auto_step(setup.problem)
            summary = f"the step {digits(step)} is not below {digits(limit)}; step: auto is {digits(auto)}"
            return Outcome("failed", summary, constants, witness=Witness({"x": image[0]}), details=details)
        smoothness, scheme, is_known = proved_smoothness(study), study.scheme, map_is_proved(study)
        proved = scheme.step_limit(setup.problem, smoothness) if scheme and smoothness and is_known else None
        if proved is not None and step < proved:
            return Outcome("certified", _safe(study, proved), constants, details=details)
        why = "by an estimate of lambda" if is_known else "by what the components declare"
        return Outcome("passed", f"{_safe(study, limit)}, {why}", constants, details=details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        step, limit = (
            study.working.solver.step_size(study.working.problem),
            _limit(study, _gain(study, witness)),
        )
        return Reading("the step", step, limit, limit is not None and _is_outside(step, limit))


def _gain(study: Study, witness: Witness) -> float:
    return gain(study.precise, study.precise.tensor(witness.arrays["x"])[None])


def _is_outside(step: float, limit: float) -> bool:
    """The range is open, so a step that equals its end to rounding is outside."""
    return not 0 < step < limit * (1 - 1e-9)


def _limit(study: Study, lam: float) -> float | None:
    """The end of the solver's safe range, if lambda has this value."""
    problem = study.working.problem
    curvature = 1.0 if problem.fidelity.least_squares else proved_curvature(study)
    if study.scheme is None or curvature is None:
        return study.working.solver.step_limit(problem)
    return study.scheme.step_limit(problem, curvature * lam)


def _safe(study: Study, limit: float) -> str:
    kind, steps = kind_of_prior(study.scheme.theta if study.scheme else None), step_range((0, limit))
    return f"the step is {digits(study.step_size)}; the theory covers {steps}, for a prior that is {kind}"
