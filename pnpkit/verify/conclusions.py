"""From the checks of a spec to its report: the watch for divergence, the guarantees, and the sentence on top."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..registry.discovery import Entry
from .checks import ConvergesConfig
from .coverage import Coverage
from .guarantees import built, guarantee
from .report import CheckResult, Convergence, Guarantee, Report
from .runner import checking, described, run_check
from .study import Study
from .theory.divergence import DIVERGED, fate, solution_of

WATCHED_PIXELS = 1 << 16
"""At a budget of 1, how much is reconstructed to look for divergence where the spec does not name `converges`."""


def report_of(checks: list[CheckResult], coverage: Coverage, provenance: Mapping[str, Any]) -> Report:
    run = next((check for check in checks if isinstance(check.config, ConvergesConfig)), None)
    unasked, caveat = (None, "") if run else _watch(coverage)
    run = run or unasked
    found = [(entry, _answer(entry, coverage)) for entry in coverage.first.registry.of_kind("theorem")]
    promises = [answer for entry, answer in found if answer and answer.applies and built(entry).about_the_run]
    if promises and not run:
        run = _drift(coverage)
    refuted = promises if run and run.verdict == "failed" else []
    answers = [_withdrawn(answer) if answer in refuted else answer for _, answer in found if answer]
    verdict, sentence = _convergence(coverage, answers, run)
    report = Report(checks, answers, sentence, _scope(coverage, caveat), provenance, verdict)
    # A spec that expects such a fault is a negative control, and says itself that the method is broken.
    is_conceded = any(c.verdict == c.config.expect == "failed" and c.config.failure_is_a_fault for c in checks)
    return replace(report, checks=[*checks, unasked]) if unasked and report.ok and not is_conceded else report


def _watched(coverage: Coverage) -> Iterator[tuple[Study, int]]:
    """The images that the budget allows to be run."""
    left = WATCHED_PIXELS * coverage.first.budget
    for study, image in ((one, k) for one in coverage for k in range(len(one.parts))):
        yield study, image
        if (left := left - math.prod(study.shape[1:])) <= 0:
            return


def _watch(coverage: Coverage) -> tuple[CheckResult | None, str]:
    """The check `converges` if a run blows up, and otherwise what the runs leave open."""
    stops = list[str]()
    try:
        with checking(coverage.first.seed):
            for study, image in _watched(coverage):
                stops.append(solution_of(study, image).stop)
                if stops[-1] == "diverged":
                    break
    except Exception as error:
        described(error)  # the check meets it again, and reports it
        return run_check(ConvergesConfig(), coverage), ""
    if stops[-1] == "diverged":
        return run_check(ConvergesConfig(), coverage), ""
    caveat = ""
    if len(stops) < len(coverage.parts):
        caveat += f" Only {len(stops)} of them were run to look for divergence; the check converges runs them all."
    if "stalled" in stops:
        caveat += " A run stalled without converging; the check converges tells if it is diverging."
    elif "max_iter" in stops:
        caveat += " A run used up its iterations without converging; the check converges tells if it is diverging."
    return None, caveat


def _drift(coverage: Coverage) -> CheckResult | None:
    """The check `converges` if a run diverges slowly. It then withdraws the guarantees, and fails no spec."""
    try:
        with checking(coverage.first.seed):
            if not any(study.shared(fate, image).divergence for study, image in _watched(coverage)):
                return None
    except Exception as error:
        described(error)
    return run_check(ConvergesConfig(), coverage)


def _answer(entry: Entry, coverage: Coverage) -> Guarantee | None:
    try:
        theorem = built(entry)
    except Exception as error:
        return _error(Guarantee(entry.name, False, "", topic=entry.name, theorem=entry.qualified), error)
    try:
        with checking(coverage.first.seed):
            answer = guarantee(entry, coverage)
    except Exception as error:
        blank = Guarantee(theorem.result or entry.name, False, "", topic=theorem.topic, citation=theorem.citation)
        return _error(replace(blank, theorem=entry.qualified), error)
    return answer if answer.concerns_solver or theorem.always_listed else None


def _withdrawn(answer: Guarantee) -> Guarantee:
    kept = {name: getattr(answer, name) for name in ("topic", "citation", "theorem", "premises")}
    return Guarantee(answer.result, False, f"does not apply: {DIVERGED}", premise=DIVERGED, **kept)


def _error(blank: Guarantee, error: Exception) -> Guarantee:
    return replace(blank, summary=f"its premises could not be evaluated: {described(error)}", error=True)


def _convergence(coverage: Coverage, answers: list[Guarantee], run: CheckResult | None) -> tuple[Convergence, str]:
    if run and run.verdict == "failed":
        return "diverged", f"The run diverged on {run.details['image']}."
    bases = {answer.basis for answer in answers if answer.converges}
    if "certified" in bases and coverage.first.scheme:
        return "proved", f"The run is proved to converge{coverage.first.scheme.limit}."
    if bases:
        return "sampled", "That the run converges rests on searches, and is not proved."
    schedule = coverage.first.working.schedule
    if schedule.is_fixed:
        return "not_shown", "Convergence is not shown: the run is a fixed schedule, and prior: energy gives a proof."
    if schedule.acceleration == "nesterov":
        why = "Nothing is shown for this spec's Nesterov momentum, which has no safeguard."
        return "not_shown", f"Convergence is not shown. {why}"
    return "not_shown", "Convergence is not shown."


def _scope(coverage: Coverage, caveat: str) -> str:
    count, study = len(coverage.parts), coverage.first
    scope = f"Checked on {study.domain}." if count == 1 else f"Verdicts and guarantees concern all {count} images."
    scope += caveat
    if study.working.schedule.pace:
        scope += (
            " The checks of the prior concern its denoiser at the last level, and not the maps of the schedule's"
            " iterations, in which the default prior calls another network."
        )
    if study.working.truth is None:
        scope += " With no ground truth, probes come from the starts, and no distance to the truth was checked."
    return scope
