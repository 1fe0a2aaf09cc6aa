"""lambda, and the step size that depends on it."""

import math
from dataclasses import replace

from ..search.spectrum import gain, search_lambda
from ..study import Study
from ..verdicts import Check, Outcome, Reading, Witness, digits
from .claims import at_most, sentence, tightest


class OperatorNorm(Check):
    every_size = True

    def run(self, study: Study) -> Outcome:
        found, image = study.shared(search_lambda)
        interval = replace(found, limit=tightest(study.working.operator.sqnorm, found.upper))
        verdict = at_most(interval, study.operator_tolerance)
        summary = sentence("lambda", interval, verdict, "≤", "Lanczos")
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
    every_size = True

    def run(self, study: Study) -> Outcome:
        bench = study.working
        interval, image = study.shared(search_lambda)
        step, constants = bench.solver.step_size(bench.problem), {"lambda": interval}
        assert interval.lower is not None
        limit = _limit(study, interval.lower)
        if limit is None:
            return Outcome("measured", f"the step is {digits(step)}; the solver states no safe range", constants)
        details = {"step": step, "limit": limit}
        if _is_outside(step, limit):
            auto = bench.solver.auto_step(bench.problem)
            summary = f"the step {digits(step)} is not below {digits(limit)}; step: auto is {digits(auto)}"
            return Outcome("failed", summary, constants, witness=Witness({"x": image[0]}), details=details)
        proved = _limit(study, interval.upper) if interval.upper and study.solver_is_ours else None
        premise = ", the range for a nonexpansive prior"
        if proved is not None and step < proved:
            return Outcome(
                "certified",
                f"the step {digits(step)} is in (0, {digits(proved)}){premise}",
                constants,
                details=details,
            )
        summary = f"the step {digits(step)} is in (0, {digits(limit)}){premise}, by an estimate of lambda"
        return Outcome("passed", summary, constants, details=details)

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
    solver, problem = study.working.solver, study.working.problem
    if not problem.fidelity.least_squares or solver.iterates is None:
        return solver.step_limit(problem)
    smoothness = lam + 2 * solver.tau(problem) if solver.iterates == "G" else lam
    return 2 / smoothness if smoothness > 0 else math.inf
