"""The corrected error bounds on the solver's iterates, with the published bound beside them."""

import math
from typing import Any

from ..certificates.priors import proved_lipschitz
from ..search.lipschitz import search_lipschitz
from ..search.spectrum import lambda_bound
from ..study import Study
from ..theory.errors import error_inequalities, model_recursion, pair_mu, recursion
from ..theory.factors import published_offset, q_corrected, q_published
from ..theory.rates import best_rate, followed, least_mu, sampled_mu
from ..theory.steps import Step, anchors, audit, denoised, replay_audit, size, trajectories
from ..verdicts import Check, Interval, Outcome, Reading, Witness, digits
from .fixed_points import violation_summary


class ErrorBound(Check):
    def run(self, study: Study) -> Outcome:
        study.require_least_squares()
        references, run = study.shared(anchors), denoised(study.shared(trajectories)[0])
        result = audit(study, error_inequalities, references)
        details: dict[str, Any] = {"inequalities": result.uses, "curves": _curves(run, references[0])}
        if result.violation:
            return Outcome("failed", violation_summary(result), witness=result.witness, details=details)
        names = sorted({name.split(" ")[0] for name in result.uses if name.startswith("P1")})
        summary = f"{', '.join(names) or 'the bounds'} hold at {result.count} steps. "
        mu = Interval(None, least_mu(followed(study)), "the iterates followed, each with its anchor")
        constants = {} if mu.upper is None else {"mu": mu}
        match study.working.solver.iterates:
            case "T":
                rate = study.shared(best_rate)
                informative = rate.c < 1
                constants["c"] = Interval(
                    None if rate.certified else rate.c, rate.c if rate.certified else None, rate.source, 1.0
                )
                summary += _promise(rate.c, "certified" if rate.certified else "sampled")
                details["published"] = published = _published(study, run, references[0])
                details["curves"]["published"] = published.pop("curve")
                summary += f". The published rate is {digits(published['c'])}"
                if published["violations"]:
                    summary += f", and its bound fails at {published['violations']} steps"
            case "G":
                c = _red_rate(study)
                informative = c is not None and c < 1
                if c is None:
                    summary += "P1-RED needs a nonexpansive prior, so it is uninformative here"
                else:
                    constants["c"] = Interval(c, None, mu.domain, 1.0)
                    summary += _promise(c, "sampled")
            case _:
                informative = False
                summary += "They hold for any image, so they are uninformative about a solver of neither T nor G"
        if study.working.truth is None:
            informative = False
            summary += ". With no ground truth, errors are measured from the last iterate, not from the truth"
        return Outcome("passed", summary, constants, informative, details=details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        return replay_audit(study, witness, error_inequalities)


def _promise(c: float, basis: str) -> str:
    if c < 1:
        return f"The rate is c = {digits(c)}, on {basis} constants"
    return f"True but uninformative: c = {digits(c)} is not below 1"


def _red_rate(study: Study) -> float | None:
    """q of P1-RED, if a certificate or a search leaves D nonexpansive."""
    proved = proved_lipschitz(study, 0)
    if (proved is None or proved > 1) and study.shared(search_lipschitz, 0.0).pair.ratio > 1 + study.prior_tolerance:
        return None
    solver, problem = study.working.solver, study.working.problem
    return q_corrected(solver.step_size(problem), sampled_mu(study), lambda_bound(study) + 2 * solver.tau(problem))


def _curves(run: list[Step], anchor: Step) -> dict[str, list[float]]:
    """The error by iteration, and its bounds with the constants measured at each step."""
    errors = [size(step.x - anchor.x) for step in run] + [size(run[-1].following - anchor.x)]
    corrected = errors[:1]
    for step in run:
        bounds = [bound for bound in (recursion(step, anchor), model_recursion(step, anchor)) if bound]
        corrected.append(min((bound.c * corrected[-1] + bound.offset for bound in bounds), default=math.inf))
    after_the_fact = [
        (step.misfit + anchor.misfit) / math.sqrt(mu) if (mu := pair_mu(step, anchor)) else math.inf for step in run
    ]
    return {"error": errors, "corrected": corrected, "P1-POST (i)": after_the_fact}


def _published(study: Study, run: list[Step], anchor: Step) -> dict[str, Any]:
    """Theorems 1 and 2 of Liu et al. 2021, given the most favourable constants that the samples allow."""
    searched = study.known(search_lipschitz, 1.0)
    apart = [step for step in run if size(step.z - anchor.x) > step.slack]
    ratios = [size(step.z - step.T - anchor.R) / size(step.z - anchor.x) for step in apart]
    alpha = max([*ratios, searched.pair.ratio if searched else 0.0])
    mu, lam = least_mu(followed(study)) or 0.0, lambda_bound(study)
    c = (1 + alpha) * q_published(run[0].gamma, mu, lam)
    offset = 0.0
    if size(anchor.R) + anchor.misfit / math.sqrt(lam) > anchor.slack:
        delta = max(size(step.z - step.T) for step in run)
        offset = published_offset(c, alpha, delta, mu, lam, size(anchor.R) / (alpha or 1), anchor.misfit)
    curve, violations = [size(run[0].x - anchor.x)], 0
    for step in run:
        curve.append(c * curve[-1] + offset)
        violations += size(step.following - anchor.x) > c * size(step.x - anchor.x) + offset + step.slack
    return {"c": c, "offset": offset, "alpha": alpha, "violations": violations, "curve": curve}
