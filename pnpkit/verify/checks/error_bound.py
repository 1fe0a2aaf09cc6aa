"""The corrected error bounds on the solver's iterates, with the published bound beside them."""

import math
from fractions import Fraction
from typing import Any

from ...core.schemes import ProximalGradient, RatedScheme
from ...core.schemes.factors import q_published
from ..foundations import map_is_proved
from ..search.spectrum import lambda_bound
from ..study import Study
from ..theory.errors import error_inequalities, model_recursion, pair_mu, recursion
from ..theory.rates import Rate, best_rate, followed, least_mu
from ..theory.steps import Step, anchors, audit, denoised, replay_audit, size, trajectories, violation_summary
from ..verdicts import Check, Interval, Outcome, Reading, Witness, digits
from .lipschitz import search_against


class ErrorBound(Check):
    concerns = ("runs",)

    def run(self, study: Study) -> Outcome:
        study.require_least_squares()
        if study.scheme:
            study.require_a_scheme()  # a descent has no one step to bound
        references, run = study.shared(anchors), denoised(study.shared(trajectories)[0])
        result = audit(study, error_inequalities, references)
        curves, scale = _curves(run, references[0]), study.parts[0].scale
        details: dict[str, Any] = {"inequalities": result.uses}
        if type(study.scheme) is ProximalGradient and not result.violation:  # the only one that the paper bounds
            published = _published(study, run, references[0])
            curves["published"] = published.pop("curve")
            details["published"] = published | {"offset": scale * published["offset"]}
        details["curves"] = {name: [scale * value for value in values] for name, values in curves.items()}
        if result.violation:
            return Outcome("failed", violation_summary(result, study), witness=result.witness, details=details)
        mu = Interval(None, least_mu(followed(study)), "each iterate and its reference image", is_minimum=True)
        constants, informative = {}, False
        sentences = [f"the error bounds hold at {result.count} steps"]
        if isinstance(study.scheme, RatedScheme):
            rate = study.shared(best_rate)
            if math.isfinite(rate.c):
                lower, upper = (None, rate.c) if rate.certified and map_is_proved(study) else (rate.c, None)
                constants["c"] = Interval(lower, upper, rate.source, 1.0)
            informative = rate.c < 1 and all(rate.radius(w) <= size(w.x) + w.slack for w in references)
            sentences.append(_promise(study, rate))
            if rate.c < 1 and not informative:
                sentences.append("That is uninformative, as the error it allows is larger than the image")
        else:
            sentences.append("They hold for any image, and so are uninformative about a solver with no known rate")
        if "published" in details:
            broken = f", and its bound fails at {published['violations']} steps" if published["violations"] else ""
            sentences.append(f"The published rate is {digits(published['c'])}{broken}")
        if study.working.truth is None:
            informative = False
            sentences.append("With no ground truth, errors are measured from the last iterate, not from the truth")
        constants |= {} if mu.upper is None else {"mu": mu}
        return Outcome("passed", ". ".join(sentences), constants, informative, details=details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        return replay_audit(study, witness, error_inequalities)


def _promise(study: Study, rate: Rate) -> str:
    if math.isinf(rate.c):
        return "True but uninformative: this scheme has a rate only for a nonexpansive prior"
    if rate.c >= 1:
        return f"True but uninformative: the rate c = {digits(rate.c)} is not below 1"
    basis = "certified" if rate.certified and map_is_proved(study) else "sampled"
    residuals = "" if rate.contracts else "; residuals may shrink more slowly"
    return f"A step multiplies {rate.distance(study)} by at most c = {digits(rate.c)}, on {basis} constants{residuals}"


def _curves(run: list[Step], anchor: Step) -> dict[str, list[float]]:
    """The error by iteration, in the scheme's variable, and its bounds with the constants measured at each step."""
    target = anchor.anchor.point if isinstance(anchor.scheme, RatedScheme) else anchor.point
    errors = [size(step.point - target) for step in run] + [size(run[-1].next_point - target)]
    corrected = errors[:1]
    for step in run:
        bounds = [bound for bound in (recursion(step, anchor), model_recursion(step, anchor)) if bound]
        corrected.append(min((bound.c * corrected[-1] + bound.offset for bound in bounds), default=math.inf))
    if anchor.point is not anchor.x:
        return {"error": errors, "corrected": corrected}
    after_the_fact = [
        (step.misfit + anchor.misfit) / math.sqrt(mu) if (mu := pair_mu(step, anchor)) else math.inf for step in run
    ]
    return {"error": errors, "corrected": corrected, "P1-POST (i)": after_the_fact}


def _published(study: Study, run: list[Step], anchor: Step) -> dict[str, Any]:
    """Theorems 1 and 2 of Liu et al. 2021, given the most favourable constants that the samples allow."""
    apart = [step for step in run if size(step.z - anchor.x) > step.slack]
    ratios = [size(step.z - step.T - anchor.R) / size(step.z - anchor.x) for step in apart]
    alpha = max([*ratios, search_against(study.of_prior, Fraction(1), study.working.prior.bounds.alpha).pair.ratio])
    mu, lam = least_mu(followed(study)) or 0.0, lambda_bound(study)
    c = (1 + alpha) * q_published(run[0].gamma, mu, lam)
    offset = 0.0
    if size(anchor.R) + anchor.misfit / math.sqrt(lam) > anchor.slack:
        delta = max(size(step.z - step.T) for step in run)
        offset = _published_offset(c, alpha, delta, mu, lam, size(anchor.R) / (alpha or 1), anchor.misfit)
    curve, violations = [size(run[0].x - anchor.x)], 0
    for step in run:
        curve.append(c * curve[-1] + offset)
        violations += size(step.following - anchor.x) > c * size(step.x - anchor.x) + offset + step.slack
    return {"c": c, "offset": offset, "alpha": alpha, "violations": violations, "curve": curve}


def _published_offset(c: float, alpha: float, delta: float, mu: float, lam: float, model: float, noise: float) -> float:
    """The epsilon of Liu et al. 2021, Theorem 2. `model` is dist(x*, Zer R) and `noise` is |e|."""
    if mu <= 0:
        return math.inf
    residual = delta * (1 + 1 / alpha) if alpha else 0.0
    return (1 + c) * ((1 + 2 * math.sqrt(lam / mu)) * model + 2 * noise / math.sqrt(mu) + residual)
