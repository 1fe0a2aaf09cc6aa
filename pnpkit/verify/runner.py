"""Running one check, so that whatever goes wrong in it leaves the others alone."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import get_args

import torch

from ..accel.precision import full_precision
from ..core.errors import InputError, one_line
from ..registry import CheckConfig
from ..registry.components import Verdict
from .report import CheckResult
from .study import Study
from .verdicts import SEVERITY, Check, NotApplicable, Outcome


@contextmanager
def checking(seed: int) -> Iterator[None]:
    """Full precision, no graphs, and a seeded global generator that is put back afterwards."""
    with torch.inference_mode(False), torch.no_grad(), full_precision(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        with torch.autograd.set_multithreading_enabled(False):  # handing a small pass to a GPU's thread only delays it
            yield


def run_check(config: CheckConfig, studies: Sequence[Study]) -> CheckResult:
    """`studies` has one entry for each image size, the main one first."""
    began = time.perf_counter()
    outcomes = [(_outcome(config, studies[0]), studies[0])]
    if len(studies) > 1 and outcomes[0][0].verdict != "error" and config.build().every_size:
        outcomes += [(_outcome(config, study), study) for study in studies[1:]]
    outcome, study = max(outcomes, key=lambda found: SEVERITY.index(found[0].verdict))
    if len(outcomes) > 1:
        outcome = replace(
            outcome, summary=f"{outcome.summary} (for {study.domain}; the worst of {len(outcomes)} sizes)"
        )
    return CheckResult(
        **vars(outcome),
        config=config,
        named=study.named,
        shape=study.shape,
        seconds=time.perf_counter() - began,
    )


def _outcome(config: CheckConfig, study: Study) -> Outcome:
    try:
        check: Check = config.build()
        if not check.blind:
            study.require_a_known_operator()
        with checking(study.seed):
            outcome = check.run(study)
        if not isinstance(outcome, Outcome) or outcome.verdict not in get_args(Verdict):
            raise TypeError(f"run must return an Outcome with one of the verdicts {', '.join(get_args(Verdict))}")
    except NotApplicable as reason:
        return Outcome("not_applicable", str(reason), informative=False)
    except InputError:
        raise
    except Exception as error:
        if os.environ.get("PNPKIT_TRACEBACK"):
            raise
        return Outcome("error", one_line(error), informative=False)
    if study.is_blind and check.blind_scope:
        return replace(outcome, summary=f"{check.blind_scope}: {outcome.summary}")
    return outcome
