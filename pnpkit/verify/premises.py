"""Premises for theorems to use: whether each holds, on what evidence, and what would mend it."""

import math
from fractions import Fraction

from ..core.tensors import dot
from .certificates.priors import proved_averaged, proved_lipschitz
from .certificates.proofs import operator_proof, prior_proof
from .search.lipschitz import search_beyond
from .search.pairs import Pair
from .search.spectrum import proved_smoothness, smoothness_bound
from .study import Study
from .theorem import Premise
from .theory.steps import size
from .verdicts import digits
from .wording import kind_of_prior, rounded_down

NEARLY_ONE = 0.995
"""The theta that a search tests, where any theta below 1 would do."""


def step_below(study: Study, factor: float) -> Premise:
    """The step is below `factor` / L, where L is the Lipschitz constant of grad g."""
    return _step_below(study, factor / smoothness_bound(study))


def step_is_safe(study: Study) -> Premise:
    """The step is below the limit that the solver's scheme states."""
    limit = study.scheme and study.scheme.step_limit(study.working.problem, smoothness_bound(study))
    return _step_below(study, limit) if limit else Premise("the step is safe", "the scheme states no safe steps")


def _step_below(study: Study, limit: float) -> Premise:
    name, step = "the step is safe", study.step_size
    if step < limit:
        is_proved = math.isinf(limit) or proved_smoothness(study) is not None
        return Premise(name, None, is_proved, largest_step=limit, proofs=[operator_proof(study.of_operator)])
    failing = f"the step {digits(step)} is not shown to be below {digits(limit)}"
    remedy = f"set the step below {rounded_down(limit)}, such as {digits(limit / 2)}"
    return Premise(name, failing, remedy=remedy, largest_step=limit)


def nonexpansive(study: Study) -> Premise:
    return averaged(study, 1.0)


def averaged(study: Study, theta: float | None = None) -> Premise:
    """D = (1 - theta) I + theta N for a nonexpansive N. By default, any theta below 1 will do."""
    study = study.of_prior
    kind = kind_of_prior(theta)
    name, tested = f"the prior is {kind}", theta or NEARLY_ONE
    proved = Premise(name, certified=True, proofs=[prior_proof(study)])
    if _is_proved(study, tested) or (theta is None and proved_averaged(study) is not None):
        return proved
    for limit in dict.fromkeys([1.0, tested]):
        pair = search_beyond(study, 1 - limit, limit).pair
        if pair.ratio > limit * (1 + study.prior_tolerance):
            failing = f"the prior is expansive, Lip(D) ≥ {digits(pair.ratio)}" if limit == 1 else None
            return _with_remedy(study, name, failing or f"the prior is not {kind}", pair, theta or 1.0)
    return proved if _is_proved(study, tested, goal=tested) else Premise(name)


def _is_proved(study: Study, theta: float, goal: float | None = None) -> bool:
    bound = proved_lipschitz(study, 1 - Fraction(theta), goal)
    return bound is not None and bound <= theta


def _with_remedy(study: Study, name: str, failing: str, pair: Pair, theta: float) -> Premise:
    """Relaxing by a weight multiplies theta by it. Each search looks for a pair that needs more than the last did."""
    needed = _theta_of(study, pair)
    for _ in range(2):
        if math.isinf(needed) or _is_proved(study, 1.0001 * needed):
            break
        before, needed = needed, max(needed, _theta_of(study, search_beyond(study, 1 - needed, needed).pair))
        if needed < 1.001 * before:
            break
    if math.isinf(needed):
        return Premise(name, f"{failing}, and no relaxation weight mends that")
    weight, remedy = relaxation(study, theta / needed)
    if not _is_proved(study, 1.0001 * needed):
        remedy += ", which the worst pair found needs, and check again"
    return Premise(name, failing, remedy=remedy, largest_weight=weight)


def _theta_of(study: Study, pair: Pair) -> float:
    """The least theta for this pair: |dR|^2 <= 2 theta <dR, h>. Liu et al. 2021, Lemma 2, is the case theta = 1."""
    h = pair.x - pair.z
    moved = h - study.precise.D(pair.x) + study.precise.D(pair.z)
    aligned, squared = float(dot(moved, h)), size(moved) ** 2
    if size(moved) <= 100 * study.precise.prior_rounding * size(pair.x):
        return 0.0 if pair.ratio <= 1 + study.prior_tolerance else math.inf
    return squared / (2 * aligned) if aligned > 1e-6 * squared else math.inf


def relaxation(study: Study, factor: float) -> tuple[float, str]:
    """The weight to write in the spec, so that the prior's residual shrinks by `factor`, and that advice in words."""
    weight = factor * (study.relaxed_by or 1.0)
    if study.relaxed_by:
        return weight, f"lower the relaxed prior's weight to any below {rounded_down(weight)}"
    return weight, f"relax the prior with any weight below {rounded_down(weight)}"
