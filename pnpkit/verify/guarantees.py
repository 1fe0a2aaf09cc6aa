"""The plain answers that open a report: which result applies, with what step, rate and error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..core.structure import is_ours, spectrum_of
from .certificates.operators import on_all_images
from .certificates.priors import proved_lipschitz
from .search.spectrum import lambda_bound
from .study import Study
from .theory import premises
from .theory.premises import Premise
from .theory.rates import Rate, best_rate, proved_rate
from .theory.steps import Step, blows_up, size, trajectories
from .verdicts import NotApplicable, digits

TOPICS = {"AVG": "Convergence", "P1-T1": "Exact recovery", "P1-T2": "Error bound", "P1-T3": "PnP equals RED"}
NOT_SHOWN = "Convergence is not shown."
EXACT = 1e-3
"""The largest error, relative to the image, that still counts as recovery to rounding."""
_FOUNDATIONS = ("adjoint", "linear", "gradient", "repeatable", "fixed_points", "error_bound")
"""Checks whose failure means that the problem or the solver is not what the theory describes."""


@dataclass(frozen=True)
class Guarantee:
    result: str
    applies: bool
    summary: str
    basis: Literal["certified", "sampled"] | None = None
    step_range: tuple[float, float] | None = None
    rate: float | None = None
    radius: float | None = None
    """A bound on |x - x*| in the limit, for the images followed."""
    premise: str | None = None
    remedy: str | None = None

    @property
    def topic(self) -> str:
        return TOPICS[self.result]


def guarantees(study: Study, verdicts: Mapping[str, set[str]]) -> list[Guarantee]:
    """From certificates and from what the checks found. `verdicts` holds those of each type of check."""
    try:
        study.require_a_known_operator()
        study.require_least_squares()
        study.require_a_function()
        if study.working.solver.iterates is None:
            return none_apply("the theory covers PnP-PGM and RED, and not this solver", "use pnp_pgm or sd_red")
        if broken := [name for name in _FOUNDATIONS if verdicts.get(name, set()) & {"failed", "error"}]:
            raise NotApplicable(f"the check {broken[0]} did not succeed")
    except NotApplicable as reason:
        return none_apply(str(reason))
    bench, passed = study.working, {name for name, seen in verdicts.items() if "passed" in seen}
    taken_on_trust = [
        ("the operator's adjoint", spectrum_of(bench.operator) is None, ["adjoint"]),
        ("the fidelity's gradient", not is_ours(bench.problem.fidelity), ["gradient"]),
        ("the map that the solver declares", not is_ours(bench.solver), ["fixed_points", "error_bound"]),
    ]
    for what, is_foreign, checks in taken_on_trust:
        if is_foreign and not passed.intersection(checks):
            return none_apply(f"{what} was not tested", f"add the check {checks[0]}")
    if "failed" in verdicts.get("step_size", ()) and premises.step_is_safe(study).hold:
        return none_apply("the step is too long for another of the image sizes", "use step: auto")
    return [_averaged(study), *_error_bounds(study), _equivalence(study)]


def convergence(study: Study, answers: list[Guarantee]) -> str:
    """One sentence, since a report can be ok, with no claim refuted, for a method that diverges."""
    if any(blows_up(run) for run in study.known(trajectories) or []):
        return "Plain iteration diverged on these data."
    basis = {answer.result: answer.basis for answer in answers}
    contracts = basis["P1-T2"] == "certified" and (rate := proved_rate(study)) and rate.contracts
    if contracts or "certified" in (basis["AVG"], basis["P1-T1"]):
        return "Plain iteration is proved to converge, if it has a fixed point."
    if basis["AVG"] or basis["P1-T1"]:
        return "That plain iteration converges rests on searches, and is not proved."
    return NOT_SHOWN


def none_apply(reason: str, remedy: str | None = None) -> list[Guarantee]:
    return [_unmet(result, Premise(reason, remedy=remedy)) for result in TOPICS]


def _unmet(result: str, premise: Premise) -> Guarantee:
    summary = f"does not apply: {premise.failing}" + (f". Remedy: {premise.remedy}" if premise.remedy else "")
    return Guarantee(result, False, summary, premise=premise.failing, remedy=premise.remedy)


def _basis(certified: bool) -> Literal["certified", "sampled"]:
    return "certified" if certified else "sampled"


def _range(steps: tuple[float, float] | None) -> str:
    return f" for steps in ({digits(steps[0])}, {digits(steps[1])})" if steps else ""


def _averaged(study: Study) -> Guarantee:
    # A step on G is averaged as soon as D is nonexpansive (P1-RED).
    of_t = study.working.solver.iterates == "T"
    premise = (premises.is_averaged(study) if of_t else premises.is_nonexpansive(study, False)) & premises.step_is_safe(
        study
    )
    if not premise.hold:
        return _unmet("AVG", premise)
    steps = premises.safe_steps(study)
    summary = f"plain iteration converges{_range(steps)} if it has a fixed point, and its residual never rises"
    return Guarantee("AVG", True, summary, _basis(premise.certified), steps)


def _error_bounds(study: Study) -> list[Guarantee]:
    def both_unmet(premise: Premise) -> list[Guarantee]:
        return [_unmet("P1-T1", premise), _unmet("P1-T2", premise)]

    bench = study.working
    if bench.solver.iterates != "T":
        return both_unmet(Premise("it describes PnP-PGM, and this solver iterates a step on G"))
    proved = proved_rate(study)
    rate = study.known(best_rate) or proved
    if rate is None:
        return both_unmet(Premise("no rate is proved, and none was sampled", remedy="add the check error_bound"))
    if rate.c >= 1:
        remedy = _remedy(study, [candidate for candidate in (proved, rate) if candidate])
        return both_unmet(Premise(f"the rate c = {digits(rate.c)} is not below 1 ({rate.source})", remedy=remedy))
    if bench.truth is None:
        return both_unmet(Premise(f"c = {digits(rate.c)}, but the distance to the truth needs ground truth"))
    truths = [Step.at(study, image, truth[None]) for image, truth in enumerate(bench.truth)]
    truths = truths if rate.certified else truths[: len(study.shared(trajectories))]
    # The radius is a proof only with the rounding of its own terms added.
    radius = max(rate.radius(truth.precise) + truth.precise.slack / (1 - rate.c) for truth in truths)
    share = radius / (max(size(truth.x) for truth in truths) or 1)
    # A sampled mu belongs to this step's iterates, and so promises nothing for another step.
    basis, steps = _basis(rate.certified), rate.steps if rate.certified else None
    shrinks = f"plain iteration has the rate {digits(rate.c)}"
    scope = (
        f". The rate is below 1{_range(steps)}" if rate.certified else ", at this step and while mu stays as sampled"
    )
    ending = f"{scope} ({rate.source})"
    size_of = (
        f"{digits(100 * share)}% of the image" if share < 1 else "more than the image itself, so of no practical use"
    )
    noisy = Guarantee(
        "P1-T2",
        True,
        f"{shrinks} and ends within {digits(radius)} of the truth, {size_of}{ending}",
        basis,
        steps,
        rate.c,
        radius,
    )
    if any(size(truth.grad) / bench.problem.smoothness() > truth.rounding * size(truth.x) for truth in truths):
        return [_unmet("P1-T1", Premise("the data are noisy")), noisy]
    if any(size(truth.R) > truth.rounding * size(truth.x) for truth in truths):
        return [_unmet("P1-T1", Premise("the prior changes the true image, so R(x*) is not 0")), noisy]
    if share > EXACT:
        return [_unmet("P1-T1", Premise("c is so near 1 that the rounding of the data hides exact recovery")), noisy]
    exact = f"{shrinks} and recovers the truth, to the rounding of the data{ending}"
    return [Guarantee("P1-T1", True, exact, basis, steps, rate.c, radius), noisy]


def _remedy(study: Study, rates: list[Rate]) -> str | None:
    for rate in rates:
        if rate.steps:
            again = "" if rate.certified else ", and check again"
            return f"set the step inside ({digits(rate.steps[0])}, {digits(rate.steps[1])}){again}"
    # Relaxing by w gives Lip(D) <= 1 + w alpha (P1-L3), which an injective A can make up for.
    alpha, everywhere = proved_lipschitz(study, 1), on_all_images(study)
    if alpha and everywhere and everywhere.smallest > 1e-6 * everywhere.largest:
        step = 2 / (everywhere.smallest + everywhere.largest)
        weight = min(1.0, (1 / everywhere.step_factor(step) - 1) / alpha)
        if weight > 1e-3:
            return f"set the step to {digits(step)} and relax the prior with a weight below {digits(weight)}"
    return None


def _equivalence(study: Study) -> Guarantee:
    premise = premises.theorem_three_premises(study, search=False)
    if not premise.hold:
        return _unmet("P1-T3", premise)
    steps = (0.0, 2 / lambda_bound(study))
    summary = f"PnP and RED have the same solutions{_range(steps)} and any tau; a common zero was found, to rounding"
    return Guarantee("P1-T3", True, summary, _basis(premise.certified), steps)
