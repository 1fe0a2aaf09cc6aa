"""delta, the bound on |R| that Liu et al. 2021 assume on all inputs. It is reported in the units of the result."""

import math

from torch import Tensor

from ..certificates.priors import proved_residual
from ..certificates.proofs import prior_proof
from ..precision import RoundedSetup
from ..search.draws import explore
from ..strategies import Probe
from ..study import Study
from ..theory.steps import size
from ..verdicts import Check, Interval, Outcome, Reading, Witness, digits
from .claims import at_most, proof_note, sentence, tightest


def _residual(setup: RoundedSetup, x: Tensor) -> float:
    """|R(x)|, from below."""
    x = setup.tensor(x)
    output = setup.D(x)
    residual = size(x - output) - setup.prior_rounding * (size(x) + size(output))
    return residual if math.isnan(residual) else max(0.0, residual)


class BoundedResidual(Check):
    blind, blind_scope = True, "for the prior of x alone"
    concerns = ("prior", "units")

    def __init__(self, limit: float | None) -> None:
        self.limit = limit

    def run(self, study: Study) -> Outcome:
        study.require_a_function()
        scene, scale = study.prior_scene, study.scale

        def score(probe: Probe) -> float:
            return _residual(study.working, scene.pair(probe)[1])

        draws = explore(scene.probes(), score, study.effort(24, scene.shape), study.seed)
        # Unlike a ratio, |R| grows with the image, so the best draw is taken to the full size.
        near = study.scene.pair(draws[0][1])[1]
        noise = study.scene.perturbation(Probe(seed=study.seed))
        candidates = [near, 1e2 * noise, 1e2 * near, 1e4 * near]
        values = [scale * _residual(study.precise, x) for x in candidates]
        limit, grows = self._limit(study), values[3] > 30 * values[2] > 0
        if grows and limit is not None and values[3] <= limit:
            candidates.append(study.precise.tensor(candidates[3]) * (10 * limit / values[3]))
            values.append(scale * _residual(study.precise, candidates[-1]))
        lower, x = max(
            (pair for pair in zip(values, candidates, strict=True) if math.isfinite(pair[0])),
            key=lambda pair: pair[0],
        )
        interval = Interval(lower, self._proved(study), study.domain, limit)
        verdict = at_most(interval, study.prior_tolerance)
        summary = sentence("delta", interval, verdict, "≤", f"{len(draws)} draws, then far larger inputs")
        if interval.upper is not None:
            summary += proof_note(prior_proof(study))
        elif grows:
            summary += f"; |R| grows with the input, from {digits(values[0])} near the data"
        witness = Witness({"x": study.precise.tensor(x)[0]}, {"limit": limit, "scale": scale})
        return Outcome(verdict, summary, {"delta": interval}, witness=witness)

    def prove(self, study: Study) -> Outcome:
        interval = Interval(None, self._proved(study), study.domain, self._limit(study))
        verdict = at_most(interval, study.prior_tolerance)
        summary = sentence("delta", interval, verdict, "≤", "") + proof_note(prior_proof(study))
        return Outcome(verdict, summary, {"delta": interval})

    def _limit(self, study: Study) -> float | None:
        """A prior declares its bound in the units that it sees."""
        return tightest(self.limit, study.working.prior.bounds.with_residual_scaled(study.scale).delta)

    def _proved(self, study: Study) -> float | None:
        return None if (delta := proved_residual(study.of_prior)) is None else study.scale * delta

    def replay(self, study: Study, witness: Witness) -> Reading:
        value = witness.notes.get("scale", 1.0) * _residual(study.precise, witness.arrays["x"][None])
        limit = witness.notes["limit"]
        return Reading("|R(x)|", value, limit, limit is not None and value > limit * (1 + study.prior_tolerance))
