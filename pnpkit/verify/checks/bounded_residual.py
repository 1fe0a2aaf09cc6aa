"""delta, the bound on |R| that Liu et al. 2021 assume on all inputs."""

import math

from torch import Tensor

from ..bench import Bench
from ..certificates.priors import proved_residual
from ..search.draws import explore
from ..strategies import Probe
from ..study import Study
from ..theory.steps import size
from ..verdicts import Check, Interval, Outcome, Reading, Witness, digits
from .claims import at_most, sentence, tightest


def _residual(bench: Bench, x: Tensor) -> float:
    """|R(x)|, from below."""
    x = bench.tensor(x)
    output = bench.D(x)
    residual = size(x - output) - bench.prior_rounding * (size(x) + size(output))
    return residual if math.isnan(residual) else max(0.0, residual)


class BoundedResidual(Check):
    blind, blind_scope = True, "for the prior of x alone"

    def __init__(self, limit: float | None) -> None:
        self.limit = limit

    def run(self, study: Study) -> Outcome:
        study.require_a_function()
        scene = study.prior_scene

        def score(probe: Probe) -> float:
            return _residual(study.working, scene.pair(probe)[1])

        draws = explore(scene.probes(), score, study.effort(24, scene.shape), study.seed)
        # Unlike a ratio, |R| grows with the image, so the best draw is taken to the full size.
        near = study.scene.pair(draws[0][1])[1]
        noise = study.scene.perturbation(Probe(seed=study.seed))
        candidates = [near, 1e2 * noise, 1e2 * near, 1e4 * near]
        values = [_residual(study.precise, x) for x in candidates]
        limit, grows = tightest(self.limit, study.working.prior.bounds.delta), values[3] > 30 * values[2] > 0
        if grows and limit is not None and values[3] <= limit:
            candidates.append(study.precise.tensor(candidates[3]) * (10 * limit / values[3]))
            values.append(_residual(study.precise, candidates[-1]))
        lower, x = max(
            (pair for pair in zip(values, candidates, strict=True) if math.isfinite(pair[0])),
            key=lambda pair: pair[0],
        )
        interval = Interval(lower, proved_residual(study), study.domain, limit)
        verdict = at_most(interval, study.prior_tolerance)
        summary = sentence("delta", interval, verdict, "≤", f"{len(draws)} draws, then far larger inputs")
        if grows and interval.upper is None:
            summary += f"; |R| grows with the input, from {digits(values[0])} near the data"
        witness = Witness({"x": study.precise.tensor(x)[0]}, {"limit": limit})
        return Outcome(verdict, summary, {"delta": interval}, witness=witness)

    def replay(self, study: Study, witness: Witness) -> Reading:
        value, limit = _residual(study.precise, witness.arrays["x"][None]), witness.notes["limit"]
        return Reading("|R(x)|", value, limit, limit is not None and value > limit * (1 + study.prior_tolerance))
