"""Whether a rate is below 1 and, if it is not, the steps or the weights at which it would be."""

import math

from ..certificates.operators import on_all_images
from ..certificates.priors import proved_lipschitz
from ..certificates.proofs import operator_proof, prior_proof
from ..premises import relaxation
from ..study import Study
from ..theorem import Premise
from ..verdicts import digits
from ..wording import step_range
from .rates import Rate, last_below_one, proved_rate, rated


def rate_is_below_one(study: Study, rate: Rate) -> Premise:
    name = "the rate is below 1"
    if rate.c < 1:
        proofs = [prior_proof(study.of_prior), operator_proof(study.of_operator)]
        return Premise(name, certified=rate.certified, proofs=proofs)
    if math.isinf(rate.c):
        return Premise(name, "this scheme has a rate only for a nonexpansive prior")
    failing = f"the rate c = {digits(rate.c)} is not below 1 ({rate.source})"
    for candidate in (study.shared(proved_rate), rate):
        if candidate and (steps := candidate.steps()):
            remedy = f"use {step_range(steps)}" + ("" if candidate.certified else ", and check again")
            return Premise(name, failing, remedy=remedy, least_step=steps[0], largest_step=steps[1])
    if not (everywhere := on_all_images(study.of_operator)) or everywhere.smallest <= 1e-6 * everywhere.largest:
        return Premise(name, failing)
    # An injective operator can make up for a prior that stretches a little.
    for step in (study.step_size, study.working.solver.auto_step(study.working.problem)):
        if factor := _largest_weight(study, step, everywhere.smallest, everywhere.largest):
            weight, remedy = relaxation(study, factor)
            remedy = (
                f"{'keep the step at' if step == study.step_size else 'set the step to'} {digits(step)}, and {remedy}"
            )
            return Premise(name, failing, remedy=remedy, largest_weight=weight)
    return Premise(name, failing)


def _largest_weight(study: Study, step: float, smallest: float, largest: float) -> float | None:
    if proved_lipschitz(study.of_prior, 1) is None:
        return None

    def rate(weight: float) -> float:
        def lipschitz(shift: float) -> float:
            """(1 - weight) I + weight D - shift I is `weight` times another shift of D."""
            return weight * (proved_lipschitz(study.of_prior, (shift - 1 + weight) / weight) or 0.0)

        return min(rated(study).rates(study.working.problem, step, smallest, largest, lipschitz))

    return last_below_one(rate, 1e-3, 1.0, 16) if rate(1e-3) < 1 else None
