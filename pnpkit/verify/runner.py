"""Running one check on all the problems of a spec, so that whatever goes wrong in it leaves the others alone."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import get_args

import torch

from ..accel.precision import full_precision
from ..core.errors import InputError, one_line
from ..registry import CheckConfig
from ..registry.verification import Verdict
from .coverage import Coverage, joined
from .report import CheckResult
from .study import Study
from .verdicts import Check, NotApplicable, Outcome


@contextmanager
def checking(seed: int) -> Iterator[None]:
    """Full precision, no graphs, and a seeded global generator that is put back afterwards."""
    with torch.inference_mode(False), torch.no_grad(), full_precision(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        with torch.autograd.set_multithreading_enabled(False):  # handing a small pass to a GPU's thread only delays it
            yield


def described(error: Exception) -> str:
    """An exception as a report quotes it. Bad input is the user's to see at once, and so is raised again."""
    if isinstance(error, InputError) or os.environ.get("PNPKIT_TRACEBACK"):
        raise error
    return one_line(error)


def run_check(config: CheckConfig, coverage: Coverage) -> CheckResult:
    began = time.perf_counter()
    try:
        with checking(coverage.first.seed):
            outcome, study = _on_all(config.build(), coverage)
    except Exception as error:
        outcome, study = Outcome("error", described(error), informative=False), coverage.first
    return CheckResult(
        **vars(outcome),
        config=config,
        named=study.named,
        shape=study.shape,
        first_image=study.parts[0].key,
        seconds=time.perf_counter() - began,
    )


def _on_all(check: Check, coverage: Coverage) -> tuple[Outcome, Study]:
    """A proof serves where there is one. The other problems are searched, as many as the budget allows."""
    found: list[tuple[Outcome, Study]] = []
    searches, is_complete = 0, True
    for study in coverage.distinct(check.concerns):
        outcome = _outcome(check, check.prove, study) if found and found[0][0].verdict == "certified" else None
        if outcome is None or outcome.verdict != "certified":
            if searches >= study.most_searches and not check.exhaustive:
                return joined(found, is_complete=False)
            outcome, searches = _outcome(check, check.run, study), searches + 1
        found.append((outcome, study))
        if outcome.verdict in ("failed", "error"):
            break
        if "runs" in check.concerns and not check.exhaustive and outcome.verdict != "certified":
            is_complete &= len(study.parts) <= study.most_searches
    return joined(found, is_complete)


def _outcome(check: Check, judge: Callable[[Study], Outcome], study: Study) -> Outcome:
    try:
        if not check.blind:
            study.require_a_known_operator()
        outcome = judge(study)
    except NotApplicable as reason:
        return Outcome("not_applicable", str(reason), informative=False)
    if not isinstance(outcome, Outcome) or outcome.verdict not in get_args(Verdict):
        raise TypeError(f"run must return an Outcome with one of the verdicts {', '.join(get_args(Verdict))}")
    if study.is_blind and check.blind_scope:
        return replace(outcome, summary=f"{check.blind_scope}: {outcome.summary}")
    return outcome
